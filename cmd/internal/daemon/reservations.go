package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
)

// reservations are the host's advance reservations. The scheduler keeps a job off those only as far as it books the same names.
type reservations struct {
	calendar
	unknown error // why the last call failed
	asking  bool
	asked   time.Time // when the last call that has ended began
}

// calendar has a host's reservations, and if there are any, how long its jobs may run.
type calendar struct {
	list            []sge.Reservation
	runTimes        map[string]time.Duration // each queue's h_rt
	defaultDuration time.Duration            // of a job with no h_rt; zero is without end
}

func (l *loop) mixed() bool {
	return l.snapshot.Capacity != nil && len(l.snapshot.Capacity.Models) == 0
}

// awaitsReservations has a job wait for a list that is newer than itself.
func (l *loop) awaitsReservations(a admission) bool {
	r := &l.reservations
	if !l.inCell() || !r.asked.Before(a.Arrived) {
		return false
	}
	if !r.asking {
		r.asking = true
		began, settings := l.now(), l.settings
		l.inBackground(func() func() {
			found, err := l.qmaster.hostReservations(settings)
			if err != nil {
				err = fmt.Errorf("cannot tell which cards are reserved: %w", err)
			}
			return func() { *r = reservations{calendar: found, unknown: err, asked: began} }
		})
	}
	return true
}

// reserved returns the free cards and instances that reservations need while the job may run.
func (l *loop) reserved(a admission) (uuids []string) {
	if !l.inCell() {
		return nil
	}
	runTime := sge.Shorter(cmp.Or(sge.RunTime(a.Job.Resources), l.reservations.defaultDuration), l.reservations.runTimes[a.task.Queue()])
	var crossed []request.Reserved
	for _, r := range l.reservations.list {
		if r.ID == a.Job.Reservation || !r.Overlaps(l.now(), runTime) || a.Job.Reservation != "" && r.Start.After(l.now()) {
			continue
		}
		var held []string
		for _, h := range l.jobs.reader.Holdings() {
			if h.Grant.Reservation == r.ID {
				held = append(held, h.Grant.Devices...)
			}
		}
		if wanted := request.NewReserved(l.snapshot, r, held, l.settings); !l.booksKeepApart(wanted, a) {
			crossed = append(crossed, wanted)
		}
	}
	return request.SetAside(l.snapshot, crossed, a.request.Need)
}

// booksKeepApart reports whether the scheduler has kept a job off a reservation already.
func (l *loop) booksKeepApart(r request.Reserved, a admission) bool {
	sameName := slices.ContainsFunc(r.Resources, func(theirs sge.Resource) bool {
		return request.IsWay(theirs.Name, l.settings.Report) && request.AsksFor(a.Job.Resources, []string{theirs.Name})
	})
	return sameName && (!l.mixed() || len(r.Kinds) == 0 || r.ByModel() && a.request.ByModel())
}
