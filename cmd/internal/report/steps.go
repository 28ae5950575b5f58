package report

import "time"

const (
	day       = 24 * time.Hour
	mostSteps = 100
)

// steps divides a period for the charts.
type steps struct {
	since, until time.Time
	length       time.Duration
	count        int
}

func newSteps(since, until time.Time) steps {
	s, whole := steps{since: since, until: until}, until.Sub(since)
	for _, s.length = range []time.Duration{time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour, day, 7 * day, (whole/day/mostSteps + 1) * day} {
		if whole/mostSteps <= s.length {
			break
		}
	}
	if s.count = int(whole / s.length); whole%s.length > 0 {
		s.count++
	}
	return s
}

func (s steps) start(step int) time.Time { return s.since.Add(time.Duration(step) * s.length) }

// within returns the seconds of a stretch that lie in the period.
func (s steps) within(from, to time.Time) float64 {
	return max(earlier(to, s.until).Sub(later(from, s.since)).Seconds(), 0)
}

// spread adds to each step its seconds of a stretch, times a weight.
func (s steps) spread(sums []float64, from, to time.Time, weight float64) {
	first, last := max(from.Sub(s.since), 0), earlier(to, s.until).Sub(s.since)
	for step := first / s.length; int(step) < s.count && step*s.length < last; step++ {
		sums[step] += max(min(last, (step+1)*s.length)-max(first, step*s.length), 0).Seconds() * weight
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
