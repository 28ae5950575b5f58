package daemon

import (
	"slices"
	"time"

	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/state"
)

// lookDelay gives execd the time to fill a new job's directory.
const lookDelay = 250 * time.Millisecond

// jobs follows the jobs in execd's spool, and those that wait for their cards.
type jobs struct {
	reader   spool.Reader
	arrivals spool.Arrivals
	watcher  *spool.Watcher
	look     <-chan time.Time  // nil unless the directories have changed
	remote   chan control.Call // for the parallel jobs whose script runs on another host

	checks  map[int64]*setAsideCheck // by the grant's serial
	waiting []admission
	retry   <-chan time.Time
	refused int // since the sensor began
}

func newJobs() jobs {
	return jobs{reader: spool.Reader{Releases: true}, watcher: spool.NewWatcher(), remote: make(chan control.Call)}
}

func (j *jobs) lookSoon() {
	if j.look == nil {
		j.look = time.After(lookDelay)
	}
}

func (l *loop) lookAtJobs() {
	l.jobs.look = nil
	if !l.hasCards() {
		return
	}
	l.log.trouble("jobs are noticed only at each interval", l.jobs.watcher.WatchJobs(l.origin.Spool))
	remote, left := l.jobs.arrivals.Look(l.spool())
	if slices.ContainsFunc(l.jobs.reader.Holdings(), func(h state.Holding) bool { return slices.Contains(left, h.Job) }) {
		l.askForReading()
	}
	if l.inCell() {
		l.checkSetAside()
	}
	for _, task := range remote {
		if l.assigns() {
			l.setAside(task)
		}
	}
}

// setAside applies for a parallel job whose script runs on another host, since its tasks may come much later.
func (l *loop) setAside(task spool.Task) {
	names, settings := l.gpuNames(), l.settings
	go func() {
		if g, _ := task.Granted(); g != nil || task.Started() || !request.MayAsk(task, names, "") {
			return
		}
		switch job, err := l.qmaster.job(task, names, settings); {
		case err != nil:
			l.log.Warn("no cards are set aside for a parallel job, whose first task will ask again", "job", task.Name, "reason", err)
		case job.Remote && job.Slots > 0 && request.AsksFor(job.Resources, names.Names):
			call, _ := control.NewCall(control.Request{Kind: control.Admit, Job: &job}, l.now())
			l.jobs.remote <- call
		}
	}()
}
