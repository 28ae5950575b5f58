package assign

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/assign/fence"
	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/sensor"
)

// Grant chooses the devices for a wish and records them. An error that is not an Unmet says that no job could be given anything.
func Grant(task spool.Task, w Wish, s *sensor.Snapshot, settings config.Settings) error {
	if d := s.Driver; d.Status != sensor.OK {
		return Unmet{error: fmt.Errorf("%s: %s", d.Status, d.Reason), Wish: w}
	}
	w.Named, w.Taken = named(w.ids, s), named(w.takenIDs, s)
	chosen, err := s.Choose(w.Request)
	if err != nil {
		return unmet(w, err, s)
	}
	g := spool.Grant{Grant: chosen, Places: places(chosen, s), ByIndex: settings.VisibleByIndex, Fenced: settings.Fence, Consumable: w.consumable, Info: w.info}
	g.IDs = idsOf(chosen, w.ids, s).Words()
	if _, err := openings(g); g.Fenced && err != nil {
		return err
	}
	return task.Grant(g)
}

func places(g sensor.Grant, s *sensor.Snapshot) (all []spool.Place) {
	for _, uuid := range g.Devices {
		for _, c := range s.Cards {
			if c.UUID == uuid {
				all = append(all, spool.Place{Index: c.Ordinal, Minor: c.Minor})
			}
			for _, in := range c.Instances {
				if in.UUID == uuid {
					all = append(all, spool.Place{Minor: c.Minor, Instance: &in.ID})
				}
			}
		}
	}
	return all
}

func openings(g spool.Grant) (open []fence.Opening, err error) {
	for _, place := range g.Places {
		if place.Minor == nil {
			return nil, errors.New("the driver does not give a card's minor number, which the fence needs")
		}
		open = append(open, fence.Opening{Minor: *place.Minor, Instance: place.Instance})
	}
	return open, nil
}

// noCards is the grant of a job that asks for none.
func noCards(s spool.Screen) spool.Grant {
	return spool.Grant{Fenced: s.Fence, Consumable: s.Consumable}
}

// Unmet is a wish that the cards do not meet now.
type Unmet struct {
	error
	Wish     Wish // with the scheduler's ids turned into cards
	MayClear bool // a stranger is on a card, who may be a finished job's process on its way out
}

func unmet(w Wish, cause error, s *sensor.Snapshot) Unmet {
	u := Unmet{Wish: w}
	var states []string
	for _, c := range s.Cards {
		states = append(states, fmt.Sprintf("gpu %d %s", c.Index, c.State))
		u.MayClear = u.MayClear || c.Stranger || slices.ContainsFunc(c.Instances, func(in sensor.Instance) bool { return in.Stranger })
	}
	u.error = fmt.Errorf("%w (%s)", cause, strings.Join(states, ", "))
	return u
}
