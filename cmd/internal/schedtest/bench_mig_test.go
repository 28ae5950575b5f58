//go:build cluster && bench

package schedtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
)

func TestBenchFillMIG(t *testing.T) {
	// The release can offer an instance only as a slice.
	t.Run("released", func(t *testing.T) { fillMIG(t, releasedBinary(t), "gpu_share=9G") })
	t.Run("current", func(t *testing.T) { fillMIG(t, rig.Binary, "gpu_mig.1g.10gb=1") })
}

func fillMIG(t *testing.T, binary, request string) {
	const cards, perCard, instances, mostRuns = 8, 7, 8 * 7, 10
	c := newCell(t, "h100x8")
	c.nodes["node1"].Change(fmt.Sprintf("gpu 0-%d mig=%s", cards-1, strings.Join(slices.Repeat([]string{"1g.10gb:9728"}, perCard), ",")))
	c.scheduleByInterval()
	c.setupWith(binary, "", "--assign")
	first := c.releaseBacklog(slices.Repeat([]backlogJob{{request: request, length: 10 * time.Minute}}, instances))

	// Jobs are counted as the scheduler dispatches them, because starting 56 can take longer than its interval.
	dispatched := func() int { return strings.Count(c.run("qstat", "-u", "*", "-s", "r"), " user1 ") }
	var runs, running int
	for runs < mostRuns && running < instances {
		rig.Await(t, "the next scheduling run to end", func() (bool, string) {
			last := c.lastRun()
			return last.number >= first.number+runs && time.Since(last.began) > benchScheduleInterval/3, ""
		})
		runs = c.lastRun().number - first.number + 1
		running = dispatched()
		if running == instances {
			rig.Await(t, "every job to start, or one to be refused", func() (bool, string) {
				running = len(c.ledger())
				return running == instances || dispatched() < instances, fmt.Sprint(running, " have started")
			})
		}
	}

	var granted []string
	for _, e := range c.ledger() {
		require.Len(t, e.devices, 1, "job %d", e.job)
		require.Regexp(t, "^MIG-", e.devices[0], "job %d", e.job)
		require.NotContains(t, granted, e.devices[0], "job %d", e.job)
		granted = append(granted, e.devices[0])
	}
	requeues, reasons := c.requeues()
	t.Logf("%s: -l %s filled %d of %d instances in %d scheduling runs (target: all in 1), with %d requeues%s",
		t.Name(), request, running, instances, runs, requeues, reasons)
}
