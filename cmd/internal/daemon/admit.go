package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/sensor"
)

// gatherTime is how long, on a mixed host, a job that any card would do for waits for the others of its scheduling run.
const gatherTime = 200 * time.Millisecond

// admission is a job that waits for its grant.
type admission struct {
	control.Call
	task    spool.Task
	request request.Request
}

// rank orders the jobs that come together, so that one which any card would do for takes none that another needs.
func (a admission) rank() int {
	switch r := a.request; {
	case len(a.Job.IDs) > 0:
	case r.Cards == 0 && len(r.Instances) == 0:
		return 2
	case r.Cards > 0 && len(r.Kinds) == 0:
		return 1
	}
	return 0
}

// handleJob has a job wait for a reading, unless the call is only word of a trouble.
func (l *loop) handleJob(call control.Call) {
	task, err := spool.FindTask(l.spool(), call.Job.Task)
	switch {
	case err != nil || l.origin.Spool == "":
		call.Answer(failure(cmp.Or(err, errors.New("this sensor is not execd's"))))
	case call.Job.Joins:
		_, _ = l.jobs.reader.Jobs(l.spool()) // which notes the task; the next reading reports any error
		call.Answer(control.Reply{})
	case call.Job.Trouble != "":
		l.jobs.refused++
		l.noteTrouble(call.Job.Trouble)
		if l.view != nil {
			l.publish()
		}
		call.Answer(control.Reply{})
	default:
		l.followPolicy() // setup may have given the host its hook just now
		l.jobs.waiting = append(l.jobs.waiting, admission{Call: call, task: task})
		l.askForReading()
	}
}

func failure(err error) control.Reply {
	return control.Reply{Error: err.Error(), Invalid: request.Invalid(err)}
}

// admit decides on the jobs that a reading settles.
func (l *loop) admit(settles func(control.Call) bool) (answers []answer) {
	var due, waiting []admission
	decided := func(a admission, reply control.Reply) {
		answers = append(answers, answer{a.Call, reply})
		if reply.Error != "" {
			l.jobs.refused++
		}
	}
	for _, a := range l.jobs.waiting {
		var err error
		a.request, err = request.On(l.snapshot, *a.Job, l.settings)
		switch {
		case !settles(a.Call), err == nil && !a.request.Empty() && (l.awaitsReservations(a) || l.earlier.asking() || l.letsOthersFirst(a)):
			waiting = append(waiting, a)
		case l.settings.Policy.Problem != "":
			l.noteTrouble(l.settings.Policy.Problem)
			decided(a, control.Reply{Error: l.settings.Policy.Problem})
		case err != nil:
			decided(a, failure(err))
		case a.request.Empty():
			decided(a, control.Reply{})
		default:
			due = append(due, a)
		}
	}
	slices.SortStableFunc(due, func(a, b admission) int { return a.rank() - b.rank() })
	for _, a := range due {
		if reply, final := l.grant(a); final {
			decided(a, reply)
		} else {
			waiting = append(waiting, a)
		}
	}
	if l.jobs.waiting = waiting; len(waiting) > 0 {
		// One that has waited long waits for guests, whose end wakes the loop anyway.
		l.jobs.retry = time.After(min(max(l.now().Sub(slices.MaxFunc(waiting, arrivesBefore).Arrived)/20, retryTime), time.Second))
	}
	return answers
}

func arrivesBefore(a, b admission) int { return a.Arrived.Compare(b.Arrived) }

func (l *loop) letsOthersFirst(a admission) bool {
	waited := l.now().Sub(a.Arrived)
	// One that has come meanwhile may still wait for qmaster.
	return a.rank() > 0 && len(l.snapshot.Offer.Models) > 1 && (waited < gatherTime || l.reservations.asking && waited < 10*gatherTime)
}

// grant reports whether its reply is final, or the job had better wait for another reading.
func (l *loop) grant(a admission) (reply control.Reply, final bool) {
	// Another task of the job may have come first, or the client may be repeating itself.
	if g, _ := a.task.Granted(); g != nil && len(g.Devices) > 0 {
		return control.Reply{Granted: true}, true
	}
	a.request.Named, a.request.Taken, a.request.Strongest = namedCards(a.Job.IDs, l.snapshot), l.reserved(a), l.cell.policy.Strongest
	err := l.storeGrant(a)
	switch unmet, isUnmet := errors.AsType[unmetError](err); {
	case err == nil:
		l.backOff.granted()
		l.keeper.granted(a.request.Need)
		l.decide(l.reading)
		return control.Reply{Granted: true}, true
	case isUnmet && a.task.Deleted(): // it will not come back
	case unmet.mayClear && l.now().Sub(a.Arrived) < control.ClearTime, isUnmet && l.awaitsGuests(a, unmet):
		return reply, false
	case isUnmet:
		l.backOff.add(refusal{request: a.request}, l.now(), l.schedulingRun())
	case !errors.Is(err, fs.ErrNotExist): // a missing directory means only that the job has gone
		l.noteTrouble(err.Error())
	}
	l.log.Warn("job refused", "job", a.task.Name, "request", a.request.Text, "reason", err)
	return failure(err), true
}

// storeGrant fails with an unmetError if the cards do not meet the job's need now.
func (l *loop) storeGrant(a admission) error {
	if l.inCell() && l.reservations.unknown != nil {
		return l.reservations.unknown
	}
	chosen, err := l.choose(a)
	if err != nil && len(a.request.Taken) > 0 {
		err = fmt.Errorf("%w, but for those that an advance reservation needs", err)
	}
	if err != nil || l.snapshot.Driver.Status != sensor.OK {
		return unmet(err, l.snapshot)
	}
	settings := l.settings
	settings.Fence = l.fenced()
	g, err := newGrant(*a.Job, chosen, l.snapshot, settings)
	if err != nil {
		return err
	}
	return a.task.Grant(g)
}

func (l *loop) noteTrouble(trouble string) {
	l.log.Warn("jobs cannot be admitted", "reason", trouble)
	l.backOff.add(refusal{trouble: trouble}, l.now(), l.schedulingRun())
}
