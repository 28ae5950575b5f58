package manage

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
)

func TestEndOfAHoldIsNotedOnce(t *testing.T) {
	c := &cell{now: noon, gpuJobs: map[string]bool{"1": true, "2": true}}
	pass := func(states ...string) []records.Release {
		c.jobs.Waiting, c.now = nil, c.now.Add(time.Minute)
		for i, state := range states {
			c.jobs.Waiting = append(c.jobs.Waiting, sge.Job{Number: string(rune('1' + i)), State: state})
		}
		p := newPlan(c)
		c.last = p.next
		return p.releases
	}
	require.Empty(t, pass("hqw", "hqw", "hqw"))
	require.Equal(t, []records.Release{{Version: records.Version, Job: "2", Time: noon.Add(time.Minute)}}, pass("hqw", "qw", "qw"))
	require.Empty(t, pass("hqw", "qw", "qw"))

	c.jobs.Waiting = append(c.jobs.Waiting, sge.Job{Number: "2", State: "hqw", Tasks: "3"})
	require.Equal(t, []string{"1"}, newPlan(c).next.Held, "an array with a task in line is not held")
}
