package daemon

import (
	"slices"
	"time"

	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

// suspendedTime tells a guest that stays suspended from one that is on its way out.
const suspendedTime = 30 * time.Second

// runsIn returns a test for the jobs of some queues. It goes by the reading, since a job may have left the spool since.
func (l *loop) runsIn(queues []string) func(job string) bool {
	return func(job string) bool {
		return l.claims != nil && slices.ContainsFunc(l.claims.Jobs, func(j sensor.Job) bool { return j.ID == job && slices.Contains(queues, j.Queue) })
	}
}

// forOwners returns the snapshot with an offer that counts the guests' cards, so that the scheduler sends owners to them.
func (l *loop) forOwners() *sensor.Snapshot {
	var guests []string
	for _, d := range l.cell.host.Displaces {
		guests = append(guests, d.Guests...)
	}
	if len(guests) == 0 {
		return l.snapshot
	}
	s := *l.snapshot
	s.Offer = alloc.Vacated(l.snapshot, l.runsIn(guests)).NewOffer()
	return &s
}

// choose picks a job's devices. A site that only suspends a queue of guests means the owner to run beside them, so their cards count in the end.
func (l *loop) choose(a admission) (sensor.Grant, error) {
	need := a.request.Need
	chosen, err := alloc.Choose(l.snapshot, need)
	if err == nil || l.now().Sub(a.Arrived) < suspendedTime {
		return chosen, err
	}
	d := l.cell.host.From(a.task.Queue())
	if d.BySlots {
		return chosen, err
	}
	for _, c := range l.snapshot.Select(func(c *sensor.Card) bool { return c.Grantable() }) {
		need.Named = append(need.Named, c.UUID)
	}
	return alloc.Choose(alloc.Vacated(l.snapshot, func(job string) bool {
		return l.runsIn(d.Guests)(job) && spool.Task{Spool: l.spool(), Name: job}.Suspended()
	}), need)
}

// awaitsGuests reports whether a job had better wait here. If it were requeued, the guests would come back.
func (l *loop) awaitsGuests(a admission, unmet unmetError) bool {
	guests := l.cell.host.From(a.task.Queue()).Guests
	waited := l.now().Sub(a.Arrived)
	if waited < control.EvictionTime && l.claims != nil && slices.ContainsFunc(l.claims.Jobs, func(j sensor.Job) bool {
		return j.Serial != 0 && slices.Contains(a.Job.Awaits, j.ID)
	}) {
		return true
	}
	if len(guests)+len(a.Job.Awaits) == 0 || waited >= control.GuestTime {
		return false
	}
	_, err := alloc.Choose(alloc.Vacated(l.snapshot, l.runsIn(guests)), a.request.Need)
	return err == nil || unmet.mayClear
}
