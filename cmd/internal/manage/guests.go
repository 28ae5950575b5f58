package manage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
)

const (
	// raiseTime is how long a job outranks all others once guests have gone for it. If it has not started
	// by then, no more go for it for as long again, and twice as long each time.
	raiseTime  = 10 * time.Minute
	mostRounds = 7
	// mostTasks bounds those for which one pass requeues guests, and mostTries the sets of guests that are tried on a host.
	mostTasks = 32
	mostTries = 2000
	// requeuedName is the variable of a guest's context that says why.
	requeuedName = "gpusensor_requeued"
)

// Eviction is what has been done for a job that waits.
type Eviction struct {
	Time   time.Time            `json:"time"`
	Round  int                  `json:"round,omitempty"` // how many before it were in vain
	Left   int                  `json:"left,omitempty"`  // the tasks that will wait once it has served
	Hosts  []string             `json:"hosts"`
	Guests map[string]time.Time `json:"guests"` // when each had started, by job and task
}

func (e Eviction) raises(now time.Time) bool { return now.Sub(e.Time) < raiseTime }

// carriedOut is false if a pass has failed or been killed before all of the guests were requeued.
func (c *cell) carriedOut(e Eviction) bool {
	return !slices.ContainsFunc(c.jobs.Running, func(job sge.Job) bool {
		started, is := e.Guests[job.ID()]
		return is && job.Started.Equal(started)
	})
}

// awaited reports whether guests have gone for a job of which so many tasks wait, too recently for more to go.
func (c *cell) awaited(number string, tasks int) bool {
	e, was := c.last.Evictions[number]
	return was && tasks > e.Left && c.now.Sub(e.Time) < raiseTime<<min(e.Round+1, mostRounds) && c.carriedOut(e)
}

// eviction is what the guests on one host come to, as a pass plans for one task after another.
type eviction struct {
	gone    []sge.Job
	earlier []place
}

// guests requeues, for each owner, the guests that would lose the least work.
func guests(c *cell, next *Pass) (actions []Action) {
	next.Barred, next.Evictions = c.barred, map[string]Eviction{}
	next.Evicted = slices.DeleteFunc(slices.Clone(c.last.Evicted), func(number string) bool { return !c.gpuJobs[number] })
	busy, limited, waitingTasks := map[string]bool{}, map[string]bool{}, c.waitingTasks()
	for _, job := range c.jobs.InLine() {
		if e, was := c.last.Evictions[job.Number]; was && len(c.GuestQueues) > 0 && waitingTasks[job.Number] > e.Left {
			next.Evictions[job.Number] = e
			if e.raises(c.now) && c.carriedOut(e) { // what is free there, and of its quota, is spoken for
				limited["user "+job.Owner], limited["project "+job.Project] = true, true
				for _, host := range e.Hosts {
					busy[host] = true
				}
			}
		}
	}

	onHost, served, top := map[string]eviction{}, 0, sync.OnceValue(c.topTickets)
	for _, o := range c.owners {
		limits := slices.DeleteFunc(slices.Clone(o.limits), func(limit string) bool { return limit == "project " })
		// Guests would get their cards back from a job to which an operator has given too few tickets.
		if slices.ContainsFunc(limits, func(limit string) bool { return limited[limit] }) || !c.mayAlter(o.Job) && o.Tickets <= c.mostTickets(o.Number) {
			continue
		}
		places := slices.DeleteFunc(slices.Clone(o.places), func(p place) bool { return busy[p.host()] })
		e, gone := Eviction{Time: c.now, Left: o.tasks, Guests: map[string]time.Time{}}, []sge.Job(nil)
		for ; e.Left > o.excess && served < mostTasks && (len(limits) == 0 || e.Left == o.tasks); e.Left-- {
			p, more := c.cheapest(places, onHost)
			if p == nil {
				break
			}
			so := onHost[p.host()]
			onHost[p.host()] = eviction{append(so.gone, more...), append(so.earlier, p)}
			gone, served = append(gone, more...), served+1
			if len(so.gone)+len(more) > 0 && !slices.Contains(e.Hosts, p.host()) {
				e.Hosts = append(e.Hosts, p.host())
			}
		}
		for _, limit := range limits {
			limited[limit] = e.Left < o.tasks
		}
		if len(e.Hosts) > 0 {
			actions = append(actions, c.evict(o, e, gone, onHost, top(), next)...)
		}
	}
	return actions
}

