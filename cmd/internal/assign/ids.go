package assign

import (
	"errors"
	"slices"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/sensor"
)

// takenIDs returns the ids of the jobs here that started before assignment was turned on. Their cards look free while they do not use them.
func (c *client) takenIDs() (ids gridengine.Map, err error) {
	jobs, err := spool.Unadmitted(c.task.Spool)
	for _, job := range jobs {
		if job == c.task.Job() || !mayAsk(job, c.screen, "") {
			continue
		}
		out, askErr := c.cell.Run("qstat", "-j", job.Number(), "-xml")
		granted, _ := gridengine.ParseGranted(out, job.Index(), c.settings.Report.Host)
		ids, err = append(ids, granted.Of(c.settings.Report.Consumable).IDs...), errors.Join(err, askErr)
	}
	return ids, err
}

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
