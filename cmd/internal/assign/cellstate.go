package assign

import (
	"cmp"
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/store"
	"gpusensor/format"
	"gpusensor/sensor"
)

// queueRest is how long the next look at the pending jobs is put off. In a large cell they are many, and a look is a burden
// on qmaster. A slow look at a few was only a bad moment, and must not leave cards kept for a job that has long gone.
func queueRest(took time.Duration, jobs int, err error) time.Duration {
	if err == nil && jobs < 100 {
		return 10 * took
	}
	return 100 * took
}

// CellState is what the sensor learns from qmaster. It belongs to whichever goroutine is renewing it.
type CellState struct {
	ScheduleInterval time.Duration // zero until it is known
	Complexes        gridengine.Complexes
	Demand
	Err error

	QueueDue time.Time // before which the pending jobs are not looked at again
	queue    queue
}

// Renew asks qmaster, and may take as long as that does.
func (s *CellState) Renew(origin store.Origin, settings config.Settings, snapshot *sensor.Snapshot) {
	cell := &gridengine.Cell{Common: origin.Common, Timeout: settings.Timeout}
	complexes, err := cell.Complexes()
	s.Err = err
	if err != nil {
		return
	}
	s.Complexes = complexes
	scheduler, err := cell.Scheduler()
	if err != nil {
		s.Err = err
		return
	}
	s.ScheduleInterval = gridengine.ParseTime(scheduler.Get("schedule_interval"))

	began := time.Now()
	if !settings.Policy.Share {
		s.Demand, s.QueueDue = Demand{}, time.Time{}
	} else if began.After(s.QueueDue) {
		pending, err := cell.Pending(complexes)
		inspect := func(number string) gridengine.Prospects {
			out, _ := cell.Run("qstat", "-j", number, "-xml")
			p := gridengine.ParseProspects(out, time.Now())
			p.Reserves = p.Reserves && scheduler.Get("max_reservation") != "0"
			job := pending[slices.IndexFunc(pending, func(job gridengine.Job) bool { return job.Number == number })]
			p.HeldBack = p.HeldBack || !cell.CouldRun(job, settings.Report.Host)
			return p
		}
		s.Demand, s.Err = s.queue.demand(lineUp(pending, complexes, settings, snapshot), snapshot, inspect), cmp.Or(err, s.Err)
		if s.KeepFor != nil {
			keepers, err := cell.HostsWith(format.KeptName, s.Waiting, freeName)
			s.Err = cmp.Or(s.Err, err)
			if err != nil || outdone(keepers, settings.Report.Host, snapshot.Count(sensor.Free)) {
				s.Waiting, s.KeepFor = "", nil
			}
		}
		s.QueueDue = began.Add(max(firstRuns*s.ScheduleInterval, queueRest(time.Since(began), len(pending), err)))
	}
}
