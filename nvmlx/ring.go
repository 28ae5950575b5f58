package nvmlx

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sys/unix"

	"gpusensor/sensor"
)

const (
	// A sample describes the last sixth of a second on most cards, and the last second at most.
	usualPeriod   = time.Second / 6
	longestPeriod = time.Second
	// smallestRing is the fewest samples that a driver keeps. With fewer new ones, none has been overwritten.
	smallestRing = 70
)

// ring follows one of the driver's buffers of utilisation samples. Some stop while the card
// idles, so the time between samples has to be accounted for too.
type ring struct {
	lastSeen uint64        // the driver's own timestamp, in microseconds
	period   time.Duration // between samples while they run; zero until that has been seen
	covered  time.Time     // how far spans have been handed out
	filled   time.Duration // how much of that lies after lastSeen
	working  time.Time     // since when the instant rate has shown work that the ring does not have
}

func (r *ring) step() time.Duration { return cmp.Or(r.period, usualPeriod) }

func micros(n uint64) time.Duration { return time.Duration(min(n, 1<<52)) * time.Microsecond }

// advance turns the new samples into spans, merged up to the length of maxSpan.
func (r *ring) advance(samples []nvml.Sample, now time.Time, maxSpan time.Duration) (spans []sensor.Span) {
	samples = slices.DeleteFunc(samples, func(s nvml.Sample) bool { return s.TimeStamp <= r.lastSeen || percentOf(s) > 100 })
	if len(samples) == 0 {
		return nil
	}
	slices.SortFunc(samples, func(a, b nvml.Sample) int { return cmp.Compare(a.TimeStamp, b.TimeStamp) })
	r.learnPeriod(samples)

	first := r.lastSeen == 0
	unbroken := !first && len(samples) < smallestRing
	for _, sample := range samples {
		length := micros(sample.TimeStamp-r.lastSeen) - r.filled
		busy := length
		if length > r.step()*3/2 || !unbroken {
			busy = r.step()
		}
		if unbroken {
			spans = merge(spans, sensor.Span{Length: length - busy}, maxSpan)
		}
		spans = merge(spans, sensor.Span{Length: busy, Percent: percentOf(sample)}, maxSpan)
		r.lastSeen, r.filled, r.covered, unbroken = sample.TimeStamp, 0, r.covered.Add(max(length, 0)), true
	}
	if first {
		r.covered = now.Add(-age(r.lastSeen, now))
	} else if r.covered.After(now) {
		r.covered = now
	}
	r.working = time.Time{}
	return spans
}

// learnPeriod goes by the lower quartile of the steps, which neither gaps nor one early sample move.
func (r *ring) learnPeriod(samples []nvml.Sample) {
	var steps []time.Duration
	for i := 1; i < len(samples); i++ {
		steps = append(steps, micros(samples[i].TimeStamp-samples[i-1].TimeStamp))
	}
	slices.Sort(steps)
	if len(steps) >= 4 {
		r.period = min(max(steps[len(steps)/4], usualPeriod), cmp.Or(r.period, longestPeriod))
	}
}

// age dates a sample, whose timestamp counts from 1970 on most drivers and from boot on some.
func age(timestamp uint64, now time.Time) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	clock := time.Duration(now.UnixNano())
	var uptime unix.Timespec
	if micros(timestamp) < century/4 && unix.ClockGettime(unix.CLOCK_MONOTONIC, &uptime) == nil {
		clock = time.Duration(uptime.Nano())
	}
	return max(clock-micros(timestamp), 0)
}

// silent reports whether the next sample is overdue.
func (r *ring) silent(now time.Time) bool {
	return r.lastSeen == 0 || r.filled > 0 || now.Sub(r.covered) > 3*longestPeriod/2
}

// fill accounts for the time that no sample covers, but for the last of it, which the next sample still may.
func (r *ring) fill(now time.Time, percent uint32) []sensor.Span {
	if r.lastSeen == 0 {
		length := usualPeriod
		if !r.covered.IsZero() {
			length = now.Sub(r.covered)
		}
		r.covered = now
		return []sensor.Span{{Length: length, Percent: float64(percent)}}
	}
	// Work that began a moment ago must not count for the whole silence. Its sample is about to come.
	r.working = cmp.Or(r.working, now)
	if percent == 0 {
		r.working = time.Time{}
	} else if now.Sub(r.working) <= longestPeriod {
		return nil
	}
	length := now.Sub(r.covered) - r.step()
	if length <= 0 {
		return nil
	}
	r.covered, r.filled = r.covered.Add(length), r.filled+length
	return []sensor.Span{{Length: length, Percent: float64(percent)}}
}

func percentOf(s nvml.Sample) float64 { return float64(binary.NativeEndian.Uint32(s.SampleValue[:])) }

func merge(spans []sensor.Span, next sensor.Span, maxSpan time.Duration) []sensor.Span {
	if next.Length <= 0 {
		return spans
	}
	n := len(spans) - 1
	if n < 0 || spans[n].Percent != next.Percent && spans[n].Length+next.Length > maxSpan {
		return append(spans, next)
	}
	spans[n].Length += next.Length
	mean := spans[n].Percent + (next.Percent-spans[n].Percent)*float64(next.Length)/float64(spans[n].Length)
	spans[n].Percent = math.Round(mean*100) / 100
	return spans
}
