package manage

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/sge"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// sharingCell has a waiting job for each owner, numbered from 1. Those of "cpu" want no GPU.
func sharingCell(owners ...string) *cell {
	c := &cell{Duties: config.Duties{FairShare: time.Hour}, now: noon, gpuJobs: map[string]bool{}, hours: map[string]float64{"heavy": 900, "some": 2, "few": 1, "cpu": 1}}
	for i, owner := range owners {
		number := strconv.Itoa(i + 1)
		c.jobs.Waiting, c.gpuJobs[number] = append(c.jobs.Waiting, sge.Job{Number: number, Owner: owner, State: "qw"}), owner != "cpu"
	}
	return c
}

// rank applies a pass, or only its first actions, and returns how many it has.
func (c *cell) rank(most int) int {
	p := newPlan(c)
	for _, a := range p.Actions[:min(most, len(p.Actions))] {
		change := a.change.(setTickets)
		for _, jobs := range [][]sge.Job{c.jobs.Waiting, c.jobs.Running} {
			for i := range jobs {
				if slices.Contains(change.jobs, jobs[i].Number) {
					jobs[i].Tickets = change.tickets
				}
			}
		}
	}
	c.last = p.next
	return len(p.Actions)
}

func (c *cell) tickets() (all []int) {
	for _, job := range slices.Concat(c.jobs.Waiting, c.jobs.Running) {
		all = append(all, job.Tickets)
	}
	return all
}

func TestLighterUsersGetMoreTickets(t *testing.T) {
	c := sharingCell("heavy", "some", "few", "new", "newer", "cpu", "few", "few")
	c.jobs.Waiting[6].Tickets, c.jobs.Waiting[7].State = 5000, "hqw"
	c.rank(99)
	require.Equal(t, []int{0, 101, 202, 303, 303, 0, 5000, 0}, c.tickets())
	require.Zero(t, c.rank(99), "a second pass has nothing to do")

	c.jobs.Waiting[1].Tickets = 77 // an operator's, in place of ours
	c.jobs.Running, c.jobs.Waiting = slices.Clone(c.jobs.Waiting[3:5]), slices.Delete(c.jobs.Waiting, 3, 5)
	c.hours["few"] = 1000
	c.rank(99)
	require.Equal(t, []int{101, 77, 0, 0, 5000, 0, 0, 0}, c.tickets())

	c.FairShare = 0
	c.rank(99)
	c.rank(99)
	require.Equal(t, []int{0, 77, 0, 0, 5000, 0, 0, 0}, c.tickets())
	require.Empty(t, c.last.Given)
}

func TestPassThatIsCutShortLeavesNoTicketsForGood(t *testing.T) {
	for done := range 4 {
		c := sharingCell("heavy", "some", "few")
		c.rank(99)
		c.hours["heavy"] = 0
		c.rank(done)
		c.FairShare = 0
		c.rank(99)
		require.Equal(t, []int{0, 0, 0}, c.tickets(), "after %d actions", done)
	}
}

func TestUnreadableRecordsChangeNoStanding(t *testing.T) {
	c := sharingCell("heavy", "few")
	c.rank(99)
	c.hours = nil
	require.Zero(t, c.rank(99))
}

func TestStepsOutweighTheSitesTicketsButDoNotDrownThem(t *testing.T) {
	c := sharingCell("heavy", "few")
	c.weights.Pool = 10000
	c.rank(99)
	require.Equal(t, []int{0, 20101}, c.tickets())

	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprint("u", i))
	}
	c = sharingCell(many...)
	for i, user := range many {
		c.hours[user] = float64(-i)
	}
	c.weights.Pool = 10000
	c.rank(999)
	require.Len(t, slices.Compact(c.tickets()), 100)
	require.True(t, slices.IsSorted(c.tickets()))
	require.Less(t, slices.Max(c.tickets()), (mostPools+1)*10000)
}
