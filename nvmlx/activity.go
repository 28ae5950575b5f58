package nvmlx

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

const samplesSymbol = "nvmlDeviceGetSamples"

// readActivity returns the time since the last read, and SUCCESS if the card told of it in either way.
func (c *card) readActivity(maxSpan time.Duration) (*sensor.Activity, nvml.Return) {
	activity := &sensor.Activity{Backlog: c.core.covered.IsZero()}
	now := time.Now()
	samples, outcome := c.readSamples("core samples", nvml.GPU_UTILIZATION_SAMPLES, c.core.lastSeen)
	activity.Core = c.core.advance(samples, now, maxSpan)
	// The two rings stop and start together.
	if outcome != nvml.ERROR_NOT_FOUND {
		samples, _ = c.readSamples("memory samples", nvml.MEMORY_UTILIZATION_SAMPLES, c.memory.lastSeen)
		activity.Memory = c.memory.advance(samples, now, maxSpan)
	}

	var rates *nvml.Utilization
	asked := false
	fill := func(r *ring, spans []sensor.Span, instant func(*nvml.Utilization) uint32) []sensor.Span {
		switch {
		case !r.silent(now):
			return spans
		case len(spans) > 0 && !activity.Backlog:
			return append(spans, r.fill(now, 0)...) // it has only just stopped
		case !asked:
			asked = true
			ret := c.outcome("rates", func() { rates = get(c.caller, "nvmlDeviceGetUtilizationRates", c.handle.GetUtilizationRates) })
			if lacking(outcome) || outcome == nvml.ERROR_NOT_FOUND || ret == nvml.SUCCESS {
				outcome = ret
			}
		}
		if rates == nil || instant(rates) > 100 {
			return spans
		}
		return append(spans, r.fill(now, instant(rates))...)
	}
	activity.Core = fill(&c.core, activity.Core, func(u *nvml.Utilization) uint32 { return u.Gpu })
	activity.Memory = fill(&c.memory, activity.Memory, func(u *nvml.Utilization) uint32 { return u.Memory })
	if outcome == nvml.ERROR_NOT_FOUND {
		outcome = nvml.SUCCESS // the next sample is just not due
	}
	return activity, outcome
}

func (c *card) readSamples(subject string, kind nvml.SamplingType, since uint64) (samples []nvml.Sample, ret nvml.Return) {
	ret = c.outcome(subject, func() {
		if list := get(c.caller, samplesSymbol, func() ([]nvml.Sample, nvml.Return) { return c.listSamples(c.handle, kind, since) }); list != nil {
			samples = *list
		}
	})
	return samples, ret
}
