package daemon

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

func TestReportExpiresWithoutTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := config.Source{Host: "n"}.Defaults()
		r := sensor.Reading{
			Time: time.Now(), Driver: sensor.Driver{Status: sensor.OK},
			Devices: []sensor.Device{{Identity: sensor.Identity{UUID: "GPU-1", Name: "Tesla T4"}, Celsius: new(40)}},
		}
		d := &Daemon{awaitFirst: func() {}}
		d.view.Store(newView(settings, state.Published{Snapshot: *sensor.Decide(r, sensor.Claims{}, settings.Policy, nil)}))

		time.Sleep(settings.Interval + settings.Timeout)
		require.Contains(t, string(d.Current().Report), "n:gpu:1\nn:gpu_per_slot:1\nn:gpu.t4:1\n")
		time.Sleep(time.Nanosecond)
		report := string(d.Current().Report)
		require.Contains(t, report, "n:gpu:0\nn:gpu_per_slot:0\nn:gpu.t4:0\n")
		require.Contains(t, report, "n:gpu_failed:1\nn:gpu_idle:0\nn:gpu_status:hung\n")
		require.NotContains(t, report, "temp")
	})
}
