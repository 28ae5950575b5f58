//go:build cluster

package schedtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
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

func TestLargeJobGetsThroughAStreamOfSmallOnes(t *testing.T) {
	c := newCell(t, "h100x8")
	c.configure("share = true")
	c.run("qconf", "-mattr", "queue", "slots", "16", "all.q")
	c.setup("--assign", "--rank", "pack")

	for _, request := range []string{"gpu=1", "gpu_share=30G"} {
		c.submitScript(`echo "started [$CUDA_VISIBLE_DEVICES]"; sleep $((2 + RANDOM % 4))`, "-t", "1-2000", "-tc", "4", "-l", "h_rt=60,"+request)
	}
	small := func(id string) int { return strings.Count(job{c, id}.output(), "started") }
	awaitBothKinds := func() {
		whole, slices := small("1"), small("2")
		rig.Await(t, "small jobs of both kinds", func() (bool, string) { return small("1") > whole+4 && small("2") > slices+4, "" })
	}
	awaitBothKinds()
	large := c.submit("-R", "y", "-l", "gpu=8,h_rt=60")
	require.Equal(t, 8, strings.Count(large.started().devices, "GPU-"))
	large.finish()
	awaitBothKinds()
}

func TestOnlyOneHostRunsEmptyForALargeJob(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.configure("share = true")
	c.setup("--assign", "--rank", "pack")
	first, second := c.submit("-l", "gpu_share=1G,h=node1"), c.submit("-l", "gpu_share=1G,h=node2")
	first.started()
	second.started()

	large := c.submit("-R", "y", "-l", "gpu=2")
	keepers := func() string { return c.run("qhost", "-l", "gpu_kept_for="+large.id) }
	rig.AwaitText(t, "node", keepers)
	// Both may begin at once, so only where a small job starts tells which gives way.
	small := c.submit("-l", "gpu=1")
	open, keeper := "node1", "node2"
	if small.started().node != open {
		open, keeper = keeper, open
	}
	rig.Await(t, keeper+" alone to keep its cards", func() (bool, string) {
		seen := keepers()
		return strings.Contains(seen, keeper) && !strings.Contains(seen, open), seen
	})
	next := c.submit("-l", "gpu=1")
	next.waits()
	small.finish()
	require.Equal(t, open, next.started().node)
	c.finish(first, second)
	require.Equal(t, keeper, large.started().node)
}

func TestNoHostRunsEmptyForAJobThatCannotRunThere(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.configure("share = true")
	c.setup("--assign", "--rank", "pack")
	for _, request := range []string{"gpu_share=1G,h=node1", "gpu=2,h=node2"} {
		c.submit("-l", request).started()
	}
	// node1 is the emptier, and has these first in line.
	c.submit("-R", "y", "-l", "gpu=2,arch=none")
	c.submit("-R", "y", "-l", "gpu=2", "-q", "*@node2")
	c.awaitValue("node2", "gpu_kept_for=4")
	large := c.submit("-R", "y", "-l", "gpu=2,h=node1,mem_free=1M,h_rt=60")
	c.awaitValue("node1", "gpu_kept_for="+large.id)
}

func TestPartsDoNotStarveAWholeCardUnlessItCannotStart(t *testing.T) {
	c := newCell(t, "t4x2")
	c.configure("share = true")
	c.nodes["node1"].Change("gpu 1 absent=1")
	c.setup("--assign")

	c.submit("-a", "203712240000", "-l", "gpu=1")
	whole := c.submit("-h", "-l", "gpu=1")
	parts := c.submitScript(`echo started; sleep $((2 + RANDOM % 4))`, "-t", "1-2000", "-l", "gpu=0.25")
	rig.Await(t, "parts to pass the job that is dated ahead", func() (bool, string) { return strings.Count(parts.output(), "started") > 12, "" })
	c.run("qrls", whole.id)
	require.Equal(t, uuid(0), whole.started().devices)
}
