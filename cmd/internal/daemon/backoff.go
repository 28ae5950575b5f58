package daemon

import (
	"slices"
	"time"

	"gpusensor/cmd/internal/request"
	"gpusensor/sensor/alloc"
)

const (
	// A refusal counts for this many scheduling runs, and for twice as many each time that it comes back.
	firstRuns, mostRuns = 3, 24
	mostRefusals        = 64
)

// backOff remembers why jobs were turned away, so that they do not come straight back. The zero value is ready.
type backOff struct{ refusals []refusal }

// refusal has a request that could not be met, or else a trouble that would stop any job.
type refusal struct {
	request              request.Request
	trouble              string
	runs                 int
	again                bool // it has come back in a later scheduling run
	began, ends, forgets time.Time
}

// add takes run as the time between scheduling runs.
func (b *backOff) add(next refusal, now time.Time, run time.Duration) {
	b.refusals = slices.DeleteFunc(b.refusals, func(old refusal) bool { return now.After(old.forgets) })
	next.runs, next.began = firstRuns, now
	if at := slices.IndexFunc(b.refusals, func(old refusal) bool { return old.request.Text == next.request.Text }); at >= 0 {
		// The time doubles only for a request that returns after it was up, not for a second job of the same scheduling run.
		next.runs, next.began = b.refusals[at].runs, b.refusals[at].began
		next.again = now.Sub(next.began) > run/2
		if now.After(b.refusals[at].ends) {
			next.runs = min(2*next.runs, mostRuns)
		}
		b.refusals = slices.Delete(b.refusals, at, at+1)
	}
	next.ends = now.Add(time.Duration(next.runs) * run)
	next.forgets = next.ends.Add(2 * firstRuns * run)
	b.refusals = append(b.refusals[max(0, len(b.refusals)+1-mostRefusals):], next)
}

// granted ends a trouble, which is evidently over.
func (b *backOff) granted() {
	b.refusals = slices.DeleteFunc(b.refusals, func(old refusal) bool { return old.trouble != "" })
}

func (b *backOff) restrictions(now time.Time) (r alloc.Restrictions) {
	for _, old := range b.refusals {
		switch {
		case now.After(old.ends):
		case old.trouble != "":
			r.Trouble = old.trouble
		// The quota holds a slice to what exists, and a lower gpu_share would hide new bookings from it. So that is for when it has not.
		case old.request.ShareBytes > 0 && !old.again:
		default:
			r.Refused = append(r.Refused, old.request.Need)
		}
	}
	return r
}