// evict has the owner outrank the guests before it has any requeued.
func (c *cell) evict(o owner, e Eviction, gone []sge.Job, onHost map[string]eviction, top int, next *Pass) []Action {
	if before, was := next.Evictions[o.Number]; was {
		if e.Round = before.Round; c.carriedOut(before) {
			e.Round++
		}
	}
	raise := &raiseOwner{job: o.Number, tickets: o.Tickets}
	for _, host := range e.Hosts {
		for _, guest := range onHost[host].gone {
			raise.awaits = append(raise.awaits, guest.ID())
		}
	}
	if c.mayAlter(o.Job) {
		raise.tickets = top
		next.gives(o.Owner, raise.tickets)
	}
	actions := []Action{{
		Action: records.Action{Duty: "guests", Action: "raise", Host: e.Hosts[0], Job: o.Number, Reason: "guests give way to it, and must not get their cards back first"},
		change: raise,
	}}
	requeue := &requeueGuests{after: raise}
	for _, guest := range gone {
		e.Guests[guest.ID()], next.Evicted = guest.Started, append(next.Evicted, guest.Number)
		host := sge.HostOf(guest.Queue)
		reason := fmt.Sprintf("it was a guest in %s for %s and job %s of %s needs its cards", guest.ClusterQueue(), format.Span(c.now.Sub(guest.Started)), o.Number, o.Owner)
		actions = append(actions, Action{
			Action: records.Action{Duty: "guests", Action: "requeue", Host: host, Job: guest.Name(), Reason: reason},
			change: requeue,
		})
		requeue.guests = append(requeue.guests, leaver{guest, fmt.Sprintf("%s from %s at %s: %s", guest.Name(), host, c.now.Format(time.DateTime), reason)})
	}
	next.Evictions[o.Number], next.Evicted = e, slices.Compact(slices.Sorted(slices.Values(next.Evicted)))
	return actions
}

func (c *cell) topTickets() int { return min(2*c.mostTickets("")+100*ticketStep, math.MaxInt32) }

// mostTickets returns what any job but one may have from an operator, from fair share and from the site's policies.
func (c *cell) mostTickets(except string) int {
	most := 0
	for _, s := range c.standings() {
		most = max(most, s.Tickets)
	}
	for _, job := range slices.Concat(c.jobs.Waiting, c.jobs.Running) {
		if !c.mayAlter(job) && job.Number != except {
			most = max(most, job.Tickets)
		}
	}
	return most + int(c.weights.Pool)
}

// cheapest returns the place for one task, and the guests that must go from there. It returns nil if there is none.
func (c *cell) cheapest(places []place, onHost map[string]eviction) (best place, gone []sge.Job) {
	for _, p := range places {
		if so := onHost[p.host()]; p.fits(so.gone, so.earlier) {
			return p, nil
		}
	}
	least := math.Inf(1)
	for _, p := range places {
		if more, lost := c.leastLoss(p, onHost[p.host()], least); lost < least {
			best, gone, least = p, more, lost
		}
	}
	return best, gone
}

// leastLoss searches a host's guests for those whose going makes room and loses the fewest card-seconds, if that is less than bound.
func (c *cell) leastLoss(p place, so eviction, bound float64) (best []sge.Job, least float64) {
	type candidate struct {
		sge.Job
		loss float64
	}
	var candidates []candidate
	for _, guest := range c.guests[p.host()] {
		// The second that is added makes the fewest guests the cheapest among those that have just started.
		if loss := (max(c.now.Sub(guest.Started).Seconds(), 0) + 1) * p.holds(guest); loss > 0 && loss < bound && !slices.ContainsFunc(so.gone, guest.Is) {
			candidates = append(candidates, candidate{guest, loss})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.loss, a.loss) })
	jobs := make([]sge.Job, len(candidates))
	for i := range candidates {
		jobs[i] = candidates[i].Job
	}

	least, tries := bound, 0
	enough := func(chosen []sge.Job, from int) bool {
		tries++
		return p.fits(slices.Concat(so.gone, chosen, jobs[from:]), so.earlier)
	}
	// The chosen ones and all from next on are enough. The costliest are spared first, so the first answer is good already.
	var search func(chosen []sge.Job, next int, loss float64)
	search = func(chosen []sge.Job, next int, loss float64) {
		switch {
		case loss >= least, tries > mostTries:
		case next == len(jobs):
			best, least = slices.Clone(chosen), loss
		default:
			if enough(chosen, next+1) {
				search(chosen, next+1, loss)
			}
			search(append(chosen, jobs[next]), next+1, loss+candidates[next].loss)
		}
	}
	if len(jobs) > 0 && enough(nil, 0) {
		search(nil, 0, 0)
	}
	return best, least
}
