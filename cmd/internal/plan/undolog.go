package plan

import (
	"fmt"
	"os"
	"slices"
	"time"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/state"
)

// UndoLog is what setup has changed. It is written before each change, so an interrupted run is in it too.
type UndoLog struct {
	Settings string  `json:"settings,omitempty"` // the file that the launchers name
	Entries  []entry `json:"entries"`
	Choices
	Coverage
	// Settles is when each execd will have taken up the last change of a hook.
	Settles time.Time `json:"settles,omitzero"`
	// Unannounced is set while a host's local configuration is being added or deleted and its execd has not yet been told.
	Unannounced bool `json:"unannounced,omitempty"`
}

type entry struct {
	Address
	Before string `json:"before,omitempty"`
	// Set lists every value that setup has put there since. Any other is the site's own.
	Set []string `json:"set"`
}

// LoadUndoLog returns an empty one for a cell that has not been set up.
func LoadUndoLog(cell *sge.Cell) (*UndoLog, error) {
	r, err := state.Load[UndoLog](cell.Files(), sge.UndoLogFile)
	if safefs.Untrusted(err) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%w: restore it, or move it away and lose the undo", err)
	}
	if r == nil {
		r = &UndoLog{}
	}
	return r, nil
}

// Note adds changes that are about to be made.
func (r *UndoLog) Note(changes, current Values) {
	position := make(map[Address]int, len(r.Entries))
	for i, e := range r.Entries {
		position[e.Address] = i
	}
	for _, a := range changes.Addresses() {
		if a.Kind == KindQuota {
			continue // its name says whose it is
		}
		i, known := position[a]
		if !known {
			i, r.Entries = len(r.Entries), append(r.Entries, entry{Address: a})
		}
		e := &r.Entries[i]
		if !e.ours(current) {
			e.Before, e.Set = current[a], nil
		}
		if !slices.Contains(e.Set, changes[a]) {
			e.Set = append(e.Set, changes[a])
		}
	}
}

// ours reports whether the value that is there now was put there by setup.
func (e entry) ours(current Values) bool { return slices.Contains(e.Set, current[e.Address]) }

func (r *UndoLog) find(at Address) *entry {
	if i := slices.IndexFunc(r.Entries, func(e entry) bool { return e.Address == at }); i >= 0 {
		return &r.Entries[i]
	}
	return nil
}

func (r *UndoLog) owns(at Address, current Values) bool {
	e := r.find(at)
	return e != nil && e.ours(current)
}

// Settle is for when no change is under way. It forgets what is back as it was, and the earlier capacities, since the site may set one of those by hand.
func (r *UndoLog) Settle(current Values) {
	r.Entries = slices.DeleteFunc(r.Entries, func(e entry) bool { return e.ours(current) && current[e.Address] == e.Before })
	for i, e := range r.Entries {
		if e.Kind == KindHost && e.ours(current) {
			r.Entries[i].Set = []string{current[e.Address]}
		}
	}
}

// restore asks for the earlier value at each chosen address that the site has not changed since.
func (r *UndoLog) restore(want, current Values, chosen func(Address) bool) {
	for _, e := range r.Entries {
		if chosen(e.Address) && e.ours(current) {
			want[e.Address] = e.Before
		}
	}
}

// HostSettings returns the settings file that setup has given to the hosts of the cell in the environment, if this host has it.
func HostSettings() string {
	cell, err := sge.Open()
	if err != nil {
		return ""
	}
	r, err := LoadUndoLog(cell)
	if err != nil {
		return ""
	}
	if _, err := os.Stat(r.Settings); err != nil {
		return ""
	}
	return r.Settings
}
