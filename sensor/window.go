package sensor

import (
	"slices"
	"time"
)

// Span is a stretch of time and the percentage of it in which a card was busy.
type Span struct {
	Length  time.Duration `json:"L"`
	Percent float64       `json:"P"`
}

// Activity is a card's recent past, oldest first, from nvmlDeviceGetSamples or nvmlDeviceGetUtilizationRates.
// Lengths stand in for timestamps so that a stepped clock cannot reorder or drop them.
type Activity struct {
	Core, Memory []Span
	// Backlog marks a reader's first look at the card, which reaches back over what another reader may have seen.
	Backlog bool `json:",omitempty"`
}

// Windows averages each card's activity over time. It outlives the readers, so replacing one loses nothing.
// The zero value is ready.
type Windows struct {
	cards map[string][]batch
}

type batch struct {
	time time.Time
	Activity
}

// Apply moves the activity in r into the windows, and fills in the means over the given length.
func (w *Windows) Apply(r *Reading, length time.Duration) {
	if r.Driver.Status != OK {
		return
	}
	cards := make(map[string][]batch, len(r.Devices))
	var core, memory []Span
	for i := range r.Devices {
		d := &r.Devices[i]
		if d.Activity == nil {
			continue
		}
		past, fresh := w.cards[d.UUID], *d.Activity
		if len(past) > 0 {
			if fresh.Backlog {
				elapsed := r.Time.Sub(past[len(past)-1].time)
				fresh.Core, fresh.Memory = latest(fresh.Core, elapsed), latest(fresh.Memory, elapsed)
			}
			d.BusySeconds, _ = totals(fresh.Core)
		}
		past = slices.DeleteFunc(past, func(b batch) bool { return r.Time.Sub(b.time) > max(length, 2*time.Second) })
		past = append(past, batch{r.Time, fresh})
		cards[d.UUID] = past

		core, memory = core[:0], memory[:0]
		for _, b := range past {
			core, memory = append(core, b.Core...), append(memory, b.Memory...)
		}
		d.Recent, d.Activity, d.Util, d.MemUtil = &fresh, nil, mean(latest(core, length)), mean(latest(memory, length))
	}
	w.cards = cards
}

// Means returns the activity's mean percentages, which are nil if it has no samples, and the time that it covers.
// A backlog counts only as far back as the given length.
func (a Activity) Means(length time.Duration) (core, memory *float64, covered time.Duration) {
	if a.Backlog {
		a.Core, a.Memory = latest(slices.Clone(a.Core), length), latest(slices.Clone(a.Memory), length)
	}
	_, seconds := totals(a.Core)
	return mean(a.Core), mean(a.Memory), time.Duration(seconds * float64(time.Second))
}

// latest cuts spans down to their last stretch of the given length, in place.
func latest(spans []Span, length time.Duration) []Span {
	for i := len(spans) - 1; i >= 0; i-- {
		if spans[i].Length >= length {
			spans[i].Length = length
			return spans[i:]
		}
		length -= spans[i].Length
	}
	return spans
}

func totals(spans []Span) (busy, all float64) {
	for _, s := range spans {
		busy += s.Length.Seconds() * s.Percent / 100
		all += s.Length.Seconds()
	}
	return busy, all
}

func mean(spans []Span) *float64 {
	busy, all := totals(spans)
	if all <= 0 {
		return nil
	}
	return tenths(100 * busy / all)
}
