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

// guests returns a test for the jobs that give way to this one, or nil if its queue has no subordinates.
func (l *loop) guests(a admission) func(sensor.Holder) bool {
	queues := l.cell.host.GuestsOf(a.task.Queue())
	if len(queues) == 0 {
		return nil
	}
	return func(h sensor.Holder) bool {
		return slices.Contains(queues, spool.Task{Spool: l.spool(), Name: h.Job}.Queue())
	}
}

// choose picks a job's devices. A site that only suspends its guests means the owner to run beside them, so their cards count in the end.
func (l *loop) choose(a admission) (sensor.Grant, error) {
	need := a.request.Need
	chosen, err := alloc.Choose(l.snapshot, need)
	isGuest := l.guests(a)
	if err == nil || isGuest == nil || l.now().Sub(a.Arrived) < suspendedTime {
		return chosen, err
	}
	for _, c := range l.snapshot.Select(func(c *sensor.Card) bool { return c.Grantable() }) {
		need.Named = append(need.Named, c.UUID)
	}
	return alloc.Choose(alloc.Vacated(l.snapshot, func(h sensor.Holder) bool {
		return isGuest(h) && spool.Task{Spool: l.spool(), Name: h.Job}.Suspended()
	}), need)
}

// awaitsGuests reports whether a job had better wait here. If it were requeued, the guests would come back.
func (l *loop) awaitsGuests(a admission, unmet unmetError) bool {
	isGuest := l.guests(a)
	if isGuest == nil || l.now().Sub(a.Arrived) >= control.GuestTime || a.task.Deleted() {
		return false
	}
	_, err := alloc.Choose(alloc.Vacated(l.snapshot, isGuest), a.request.Need)
	return err == nil || unmet.mayClear
}
