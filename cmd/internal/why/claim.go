package why

import (
	"slices"
	"time"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

// Claim is what a job would take of one host that could serve it alone.
type Claim struct {
	Host  *cluster.Host
	Cards int   // 0 for a slice
	Part  bool  // the slice is booked as a fraction of the count of cards
	Among []int // the indices of the cards that suit it
}

// Hosts returns them as they were last read.
func (c *Cell) Hosts() (hosts []*cluster.Host) {
	for _, h := range c.hosts {
		hosts = append(hosts, h.Host)
	}
	return hosts
}

// Claims returns a job's claim on each host that shares cards, whatever holds those now.
func (c *Cell) Claims(job sge.Job) []Claim {
	a := c.newAsk(job)
	key := a.key()
	if _, known := c.claims[key]; !known {
		c.claims[key] = c.claimsOf(a)
	}
	return c.claims[key]
}

// alone returns what a job would need of a host, and whether that could serve it with no other.
func (c *Cell) alone(a ask, h *host) (request.Request, bool) {
	placement := c.placements(a)[0]
	if a.spreads() {
		placement = request.Job{Resources: a.Resources, Slots: a.Slots}
	}
	w, err := c.request(placement, h, h.idle)
	return w, err == nil && !w.Empty() && c.serves(a, h, h.idle) && (!a.spreads() || c.slotsOn(a, h, h.idle) >= a.Slots)
}

func (c *Cell) claimsOf(a ask) (claims []Claim) {
	for _, h := range c.hosts {
		if !h.Shares() {
			continue
		}
		w, served := c.alone(a, h)
		if !served || len(w.Instances) > 0 {
			continue
		}
		claim := Claim{Host: h.Host, Cards: w.Cards, Part: w.Part > 0}
		for _, card := range h.idle.Select(func(card *sensor.Card) bool { return ofUse(w, *card) }) {
			claim.Among = append(claim.Among, card.Index)
		}
		claims = append(claims, claim)
	}
	return claims
}

// Prospects is what the scheduler knows of a waiting job besides its requests.
type Prospects struct {
	Reserves      bool // it has -R y
	InReservation bool
	// Hosts names those where only cards stand in its way, as far as can be told.
	Hosts []string
	// Queues has, by host, those that admit the job, whatever their state. It is nil if the job could not start anywhere now.
	Queues map[string][]sge.Queue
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
	p.Queues = map[string][]sge.Queue{}
	for _, h := range claimed {
		p.Queues[h.Name] = queues[h]
		// A queue that is full empties as the shares end.
		if slices.ContainsFunc(queues[h], func(q sge.Queue) bool {
			q.Used = 0
			return q.Trouble() == "" && c.reservedFrom(a, h, h.idle, q) == ""
		}) {
			p.Hosts = append(p.Hosts, h.Name)
		}
	}
	p.Reserves, p.InReservation = sge.Reserves(details), job.Reservation != ""
	return p, err
}
