package assign

import (
	"slices"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/sensor"
)

// named returns the UUIDs of the cards that the scheduler's ids stand for.
func named(ids gridengine.Map, s *sensor.Snapshot) (uuids []string) {
	for _, c := range s.Cards {
		if slices.ContainsFunc(ids, func(id gridengine.ID) bool { return id.Names(c.Index, c.UUID) }) {
			uuids = append(uuids, c.UUID)
		}
	}
	return uuids
}

// idsOf returns the site's ids for the cards that a job has been granted. A card that stands in for another gets an id of the same form.
func idsOf(g sensor.Grant, ids gridengine.Map, s *sensor.Snapshot) (granted gridengine.Map) {
	for _, c := range s.Cards {
		if len(ids) == 0 || !slices.Contains(g.Devices, c.UUID) {
			continue
		}
		if at := slices.IndexFunc(ids, func(id gridengine.ID) bool { return id.Names(c.Index, c.UUID) }); at >= 0 {
			granted = append(granted, ids[at])
		} else {
			granted = append(granted, ids[0].For(c.Index, c.UUID))
		}
	}
	return granted
}
