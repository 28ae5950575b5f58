package assign

import (
	"slices"
	"time"

	"gpusensor/sensor"
)

const (
	// A refusal counts for this many scheduling runs, and for twice as many each time that it comes back.
	firstRuns, mostRuns = 3, 24
	mostRefusals        = 64
)

// Refusals remembers why jobs were turned away. The zero value is ready.
type Refusals struct {
	list []refusal
}

// refusal has a wish, or else a trouble.
type refusal struct {
	wish    Wish
	trouble string
	runs    int
	ends    time.Time
	forgets time.Time
}

// Refuse notes a wish that could not be met. run is the time between scheduling runs.
func (r *Refusals) Refuse(w Wish, run time.Duration) { r.note(refusal{wish: w}, run) }

// Trouble notes something that would stop any job.
func (r *Refusals) Trouble(trouble string, run time.Duration) { r.note(refusal{trouble: trouble}, run) }

// Granted ends a trouble, which is evidently over.
func (r *Refusals) Granted() {
	r.list = slices.DeleteFunc(r.list, func(old refusal) bool { return old.trouble != "" })
}

func (r *Refusals) note(next refusal, run time.Duration) {
	now := time.Now()
	r.list = slices.DeleteFunc(r.list, func(old refusal) bool { return now.After(old.forgets) })
	next.runs = firstRuns
	if at := slices.IndexFunc(r.list, func(old refusal) bool { return old.wish.Text == next.wish.Text }); at >= 0 {
		// The time doubles only for a request that returns after it was up, not for a second job of the same scheduling run.
		next.runs = r.list[at].runs
		if now.After(r.list[at].ends) {
			next.runs = min(2*next.runs, mostRuns)
		}
		r.list = slices.Delete(r.list, at, at+1)
	}
	next.ends = now.Add(time.Duration(next.runs) * run)
	next.forgets = next.ends.Add(2 * firstRuns * run)
	r.list = append(r.list[max(0, len(r.list)+1-mostRefusals):], next)
}

// Terms returns the refusals that count now.
func (r *Refusals) Terms() (t sensor.Terms) {
	for _, old := range r.list {
		switch {
		case time.Now().After(old.ends):
		case old.trouble != "":
			t.Trouble = old.trouble
		default:
			t.Refused = append(t.Refused, old.wish.Request)
		}
	}
	return t
}
