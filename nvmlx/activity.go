package nvmlx

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// A sample describes the last sixth of a second on most cards, and the last second at most.
const (
	usualPeriod   = time.Second / 6
	longestPeriod = time.Second
)

// ring follows one of the driver's buffers of utilisation samples.
type ring struct {
	lastSeen uint64    // the driver's own timestamp, in microseconds
	covered  time.Time // when spans were last handed out
	dry      bool      // they came from the instant rate
}

func (c *card) readActivity(grain time.Duration) *sensor.Activity {
	activity := &sensor.Activity{Backlog: c.core.covered.IsZero()}
	var rates *nvml.Utilization
	read := func(r *ring, kind nvml.SamplingType, instant func(*nvml.Utilization) uint32) []sensor.Span {
		now := time.Now()
		if spans := r.advance(c.readSamples(kind, r.lastSeen), grain); len(spans) > 0 {
			r.covered, r.dry = now, false
			return spans
		}
		length := usualPeriod
		if !r.covered.IsZero() {
			length = now.Sub(r.covered)
			if !r.dry && length <= longestPeriod {
				return nil // the next sample is just not due
			}
		}
		if rates == nil {
			rates = get(c.caller, "nvmlDeviceGetUtilizationRates", c.handle.GetUtilizationRates)
		}
		if rates == nil || instant(rates) > 100 {
			return nil
		}
		r.covered, r.dry = now, true
		return []sensor.Span{{Length: length, Percent: float64(instant(rates))}}
	}
	activity.Core = read(&c.core, nvml.GPU_UTILIZATION_SAMPLES, func(u *nvml.Utilization) uint32 { return u.Gpu })
	activity.Memory = read(&c.memory, nvml.MEMORY_UTILIZATION_SAMPLES, func(u *nvml.Utilization) uint32 { return u.Memory })
	return activity
}

func (c *card) readSamples(kind nvml.SamplingType, since uint64) (samples []nvml.Sample) {
	c.do("nvmlDeviceGetSamples", func() nvml.Return {
		valueType, all, ret := c.handle.GetSamples(kind, since)
		if ret == nvml.SUCCESS && valueType == nvml.VALUE_TYPE_UNSIGNED_INT {
			samples = all
		}
		return ret
	})
	return samples
}

// advance turns the new samples into spans, merged up to the length of grain.
func (r *ring) advance(samples []nvml.Sample, grain time.Duration) (spans []sensor.Span) {
	slices.SortFunc(samples, func(a, b nvml.Sample) int { return cmp.Compare(a.TimeStamp, b.TimeStamp) })
	for _, sample := range samples {
		percent := float64(binary.NativeEndian.Uint32(sample.SampleValue[:]))
		if sample.TimeStamp <= r.lastSeen || percent > 100 {
			continue
		}
		length := usualPeriod // for the first sample, and the first after a gap
		if step := sample.TimeStamp - r.lastSeen; step <= uint64(3*longestPeriod/2/time.Microsecond) {
			length = time.Duration(step) * time.Microsecond
		}
		r.lastSeen = sample.TimeStamp
		if n := len(spans) - 1; n >= 0 && (spans[n].Percent == percent || spans[n].Length+length <= grain) {
			spans[n].Length += length
			mean := spans[n].Percent + (percent-spans[n].Percent)*float64(length)/float64(spans[n].Length)
			spans[n].Percent = math.Round(mean*100) / 100 // more digits only cost time on the pipe
		} else {
			spans = append(spans, sensor.Span{Length: length, Percent: percent})
		}
	}
	return spans
}
