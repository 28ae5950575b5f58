package report

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/records"
	"gpusensor/sensor"
)

// mostTasks bounds the waiting tasks of one array that count.
const mostTasks = 1000

// Waits are those for one model. The figures are nil if none is known.
type Waits struct {
	Median *float64 `json:"wait_median_seconds"`
	P90    *float64 `json:"wait_p90_seconds"`
	Max    *float64 `json:"wait_max_seconds"`
	// MaxBegan is when the worst began.
	MaxBegan time.Time `json:"wait_max_began,omitzero"`
	Counted  int       `json:"waits_counted"`
	Waiting  int       `json:"still_waiting"`
}

// wait is small, since there may be millions.
type wait struct {
	job     uint64 // 0 for one that still waits
	began   int64
	seconds float32
}

// eligible returns when a job could first have run, as far as was known by some time, and whether that can be told.
// For one that depends on others it can only if manage has seen those end.
func (g *gathering) eligible(number string, info sensor.JobInfo, by time.Time) (time.Time, bool) {
	began, known := later(info.Submitted, info.NotBefore), !info.Dependent
	for _, released := range g.releases[number] {
		if !released.After(by) {
			began, known = later(began, released), known || released.After(info.Submitted.Add(-time.Second))
		}
	}
	return began, known && !info.Submitted.IsZero()
}

// waitOf returns the start of a record's wait, if some of that lies in the period.
func (g *gathering) waitOf(r *records.Record) (began time.Time, counts bool) {
	number, task, _ := strings.Cut(r.Job, ".")
	began, known := g.eligible(number, r.JobInfo, r.Start)
	began = earlier(began, r.Start) // the clocks of qmaster and the host may differ
	return began, known && (!r.Throttled || task == "1") && began.Before(g.until) && !r.Start.Before(g.since)
}

// addWaiting counts each job that still waits for every model that could serve it, and returns for how many there is none.
func (g *gathering) addWaiting(jobs []Waiting, now time.Time) (unserved int) {
	for _, job := range jobs {
		began, known := g.eligible(job.Number, job.JobInfo, now)
		if job.Submitted.IsZero() || !began.Before(g.until) {
			continue
		}
		if len(job.Models) == 0 {
			unserved++
		}
		for _, name := range job.Models {
			m, tasks := g.model(name), min(job.Tasks, mostTasks)
			if m.waiting += tasks; known {
				m.waits = append(m.waits, slices.Repeat([]wait{{began: began.Unix(), seconds: float32(now.Sub(began).Seconds())}}, tasks)...)
			}
		}
	}
	return unserved
}

// summarize counts a wait once, though its job has a record for each host, and fills in the model's line.
func (g *gathering) summarize(m *model) (w Waits) {
	slices.SortFunc(m.waits, func(a, b wait) int {
		return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.began, b.began), cmp.Compare(a.seconds, b.seconds))
	})
	waits := slices.CompactFunc(m.waits, func(a, b wait) bool { return a.job == b.job && a.began == b.began && a.job != 0 })
	if w.Counted, w.Waiting = len(waits), m.waiting; w.Counted == 0 {
		return w
	}
	for _, one := range waits {
		g.spread(m.line, time.Unix(one.began, 0), time.Unix(one.began+int64(one.seconds), 0), 1)
	}
	slices.SortFunc(waits, func(a, b wait) int { return cmp.Compare(a.seconds, b.seconds) })
	at := func(i int) float64 { return math.Round(float64(waits[i].seconds)) }
	last := len(waits) - 1
	w.Median, w.P90, w.Max = new((at(last/2)+at((last+1)/2))/2), new(at((9*len(waits)+9)/10-1)), new(at(last))
	w.MaxBegan = time.Unix(waits[last].began, 0)
	return w
}
