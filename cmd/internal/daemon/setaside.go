package daemon

import (
	"time"

	"gpusensor/cmd/internal/sge/spool"
)

// setAsideCheck is what qmaster last said of a job for which cards are set aside.
type setAsideCheck struct {
	asked  time.Time
	asking bool
	start  string // of the run that is known to have slots here
}

// checkSetAside ends the grants of parallel jobs that no longer run here. execd is not told if one goes back to pending before its first task.
func (l *loop) checkSetAside() {
	before := l.jobs.checks
	l.jobs.checks = map[int64]*setAsideCheck{}
	for _, h := range l.jobs.reader.SetAside() {
		check := before[h.Serial]
		if check == nil {
			check = &setAsideCheck{asked: l.now()}
		}
		if l.jobs.checks[h.Serial] = check; check.asking || l.now().Sub(check.asked) < askIntervals*l.settings.Interval {
			continue
		}
		check.asking, check.asked = true, l.now()
		task, known, settings := spool.Task{Spool: l.spool(), Name: h.Job}, check.start, l.settings
		l.inBackground(func() func() {
			start, err := l.qmaster.runHere(task, known, settings)
			return func() {
				check.asking, check.start = false, start
				if err == nil && start == "" {
					l.log.Info("a parallel job no longer runs here, so its cards are released", "job", h.Job)
					err = l.jobs.reader.Release(task, h.Serial)
				}
				l.log.trouble("cannot tell whether a parallel job still needs its cards", err)
			}
		})
	}
}
