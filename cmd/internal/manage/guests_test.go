package manage

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor/sensortest"
)

// counted is a host of like cards. A job's Slots say how many it has or wants.
type counted struct {
	name        string
	free, needs int
}

func (p counted) host() string                { return p.name }
func (p counted) holds(guest sge.Job) float64 { return float64(guest.Slots) }

func (p counted) fits(gone []sge.Job, earlier []place) bool {
	for _, job := range gone {
		p.free += job.Slots
	}
	for _, other := range earlier {
		p.free -= other.(counted).needs
	}
	return p.free >= p.needs
}

func lendingCell() *cell {
	return &cell{Duties: config.Duties{GuestQueues: []string{"low.q"}}, now: noon, gpuJobs: map[string]bool{}}
}

// guest numbers them from 1.
func (c *cell) guest(host string, cards int, age time.Duration) *sge.Job {
	number := strconv.Itoa(len(c.jobs.Running) + 1)
	c.gpuJobs[number] = true
	c.jobs.Running = append(c.jobs.Running, sge.Job{Number: number, Owner: "guest", State: "r", Queue: "low.q@" + host, Slots: cards, Started: c.now.Add(-age)})
	return &c.jobs.Running[len(c.jobs.Running)-1]
}

// owner numbers them from 101. Its hosts have no free card.
func (c *cell) owner(cards int, hosts ...string) *owner {
	o := owner{Job: sge.Job{Number: strconv.Itoa(len(c.owners) + 101), Owner: "ann", State: "qw"}, tasks: 1}
	for _, host := range hosts {
		o.places = append(o.places, counted{name: host, needs: cards})
	}
	c.owners, c.jobs.Waiting, c.gpuJobs[o.Number] = append(c.owners, o), append(c.jobs.Waiting, o.Job), true
	return &c.owners[len(c.owners)-1]
}

func (c *cell) lend() string {
	c.readGuests()
	p := newPlan(c)
	var done []string
	for _, a := range p.Actions {
		done = append(done, a.Action.Action+" "+a.Job)
	}
	c.last = p.next
	return strings.Join(done, ", ")
}

func TestWhichGuestsGo(t *testing.T) {
	const hour = time.Hour
	for want, build := range map[string]func(c *cell){
		"raise 101, requeue 2": func(c *cell) { c.guest("a", 1, 2*hour); c.guest("b", 1, hour); c.owner(1, "a", "b") },
		"raise 101, requeue 1": func(c *cell) {
			c.guest("a", 2, 5*hour)
			c.guest("a", 1, 6*hour)
			c.guest("a", 1, 6*hour)
			c.owner(2, "a")
		},
		"raise 101, requeue 3, requeue 2": func(c *cell) { // on one host
			c.guest("a", 1, 0)
			c.guest("b", 1, hour)
			c.guest("b", 1, 2*hour)
			c.owner(2, "a", "b")
		},
		"raise 101, requeue 1, raise 102, requeue 2": func(c *cell) { c.guest("a", 1, 0); c.guest("a", 1, hour); c.owner(1, "a"); c.owner(1, "a") },
		"raise 101, requeue 1, raise 102":            func(c *cell) { c.guest("a", 2, 0); c.guest("a", 1, hour); c.owner(1, "a"); c.owner(1, "a") },
		"raise 101, requeue 3": func(c *cell) {
			c.guest("a", 1, 0).Elsewhere = true
			c.guest("a", 1, 0).Queue = "all.q@a"
			c.guest("a", 1, hour)
			c.guest("a", 1, 2*hour)
			c.owner(1, "a").limits = []string{"user ann"}
			c.owner(1, "a").limits = []string{"user ann"}
		},
		"raise 101, requeue 1, requeue 2": func(c *cell) {
			c.guest("a", 1, 0)
			c.guest("b", 1, hour)
			c.guest("b", 1, 2*hour)
			c.owner(1, "a", "b").tasks = 2
		},
		"raise 101, requeue 2, requeue 1": func(c *cell) {
			for _, age := range []time.Duration{hour, 0, 2 * hour} {
				c.guest("a", 1, age)
			}
			o := c.owner(1, "a")
			o.tasks, o.excess = 5, 3
		},
		"": func(c *cell) {
			c.guest("a", 1, 0)
			c.owner(2, "a")
			o := c.owner(1, "a")
			o.places = append(o.places, counted{"b", 1, 1})
		},
	} {
		c := lendingCell()
		build(c)
		require.Equal(t, want, c.lend())
	}
}

func TestNoSetOfGuestsLosesLess(t *testing.T) {
	sensortest.Seeded(t, func(t *rapid.T) {
		c := lendingCell()
		for range rapid.IntRange(1, 8).Draw(t, "guests") {
			c.guest("a", rapid.IntRange(1, 4).Draw(t, "cards"), time.Duration(rapid.IntRange(0, 99).Draw(t, "age"))*time.Second)
		}
		c.readGuests()
		p := counted{name: "a", needs: rapid.IntRange(1, 8).Draw(t, "needs")}
		loss := func(gone []sge.Job) (sum float64) {
			for _, job := range gone {
				sum += (noon.Sub(job.Started).Seconds() + 1) * float64(job.Slots)
			}
			return sum
		}
		best, gone := c.cheapest([]place{p}, nil)
		require.Equal(t, best != nil, p.fits(gone, nil))
		for set := range 1 << len(c.jobs.Running) {
			other := slices.DeleteFunc(slices.Clone(c.jobs.Running), func(job sge.Job) bool { return set>>(job.Number[0]-'1')&1 == 0 })
			require.False(t, p.fits(other, nil) && (best == nil || loss(other) < loss(gone)))
		}
	})
}

func TestGuestsGoOnceForAJob(t *testing.T) {
	c := lendingCell()
	c.guest("a", 1, time.Hour)
	c.owner(1, "a")
	require.Equal(t, "raise 101, requeue 1", c.lend())
	require.False(t, c.awaited("101", 1), "the guest still runs, so that pass was cut short")
	require.Equal(t, "raise 101, requeue 1", c.lend())

	c.jobs.Running[0].Started, c.jobs.Waiting[0].Tickets = c.now, c.last.Given["ann"][0] // it is back, and the owner has not started
	owners := c.owners
	for _, wait := range []time.Duration{2 * raiseTime, 4 * raiseTime} {
		c.now, c.owners = c.now.Add(time.Minute), nil
		require.Empty(t, c.lend())
		c.now = c.now.Add(wait - 2*time.Minute)
		require.True(t, c.awaited("101", 1))
		require.Equal(t, "unrank 101", c.lend())
		c.now, c.owners = c.now.Add(time.Minute), owners
		require.False(t, c.awaited("101", 1))
		require.Equal(t, "raise 101, requeue 1", c.lend())
		c.jobs.Running[0].Started = c.now
	}
}

func TestOwnerOutranksAllButKeepsAnOperatorsTickets(t *testing.T) {
	c := lendingCell()
	c.guest("a", 1, 0).Tickets = 50000
	c.guest("a", 1, 0)
	c.owner(1, "a")
	c.owner(1, "a").Tickets = 7
	c.owner(1, "a").Tickets = 50001
	c.readGuests()
	actions := newPlan(c).Actions
	require.Greater(t, actions[0].change.(*raiseOwner).tickets, 2*50000)
	require.Equal(t, 50001, actions[2].change.(*raiseOwner).tickets, "none goes for a job that the guests would outrank")
	require.ErrorIs(t, actions[1].change.carryOut(nil, nil), errNoChange, "no guest goes until the owner has been raised")
}
