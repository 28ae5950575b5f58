package why

import (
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
