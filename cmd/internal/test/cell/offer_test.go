//go:build cluster

package cell

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// scheduleEvery makes the scheduler run only by the clock. It comes before setup, which reads the interval.
func (c *cell) scheduleEvery(seconds int) {
	c.t.Helper()
	c.edit("scheduler", fmt.Sprintf(`s/^(schedule_interval) .*/\1 0:0:%d/; s/^(flush_(submit|finish)_sec) .*/\1 0/`, seconds))
}

func TestRefusedJobDoesNotBounce(t *testing.T) {
	c := newCell(t, "mixed", "h100x8")
	c.nodes["node1"].Change("gpu 1 absent=1")
	c.nodes["node2"].Change("gpu 1-7 absent=1")
	c.scheduleEvery(6)
	c.setup("--assign", "--rank", "spread")

	// node1 ranks first, and has a card with that memory and a card with that capability, but none with both.
	j := c.submit("-l", "gpu=1,gpu_mem=60G,gpu_cc=8.9")
	require.Equal(t, "node2", j.started().node)
	require.Len(t, j.refusals(), 1)
	require.Contains(t, c.run("qstat", "-j", j.id), "gpusensor: requeued from node1.cell.test: the job needs 1")
	require.Equal(t, uuid(3), c.devicesFor("-l", "gpu=1,gpu_cc=8.9"), "the host has given up only one of its figures")
	c.requireNoQueueInError()
}

func TestStrongCardsOfAMixedHostStayInUse(t *testing.T) {
	c := newCell(t, "mixed")
	c.nodes["node1"].Change(`gpu 3 name="Tesla T4" cc=75 cores=2560 mib=15360`)
	c.scheduleEvery(3)
	c.setup("--assign")

	array := c.submitScript(`echo "started [$CUDA_VISIBLE_DEVICES]"; sleep 2`, "-t", "1-6", "-l", "gpu=1,gpu_mem=40g")
	array.awaitState("")
	require.Equal(t, 6, strings.Count(array.output(), uuid(0))+strings.Count(array.output(), uuid(1)), array.output())
}

func TestHostThatCannotAdmitIsPassedOver(t *testing.T) {
	c := newCell(t, "h100x8", "t4x2")
	c.scheduleEvery(6)
	c.setup("--assign", "--rank", "power")
	c.run("qconf", "-dh", "node1")
	j, cpu := c.submit("-l", "gpu=1"), c.submit("-l", "h=node1")
	require.Equal(t, "node2", j.started().node)
	require.Len(t, j.refusals(), 1)
	if !onOCS { // whose qstat crashes when it is denied
		require.Contains(t, j.refusals()[0], "neither submit nor admin host")
	}
	cpu.started()
	require.Empty(t, cpu.refusals())
	c.awaitValue("node1", "gpu.0.state=free")
}
