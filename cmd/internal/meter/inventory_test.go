package meter

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/sensor"
)

// stock returns the inventories since the last call.
func (h *host) stock() (lines []string) {
	for _, i := range h.inventories {
		line := i.Time.Format("Jan 2 15:04")
		for _, c := range i.Cards {
			line += fmt.Sprintf(" %s=%s", c.UUID, c.Model)
		}
		if i.Earlier {
			line += " earlier"
		}
		lines = append(lines, line)
	}
	h.inventories = nil
	return lines
}

func TestInventoryFollowsTheCards(t *testing.T) {
	h := newHost(t)
	h.driver = sensor.NoDriver
	h.run(time.Hour)
	h.driver = sensor.OK
	h.run(time.Hour)
	require.Equal(t, []string{"Mar 1 00:00 = =", "Mar 1 01:00 GPU-0=a100 GPU-1=a100"}, h.stock())

	h.driver = sensor.Hung
	h.run(5 * time.Minute)
	require.Empty(t, h.stock(), "a failed card is still there")

	h.driver, h.last = sensor.OK, nil
	h.devices[1].UUID, h.devices[1].Name = "GPU-2", "Tesla T4"
	h.restart(3 * time.Hour)
	h.run(time.Minute)
	require.Equal(t, []string{"Mar 1 02:10", "Mar 1 05:05 GPU-0=a100 GPU-2=t4"}, h.stock())

	h.pass(31 * 24 * time.Hour)
	h.run(time.Minute)
	require.Equal(t, []string{"Apr 1 05:06 GPU-0=a100 GPU-2=t4"}, h.stock())

	h.settings.RecordsDir = "/elsewhere"
	h.run(time.Minute)
	require.Len(t, h.stock(), 1)
}

func TestUpgradedHostHadItsCardsBefore(t *testing.T) {
	h := newHost(t)
	h.run(time.Minute)
	h.stock()
	h.Alive = time.Time{}
	h.restart(time.Hour)
	h.run(time.Minute)
	require.Equal(t, []string{"Mar 1 01:01 GPU-0=a100 GPU-1=a100 earlier"}, h.stock())
}

func TestRestartOfTheSensorIsNoDowntime(t *testing.T) {
	h := newHost(t)
	h.run(9 * time.Minute)
	h.stock()
	h.restart(time.Second)
	h.start(1, cards("GPU-0"))
	h.run(time.Minute)
	h.restart(time.Hour)
	h.run(time.Minute)
	require.Equal(t, []string{"Mar 1 00:09 GPU-0=a100 GPU-1=a100", "Mar 1 01:10 GPU-0=a100 GPU-1=a100"}, h.stock())
}
