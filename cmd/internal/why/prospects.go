package why

import (
	"math"
	"slices"
	"time"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/sge"
)

// Prospects is what the scheduler knows of a waiting job besides its requests.
type Prospects struct {
	Reserves      bool // it has -R y
	InReservation bool
	MostTasks     int // that may run at once; 0 if there is no limit
	// Queues has, by host, those that admit the job, whatever their state. It is nil if the job could not start anywhere now.
	Queues map[string][]sge.Queue
	// Open has those of them in which only cards stand in its way, as far as can be told.
	Open map[string][]sge.Queue
}

// Prospects asks about a job on some hosts.
func (c *Cell) Prospects(job sge.Job, hosts []*cluster.Host, now time.Time) (p Prospects, err error) {
	details, err := c.scheduler.Run("qstat", "-j", job.Number, "-xml")
	if sge.Unreachable(err) {
		return p, err
	}
	if _, err := sge.ParseHardRequests(details); err != nil || sge.ParseStart(details).After(now) {
		return p, nil // it has gone, or must wait anyway
	}
	job = job.With(details)
	a := c.newAsk(job)
	claimed := slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool { return !slices.Contains(hosts, h.Host) })
	blamed := c.blame(job, details)
	if len(c.quotas(job, a, claimed, blamed)) > 0 {
		return p, nil
	}
	queues, err := c.queuesFor(job, a, claimed)
	if err == nil {
		_, err = c.removeBarred(job, a, queues, blamed.all)
	}
	p = Prospects{sge.Reserves(details), job.Reservation != "", sge.MostTasks(details), map[string][]sge.Queue{}, map[string][]sge.Queue{}}
	for _, h := range claimed {
		p.Queues[h.Name] = queues[h]
		p.Open[h.Name] = slices.DeleteFunc(slices.Clone(queues[h]), func(q sge.Queue) bool {
			q.Used = 0 // a queue that is full empties as the shares end
			return q.Trouble() != "" || c.reservedFrom(a, h, h.idle, q) != "" || c.overQuota(job, h.Name, q.Name, blamed.all)
		})
	}
	return p, err
}

// overQuota covers the limits on slots and on any consumable in one queue instance, of which the scheduler says nothing while the cards are taken.
func (c *Cell) overQuota(job sge.Job, host, queue string, blamed []string) bool {
	wants := append(c.withDefaults(job.Resources), sge.Resource{Name: slotsName})
	return job.Reservation == "" && slices.ContainsFunc(c.SiteQuotas(), func(set sge.QuotaSet) bool {
		name, rule := c.ruleFor(set, job, host, queue, blamed)
		slots := max(job.Slots, 1)
		if rule.Filters.Get("hosts")+rule.Filters.Get("queues") != "" {
			slots = c.placements(c.newAsk(job))[0].Slots
		}
		return slices.ContainsFunc(wants, func(r sge.Resource) bool {
			amount := r.Amount(slots, false)
			if r.Name == slotsName {
				amount = float64(slots)
			} else if r.Consumable == 0 {
				return false
			}
			most, fixed := sge.ParseNumber(rule.Limits.Get(r.Name))
			// A rule for all who use a host is used up by the very jobs that hold its cards.
			if fixed && rule.Filters.Get("users")+rule.Filters.Get("projects")+rule.Filters.Get("queues") != "" {
				amount += c.usedOf(name, r.Name, job.Owner, host, queue)
			}
			return fixed && amount > most
		})
	})
}

// usedOf returns how much of a rule's limit is in use.
func (c *Cell) usedOf(rule, limited, owner, host, queue string) (most float64) {
	out, _ := c.once("qquota", "-u", owner, "-xml")
	for _, q := range sge.ParseQuotas(out) {
		for _, limit := range q.Limits {
			if q.Name == rule && limit.Name == limited && q.MayCover(host) && q.MayCoverQueue(queue) {
				used, _ := sge.ParseNumber(limit.Used)
				most = max(most, used)
			}
		}
	}
	return most
}

// Takes reports whether a queue has the slots for some jobs, and enough of its own consumables for each.
func (c *Cell) Takes(q sge.Queue, jobs []sge.Job) bool {
	for _, job := range jobs {
		if q.Used += job.Slots - 1; q.Trouble() != "" || c.shortInQueue(c.newAsk(job), q) != nil {
			return false
		}
		q.Used++
	}
	return true
}

// parallelLeft returns the slots that a parallel environment has free. One that is named by a pattern has no limit.
func (c *Cell) parallelLeft(name string) float64 {
	if _, known := c.parallel[name]; !known {
		out, _ := c.once("qconf", "-sp", name)
		left, limited := sge.ParseNumber(sge.ParseObject(out).Get(slotsName))
		if !limited {
			left = math.Inf(1)
		}
		c.parallel[name] = left - slotsIn(name, c.listing.Running)
	}
	return c.parallel[name]
}

func slotsIn(parallel string, jobs []sge.Job) (slots float64) {
	for _, job := range jobs {
		if job.PE == parallel {
			slots += float64(job.Slots)
		}
	}
	return slots
}
