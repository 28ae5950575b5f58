package setup

import (
	"fmt"
	"slices"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/store"
)

// record is what setup has changed. It is written before each change, so an interrupted run is in it too.
type record struct {
	Settings string  `json:"settings,omitempty"` // the file that the launchers name
	Entries  []entry `json:"entries"`
	choices
	// Unannounced is set while a host's local configuration is being added or deleted and its execd has not yet been told.
	Unannounced bool `json:"unannounced,omitempty"`
}

type entry struct {
	address
	Before string `json:"before,omitempty"`
	// Set lists every value that setup has put there since. Any other is the site's own.
	Set []string `json:"set"`
}

func loadRecord(cell *gridengine.Cell) (*record, error) {
	r, err := store.Load[record](cell.Files(), gridengine.SetupRecord)
	if store.Untrusted(err) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%w: restore it, or move it away and lose the undo", err)
	}
	if r == nil {
		r = &record{}
	}
	return r, nil
}

func (r *record) note(changes, current values) {
	position := make(map[address]int, len(r.Entries))
	for i, e := range r.Entries {
		position[e.address] = i
	}
	for _, a := range changes.addresses() {
		i, known := position[a]
		if !known {
			i, r.Entries = len(r.Entries), append(r.Entries, entry{address: a})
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
func (e entry) ours(current values) bool { return slices.Contains(e.Set, current[e.address]) }

func (r *record) find(at address) *entry {
	if i := slices.IndexFunc(r.Entries, func(e entry) bool { return e.address == at }); i >= 0 {
		return &r.Entries[i]
	}
	return nil
}

func (r *record) owns(at address, current values) bool {
	e := r.find(at)
	return e != nil && e.ours(current)
}

func (r *record) added(at address) bool {
	e := r.find(at)
	return e != nil && e.Before == ""
}

// settle is for when no change is under way. It forgets what is back as it was, and the earlier capacities, since the site may set one of those by hand.
func (r *record) settle(current values) {
	r.Entries = slices.DeleteFunc(r.Entries, func(e entry) bool { return e.ours(current) && current[e.address] == e.Before })
	for i, e := range r.Entries {
		if e.Kind == kindHost && e.ours(current) {
			r.Entries[i].Set = []string{current[e.address]}
		}
	}
}

// restore asks for the earlier value at each chosen address that the site has not changed since.
func (r *record) restore(want, current values, chosen func(address) bool) {
	for _, e := range r.Entries {
		if chosen(e.address) && e.ours(current) {
			want[e.address] = e.Before
		}
	}
}
