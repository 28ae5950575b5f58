package records

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/segmentio/encoding/json"

	"gpusensor/format"
)

// Inventory lists the cards that a host has from a time on. One that is down has none.
type Inventory struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Host    string    `json:"host"`
	Cards   []Card    `json:"cards"`
	// Earlier says that the host had them before, under a sensor that made no inventories.
	Earlier bool `json:"earlier,omitempty"`
}

// Card is one of an Inventory.
type Card struct {
	BusID string `json:"bus_id,omitempty"`
	UUID  string `json:"uuid,omitempty"`
	Model string `json:"model,omitempty"`
}

// Inventories returns each host's, oldest first. Those of a host that has fallen silent end with an empty one.
func (f *Folder) Inventories(now time.Time) (map[string][]Inventory, error) {
	dirs, err := f.hosts("")
	if err != nil {
		return nil, err
	}
	all := map[string][]Inventory{}
	for _, dir := range dirs {
		var list []Inventory
		if err := f.eachMonth(dir, CardsSuffix, time.Time{}, func(line []byte) bool {
			var i Inventory
			ok := json.Unmarshal(line, &i) == nil && i.Version == Version && !i.Time.IsZero()
			if ok {
				list = append(list, i)
			}
			return ok
		}); err != nil {
			return nil, err
		}
		last, err := f.delivered(dir)
		if err != nil {
			return nil, err
		}
		if !last.Time.IsZero() && now.After(last.Next) {
			list = append(list, Inventory{Time: last.Time, Earlier: len(list) == 0})
		}
		slices.SortStableFunc(list, func(a, b Inventory) int { return a.Time.Compare(b.Time) })
		nameCards(list)
		all[format.Printable(filepath.Base(dir))] = list
	}
	return all, nil
}

// nameCards gives one that the driver had yet to name the model that it turned out to have.
func nameCards(list []Inventory) {
	models := map[string]string{} // by bus id
	for _, inventory := range slices.Backward(list) {
		for i := range inventory.Cards {
			c := &inventory.Cards[i]
			c.Model = cmp.Or(c.Model, models[c.BusID])
			models[c.BusID] = c.Model
		}
	}
}

// Begins returns the start of the oldest month of which jobs or inventories are kept, or the zero time.
func (f *Folder) Begins() (begins time.Time, err error) {
	dirs, err := f.hosts("")
	for _, dir := range dirs {
		names, readErr := monthNames(dir)
		err = cmp.Or(err, readErr)
		for _, name := range names {
			month, invalid := time.Parse(monthLayout, name.month)
			if invalid == nil && (name.suffix == JobsSuffix || name.suffix == CardsSuffix) && (begins.IsZero() || month.Before(begins)) {
				begins = month
			}
		}
	}
	return begins, err
}
