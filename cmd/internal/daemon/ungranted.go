package daemon

import (
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/sensor"
)

// description is what qmaster has said of a job that uses a card with no grant.
type description struct {
	info   sensor.JobInfo
	asking bool
}

// describeUngranted asks once about each such job, for its record: the shepherd's files do not say from when it could have run.
func (l *loop) describeUngranted() {
	onCard := map[string]bool{}
	for i := range l.snapshot.Cards {
		for _, t := range l.snapshot.Cards[i].Tenants {
			onCard[t.Job] = true
		}
	}
	before := l.described
	l.described = map[string]*description{}
	for i := range l.claims.Jobs {
		job := &l.claims.Jobs[i]
		d := before[job.ID]
		switch {
		case job.Grant != nil && len(job.Grant.Devices) > 0, d == nil && !onCard[job.ID], !l.inCell():
			continue
		case d == nil:
			d = l.askForDescription(job.ID)
		case d.info.Owner != "":
			job.Info = d.info
		}
		l.described[job.ID] = d
	}
}

func (l *loop) askForDescription(id string) *description {
	d, task, settings := &description{asking: true}, spool.Task{Spool: l.spool(), Name: id}, l.settings
	l.inBackground(func() func() {
		info, err := l.qmaster.jobInfo(task, settings)
		return func() {
			l.log.trouble("the records of jobs with no grant lack their waits", err)
			*d = description{info: info}
		}
	})
	return d
}
