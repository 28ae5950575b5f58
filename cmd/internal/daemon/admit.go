package daemon

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"time"

	"gpusensor/cmd/internal/assign"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/socket"
)

// gatherTime is how long, on a mixed host, a job that any card would do for waits for the others of its scheduling run.
const gatherTime = 200 * time.Millisecond

// application is a job that waits for its grant.
type application struct {
	socket.Order
	task spool.Task
	wish assign.Wish
}

// rank puts first the jobs that span hosts, which suffer most from a refusal.
func (a application) rank() int {
	if a.Applicant.Spread {
		return -1
	}
	return a.wish.Rank()
}

// receive has an application wait for a reading, unless it is only word of a trouble.
func (j *judge) receive(order socket.Order) {
	a := application{Order: order}
	var err error
	if a.task, err = spool.FindTask(j.spool(), order.Applicant.Task); err != nil || j.origin.Spool == "" {
		order.Answer(failure(cmp.Or(err, errors.New("this sensor is not execd's"))))
		return
	}
	if trouble := order.Applicant.Trouble; trouble != "" {
		j.refused++
		j.noteTrouble(trouble)
		if j.view != nil {
			j.publish()
		}
		order.Answer(socket.Reply{})
		return
	}
	j.applications = append(j.applications, a)
	j.ask()
}

func failure(err error) socket.Reply {
	return socket.Reply{Error: err.Error(), Hopeless: assign.Hopeless(err)}
}

// admit decides the applications that a reading settles, and returns the function that answers them.
func (j *judge) admit(settles func(socket.Order) bool) (answer func()) {
	var due, waiting []application
	var answers []func()
	decided := func(a application, reply socket.Reply) {
		answers = append(answers, func() { a.Answer(reply) })
		if reply.Error != "" {
			j.refused++
		}
	}
	for _, a := range j.applications {
		var err error
		a.wish, err = assign.Interpret(*a.Applicant, j.settings, j.snapshot.Offer)
		switch {
		case !settles(a.Order), err == nil && j.letsOthersFirst(a):
			waiting = append(waiting, a)
		case j.settings.Policy.Problem != "":
			j.noteTrouble(j.settings.Policy.Problem)
			decided(a, socket.Reply{Error: j.settings.Policy.Problem})
		case err != nil:
			decided(a, failure(err))
		case a.wish.Empty():
			decided(a, socket.Reply{})
		default:
			due = append(due, a)
		}
	}
	slices.SortStableFunc(due, func(a, b application) int { return a.rank() - b.rank() })
	for _, a := range due {
		if reply, final := j.grant(a); final {
			decided(a, reply)
		} else {
			waiting = append(waiting, a)
		}
	}
	j.applications = waiting
	return func() {
		for _, answer := range answers {
			answer()
		}
	}
}

func (j *judge) letsOthersFirst(a application) bool {
	return a.rank() > 0 && len(j.snapshot.Offer.Models) > 1 && time.Since(a.Came) < gatherTime
}

// grant reports whether its reply is final, or the job had better wait for another reading.
func (j *judge) grant(a application) (reply socket.Reply, final bool) {
	// Another task of the job may have come first, or the client may be repeating itself.
	if g, _ := a.task.Granted(); g != nil && len(g.Devices) > 0 {
		return socket.Reply{Granted: true}, true
	}
	settings := j.settings
	settings.Fence = j.fenced()
	err := assign.Grant(a.task, a.wish, j.snapshot, settings)
	unmet, isUnmet := errors.AsType[assign.Unmet](err)
	switch {
	case err == nil:
		j.refusals.Granted()
		if j.demand.Waiting == a.task.Number() {
			j.demand.Waiting, j.demand.KeepFor = "", nil
		}
		j.decide(j.reading)
		return socket.Reply{Granted: true}, true
	case unmet.MayClear && time.Since(a.Came) < assign.ClearTime:
		return reply, false
	case isUnmet:
		j.refusals.Refuse(unmet.Wish, j.schedulingRun())
	case !errors.Is(err, fs.ErrNotExist): // a missing directory means only that the job has gone
		j.noteTrouble(err.Error())
	}
	j.log.Warn("job refused", "job", a.task.Name, "request", a.wish.Text, "reason", err)
	return failure(err), true
}

func (j *judge) noteTrouble(trouble string) {
	j.log.Warn("jobs cannot be admitted", "reason", trouble)
	j.refusals.Trouble(trouble, j.schedulingRun())
}
