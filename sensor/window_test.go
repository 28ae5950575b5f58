package sensor_test

import (
	"testing"
	"time"

	"gpusensor/sensor"
	"gpusensor/sensor/sensortest"

	"github.com/stretchr/testify/require"
)

func TestWindows(t *testing.T) {
	var w sensor.Windows
	apply := func(second int, backlog bool, spans ...sensor.Span) sensor.Device {
		r := sensortest.Reading("t4")
		r.Time, r.Devices[0].Activity = sensortest.Noon.Add(time.Duration(second)*time.Second), &sensor.Activity{Core: spans, Backlog: backlog}
		w.Apply(&r, 20*time.Second)
		return r.Devices[0]
	}
	require.Nil(t, apply(-100, false).Util, "no sample is not 0%")

	d := apply(0, true, sensor.Span{6 * time.Second, 100}, sensor.Span{4 * time.Second, 0})
	require.InDelta(t, 60, *d.Util, 0, "a young window is the mean of what there is")
	require.Nil(t, d.MemUtil)

	d = apply(14, false, sensor.Span{14 * time.Second, 50})
	require.InDelta(t, 45, *d.Util, 0, "2 s of the first span are still inside")
	require.InDelta(t, 7, d.BusySeconds, 0)

	d = apply(16, true, sensor.Span{10 * time.Second, 50}, sensor.Span{2 * time.Second, 100})
	require.InDelta(t, 45, *d.Util, 0, "a new reader's backlog counts only from the last reading")
	require.InDelta(t, 2, d.BusySeconds, 0)

	require.InDelta(t, 10, *apply(600, true, sensor.Span{12 * time.Second, 10}).Util, 0, "nothing is left from before a long hang")
}
