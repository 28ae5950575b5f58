package daemon

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/fence"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/sensor"
)

// newGrant adds all that a job's tasks need to name and open its devices. An error says that no job could be given anything.
func newGrant(job request.Job, chosen sensor.Grant, s *sensor.Snapshot, settings config.Settings) (g spool.Grant, err error) {
	chosen.Reservation = job.Reservation
	g = spool.Grant{
		Grant: chosen, Places: spool.Places(chosen, s), ByIndex: settings.VisibleByIndex, Fenced: settings.Fence, Info: job.Info, IDs: idsOf(chosen, job.IDs, s).Words(),
	}
	// The scheduler's own value can have another host's ids, or that of a card which has failed.
	if !job.HasHGR || len(job.IDs) > 0 {
		g.Consumable = settings.Report.Consumable
	}
	if g.Fenced {
		_, err = fence.Openings(g)
	}
	return g, err
}

// unmetError is a need that the cards do not meet now.
type unmetError struct {
	error
	mayClear bool // a stranger is on a card, who may be a finished job's process on its way out
}

func unmet(cause error, s *sensor.Snapshot) (u unmetError) {
	if d := s.Driver; d.Status != sensor.OK {
		return unmetError{error: fmt.Errorf("%s: %s", d.Status, d.Reason)}
	}
	var states []string
	for _, c := range s.Cards {
		states = append(states, fmt.Sprintf("gpu %d %s", c.Index, c.State))
		u.mayClear = u.mayClear || c.Stranger || slices.ContainsFunc(c.Instances, func(in sensor.Instance) bool { return in.Stranger })
	}
	u.error = fmt.Errorf("%w (%s)", cause, strings.Join(states, ", "))
	return u
}

// namedCards returns the UUIDs of the cards that the scheduler's ids stand for.
func namedCards(ids sge.Map, s *sensor.Snapshot) (uuids []string) {
	for _, c := range s.Cards {
		if slices.ContainsFunc(ids, func(id sge.ID) bool { return id.Names(c.Index, c.UUID) }) {
			uuids = append(uuids, c.UUID)
		}
	}
	return uuids
}

// idsOf returns the site's ids for the cards that a job has been granted. A card that stands in for another gets an id of the same form.
func idsOf(g sensor.Grant, ids sge.Map, s *sensor.Snapshot) (granted sge.Map) {
	for _, c := range s.Cards {
		if len(ids) == 0 || !slices.Contains(g.Devices, c.UUID) {
			continue
		}
		if at := slices.IndexFunc(ids, func(id sge.ID) bool { return id.Names(c.Index, c.UUID) }); at >= 0 {
			granted = append(granted, ids[at])
		} else {
			granted = append(granted, ids[0].For(c.Index, c.UUID))
		}
	}
	return granted
}
