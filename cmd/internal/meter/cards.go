package meter

import (
	"cmp"
	"time"

	"gpusensor/cmd/internal/records"
	"gpusensor/sensor"
)

// condition is what the last snapshot said of a card. Its map and slice are replaced, never changed.
type condition struct {
	UUID       string      `json:"uuid,omitempty"`
	Model      string      `json:"model,omitempty"`
	Failed     bool        `json:"failed,omitempty"`
	DriverDown bool        `json:"driver_down,omitempty"`
	Drained    bool        `json:"drained,omitempty"`
	Xid        int         `json:"xid,omitempty"`  // of the failure
	Xids       map[int]int `json:"xids,omitempty"` // counts by code
	Jobs       []string    `json:"jobs,omitempty"`
}

// watchCards returns what has changed, and the Xids that are new, by the card's UUID.
func (m *meter) watchCards(s *sensor.Snapshot) (events []records.Event, xids map[string][]int) {
	if m.Cards == nil {
		m.Cards = map[string]condition{}
	}
	xids = map[string][]int{}
	for i := range s.Cards {
		c := &s.Cards[i]
		key := cmp.Or(c.BusID, c.UUID)
		if c.State == sensor.Unknown || key == "" {
			continue
		}
		before := m.Cards[key]
		now := conditionOf(c, s.Driver.Down(), before)
		for code, count := range now.Xids {
			if count > before.Xids[code] {
				xids[c.UUID] = append(xids[c.UUID], code)
			}
		}
		for _, e := range changes(c, before, now) {
			e.Version, e.Time, e.Index, e.UUID, e.BusID, e.Model = records.Version, s.Time.UTC().Truncate(time.Millisecond), c.Index, now.UUID, c.BusID, now.Model
			events = append(events, e)
		}
		m.Cards[key] = now
	}
	return events, xids
}

func conditionOf(c *sensor.Card, driverDown bool, before condition) condition {
	now := condition{
		UUID: cmp.Or(c.UUID, before.UUID), Model: cmp.Or(c.Model, before.Model), Failed: c.State == sensor.Failed,
		Drained: c.Drain != nil || c.State == sensor.Drained || c.UUID == "" && before.Drained, // a drain goes by the UUID
	}
	if now.Failed {
		now.Xid, now.DriverDown = cmp.Or(c.FatalXid, before.Xid), driverDown && (!before.Failed || before.DriverDown)
	}
	for code, count := range c.Xids {
		if now.Xids == nil {
			now.Xids = map[int]int{}
		}
		now.Xids[code] = count.Total()
	}
	for _, t := range c.Tenants {
		now.Jobs = append(now.Jobs, t.Job)
	}
	return now
}

func changes(c *sensor.Card, before, now condition) (events []records.Event) {
	jobs := now.Jobs
	if now.Failed && len(jobs) == 0 {
		jobs = before.Jobs // the failure may have ended them
	}
	ownBefore := before.Failed && before.DriverDown == now.DriverDown
	if now.Failed && (!ownBefore || now.Xid != before.Xid) {
		events = append(events, records.Event{Change: records.Failed, Reason: c.Reason, Xid: now.Xid, Jobs: jobs, DriverDown: now.DriverDown, Again: ownBefore})
	}
	if now.Drained && !before.Drained {
		e := records.Event{Change: records.Drained, Reason: c.Reason, Jobs: now.Jobs}
		if c.Drain != nil {
			e.Reason, e.By = c.Drain.Reason, c.Drain.By
		}
		events = append(events, e)
	}
	if (before.Failed || before.Drained) && !now.Failed && !now.Drained {
		events = append(events, records.Event{Change: records.Back})
	}
	return events
}
