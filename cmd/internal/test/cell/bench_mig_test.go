//go:build cluster && bench

package cell

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestBenchFillMIG(t *testing.T) {
	t.Run("profile", func(t *testing.T) { fillMIG(t, "gpu_mig.1g.10gb=1") })
	t.Run("size", func(t *testing.T) { fillMIG(t, "gpu_share=9G") })
}

func fillMIG(t *testing.T, request string) {
	const cards, perCard, instances, mostRuns = 8, 7, 8 * 7, 10
	c := newCell(t, "h100x8")
	c.nodes["node1"].Change(fmt.Sprintf("gpu 0-%d mig=%s", cards-1, strings.Join(slices.Repeat([]string{"1g.10gb:9728"}, perCard), ",")))
	c.scheduleByInterval()
	c.setupWith(rig.Binary, "", "--assign")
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
	t.Logf("%s: -l %s filled %d of %d instances in %d scheduling runs, with %d requeues%s",
		t.Name(), request, running, instances, runs, requeues, reasons)
}
