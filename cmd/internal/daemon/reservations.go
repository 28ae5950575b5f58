package daemon

import (
	"cmp"
	"slices"
	"time"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor/alloc"
)

// reservations are the host's advance reservations. The scheduler keeps a job off those only as far as it books the same names.
type reservations struct {
	list     []sge.Reservation
	runTimes map[string]time.Duration // each queue's h_rt
	asking   bool
	asked    time.Time // when the last call that has ended began
}

// mayCrossReservation reports whether a job could get a card that is reserved, though the scheduler has booked it rightly.
func (l *loop) mayCrossReservation(a admission) bool {
	byCount := slices.ContainsFunc(a.Job.Resources, func(r sge.Resource) bool { return r.Name == l.settings.Report.Consumable && r.Number >= 1 })
	return l.inCell() && (l.mixed() || !byCount)
}

func (l *loop) mixed() bool {
	return l.snapshot.Capacity != nil && len(l.snapshot.Capacity.Models) == 0
}

// awaitsReservations has such a job wait for a list that is newer than itself.
func (l *loop) awaitsReservations(a admission) bool {
	r := &l.reservations
	if !l.mayCrossReservation(a) || !r.asked.Before(a.Arrived) {
		return false
	}
	if !r.asking {
		r.asking = true
		began, complexes, settings := l.now(), l.cell.complexes, l.settings
		l.inBackground(func() func() {
			list, runTimes, err := l.qmaster.hostReservations(complexes, settings)
			return func() {
				l.log.trouble("cannot follow the advance reservations", err)
				if r.asking, r.asked = false, began; err == nil {
					r.list, r.runTimes = list, runTimes
				}
			}
		})
	}
	return true
}

// reserved returns the free cards and instances that reservations need while the job may run.
func (l *loop) reserved(a admission) (uuids []string) {
	if !l.mayCrossReservation(a) {
		return nil
	}
	runTime := sge.Shorter(cmp.Or(sge.RunTime(a.Job.Resources), l.cell.defaultDuration), l.reservations.runTimes[a.task.Queue()])
	crossed := slices.DeleteFunc(slices.Clone(l.reservations.list), func(r sge.Reservation) bool {
		return r.ID == a.Job.Reservation || !r.Overlaps(l.now(), runTime) || a.Job.Reservation != "" && r.Start.After(l.now())
	})
	// Reservations that follow each other use the same cards.
	for _, first := range crossed {
		var units []alloc.Need
		for _, r := range crossed {
			if !r.Start.After(first.Start) && r.End.After(first.Start) {
				units = append(units, l.unmetUnits(r, a)...)
			}
		}
		uuids = append(uuids, alloc.SetAside(l.snapshot, units, a.request.Need)...)
	}
	return uuids
}

// unmetUnits returns what a reservation has yet to take, unless the scheduler's books have kept that from the job already.
func (l *loop) unmetUnits(r sge.Reservation, a admission) []alloc.Need {
	here := r.On(l.settings.Report.Host)
	wanted, _ := request.On(l.snapshot, request.Job{Resources: r.Resources, Slots: here.Slots, Remote: !here.Master, Spread: true, Parts: true}, l.settings)
	sameName := slices.ContainsFunc(r.Resources, func(theirs sge.Resource) bool {
		return request.IsWay(theirs.Name, l.settings.Report) && request.AsksFor(a.Job.Resources, []string{theirs.Name})
	})
	if sameName && (!l.mixed() || len(wanted.Kinds) == 0 || wanted.ByModel() && a.request.ByModel()) {
		return nil
	}
	var held []string
	for _, h := range l.jobs.reader.Holdings() {
		if h.Grant.Reservation == r.ID {
			held = append(held, h.Grant.Devices...)
		}
	}
	return alloc.Without(wanted.Units(), l.snapshot, held)
}
