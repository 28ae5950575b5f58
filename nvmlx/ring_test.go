package nvmlx

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/stretchr/testify/require"

	"gpusensor/sensor"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// driverRing holds the last 72 samples of a load that is on for a part of each cycle.
type driverRing struct {
	step, cycle, on time.Duration
	stops           bool
}

func (d driverRing) percent(at time.Duration) uint32 {
	if (at-1)%d.cycle < d.on {
		return 100
	}
	return 0
}

func (d driverRing) samples(now time.Duration) (samples []nvml.Sample) {
	for at := now / d.step * d.step; at > 0 && len(samples) < 72; at -= d.step {
		if s := (nvml.Sample{TimeStamp: uint64(epoch.Add(at).UnixMicro())}); d.percent(at) > 0 || !d.stops {
			binary.NativeEndian.PutUint32(s.SampleValue[:], d.percent(at))
			samples = append(samples, s)
		}
	}
	return samples
}

// watch reads the ring at each interval for ten minutes, and returns the busy share and the seconds accounted for.
func (d driverRing) watch(interval time.Duration) (percent, seconds float64) {
	var r ring
	var spans []sensor.Span
	for now := 10 * time.Minute; now <= 20*time.Minute; now += interval {
		first := r.covered.IsZero()
		fresh := r.advance(d.samples(now), epoch.Add(now), time.Second)
		if r.silent(epoch.Add(now)) {
			fresh = append(fresh, r.fill(epoch.Add(now), d.percent(now))...)
		}
		if !first {
			spans = append(spans, fresh...)
		}
	}
	for _, s := range spans {
		percent, seconds = percent+s.Percent*s.Length.Seconds(), seconds+s.Length.Seconds()
	}
	return percent / seconds, seconds
}

func TestRingThatStopsWhileTheCardIdles(t *testing.T) {
	const step = 200 * time.Millisecond
	for _, d := range []driverRing{
		{step, 4 * time.Second, 1200 * time.Millisecond, false},
		{step, 4 * time.Second, 1200 * time.Millisecond, true},
		{step, 2 * time.Second, 600 * time.Millisecond, true},
		{step, time.Minute, 18 * time.Second, true},
		{time.Second, 10 * time.Second, 3 * time.Second, false},
		{time.Second, 10 * time.Second, 3 * time.Second, true},
	} {
		for _, interval := range []time.Duration{70 * time.Millisecond, time.Second, 5 * time.Second} {
			percent, seconds := d.watch(interval)
			require.InDelta(t, 30, percent, 0.5, "%+v every %v", d, interval)
			require.InDelta(t, 600, seconds, 2, "%+v every %v", d, interval)
		}
	}
}

func TestOverwrittenSamplesAreNotIdleTime(t *testing.T) {
	percent, _ := driverRing{usualPeriod, time.Second, time.Second, false}.watch(time.Minute)
	require.InDelta(t, 100, percent, 0)
}

func TestFirstLookAtARingThatStoppedLongAgo(t *testing.T) {
	var r ring
	now := epoch.Add(time.Hour)
	r.advance(driverRing{usualPeriod, 24 * time.Hour, time.Minute, true}.samples(time.Hour), now, time.Second)
	require.True(t, r.silent(now))
	require.InDelta(t, 59*60, r.fill(now, 0)[0].Length.Seconds(), 1)
}
