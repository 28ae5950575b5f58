package why

import (
	"fmt"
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
	key := fmt.Sprint(a.Resources, a.Slots, a.MostSlots, a.perHost)
	if _, known := c.claims[key]; !known {
		c.claims[key] = c.claimsOf(a)
	}
	return c.claims[key]
}

func (c *Cell) claimsOf(a ask) (claims []Claim) {
	placement := c.placements(a)[0]
	if a.spreads() {
		placement = request.Job{Resources: a.Resources, Slots: a.Slots}
	}
	for _, h := range c.hosts {
		if !h.Shares() {
			continue
		}
		w, err := c.request(placement, h, h.idle)
		if err != nil || w.Cards == 0 && !w.IsSlice() || !c.serves(a, h, h.idle) || a.spreads() && c.slotsOn(a, h, h.idle) < a.Slots {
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
	Reserves bool // it has -R y
	// Hosts names those where only cards stand in its way, as far as can be told.
	Hosts []string
}

// Prospects asks about a job that has these claims.
func (c *Cell) Prospects(job sge.Job, claims []Claim, now time.Time) (p Prospects, err error) {
	details, err := c.scheduler.Run("qstat", "-j", job.Number, "-xml")
	if sge.Unreachable(err) {
		return p, err
	}
	if _, err := sge.ParseHardRequests(details); err != nil || sge.ParseStart(details).After(now) {
		return p, nil // it has gone, or must wait anyway
	}
	job = job.With(details)
	a := c.newAsk(job)
	claimed := slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool {
		return !slices.ContainsFunc(claims, func(claim Claim) bool { return claim.Host == h.Host })
	})
	blamed := c.blame(job, details)
	if len(c.quotas(job, a, claimed, blamed)) > 0 {
		return p, nil
	}
	queues, err := c.queuesFor(job, a, claimed)
	if err == nil {
		_, err = c.removeBarred(job, a, queues, blamed.all)
	}
	for _, h := range claimed {
		// A queue that is full empties as the shares end.
		if slices.ContainsFunc(queues[h], func(q sge.Queue) bool {
			q.Used = 0
			return q.Trouble() == "" && c.reservedFrom(a, h, h.idle, q) == ""
		}) {
			p.Hosts = append(p.Hosts, h.Name)
		}
	}
	p.Reserves = sge.Reserves(details)
	return p, err
}
