package daemon

import (
	"slices"
	"time"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/sensor"
)

// earlierJob has started with no grant, as before assignment was turned on. Until it has been seen on as many
// cards as it asks for, it may hold any. Then it is granted those.
type earlierJob struct {
	task    spool.Task
	job     *request.Job // nil until qmaster has told of it
	request request.Request
	asking  bool
	asked   time.Time
}

// earlierJobs are by their ids.
type earlierJobs map[string]*earlierJob

func (all earlierJobs) asking() bool {
	for _, e := range all {
		if e.asking {
			return true
		}
	}
	return false
}

// markEarlier marks the jobs that may hold any card.
func (l *loop) markEarlier(jobs []sensor.Job) {
	before := l.earlier
	l.earlier = earlierJobs{}
	for i, j := range jobs {
		task := spool.Task{Spool: l.spool(), Name: j.ID}
		e := before[j.ID]
		switch {
		case !l.cell.host.Assigns, j.Grant != nil, e == nil && !task.Started():
			continue
		case e == nil:
			e = &earlierJob{task: task}
			if !request.MayAsk(task, l.gpuNames(), "") {
				e.job = new(request.Job)
			}
		}
		if e.job == nil && !e.asking && l.now().Sub(e.asked) >= askIntervals*l.settings.Interval {
			l.askAbout(e)
		}
		l.earlier[j.ID], jobs[i].Unplaced = e, e.job == nil || !e.request.Empty()
	}
}

func (l *loop) askAbout(e *earlierJob) {
	names, settings := l.gpuNames(), l.settings
	e.asking, e.asked = true, l.now()
	l.inBackground(func() func() {
		job, err := l.qmaster.job(e.task, names, settings)
		return func() {
			l.log.trouble("no card is offered, since a job with no grant may hold any", err)
			if e.asking = false; err != nil {
				return
			}
			job.Slots, job.Parts = max(job.Slots, 1), true
			e.job = &job
			if e.request, err = request.On(l.snapshot, job, settings); err != nil {
				e.request.Cards = max(e.request.Cards, 1) // it runs all the same
			}
		}
	})
}

// placeEarlier grants such jobs the cards that they have shown, and reports whether there was one.
func (l *loop) placeEarlier() (placed bool) {
	for id, e := range l.earlier {
		if e.job == nil || e.request.Empty() {
			continue
		}
		need := e.request.Need
		chosen := sensor.Grant{Devices: namedCards(e.job.IDs, l.snapshot), Booked: need.Booked, BookedCards: need.Counted, BookedBytes: need.ShareBytes, Part: need.Part}
		for i := range l.snapshot.Cards {
			for _, u := range l.snapshot.Cards[i].Units() {
				if !slices.Contains(chosen.Devices, u.UUID) && slices.ContainsFunc(u.Processes, func(p sensor.Process) bool { return p.Job == id }) {
					chosen.Devices = append(chosen.Devices, u.UUID)
				}
			}
		}
		if len(chosen.Devices) < len(need.Units()) {
			continue
		}
		if len(need.Instances) > 0 {
			chosen.Booked = need.Instances
		}
		settings := l.settings
		settings.Fence = false
		g, _ := newGrant(*e.job, chosen, l.snapshot, settings) // only a fence can fail
		err := e.task.Grant(g)
		l.log.trouble("cannot record the cards of a job that started with no grant", err)
		placed = placed || err == nil
	}
	return placed
}
