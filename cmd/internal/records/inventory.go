package records

import (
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
	// First marks the first cards that the host's sensor has seen.
	First bool `json:"first,omitempty"`
}

// Card is one of an Inventory.
type Card struct {
	BusID string `json:"bus_id,omitempty"`
	UUID  string `json:"uuid,omitempty"`
	Model string `json:"model"`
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
			list = append(list, Inventory{Time: last.Time})
		}
		slices.SortStableFunc(list, func(a, b Inventory) int { return a.Time.Compare(b.Time) })
		all[format.Printable(filepath.Base(dir))] = list
	}
	return all, nil
}
