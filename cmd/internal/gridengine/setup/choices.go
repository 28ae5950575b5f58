package setup

import (
	"maps"
	"slices"

	"gpusensor/cmd/internal/gridengine"
)

// Switch is a flag that later runs remember.
type Switch int

// Its values.
const (
	AsBefore Switch = iota
	On
	Off
)

// choices are what setup remembers of its flags.
type choices struct {
	// Assign is nil in a record of version 0.1.
	Assign *bool `json:"assign,omitempty"`
	// Unassigned names the hosts that have been left out of it.
	Unassigned []string `json:"unassigned,omitempty"`
	Rank       string   `json:"rank,omitempty"`
	JSV        bool     `json:"jsv,omitempty"`
}

// choose returns the earlier choices with the flags of this run, which is for these hosts.
func (p *planner) choose(hosts []*host) choices {
	c, s := p.record.choices, p.site
	// Where assignment has been given to some hosts only, it covers new ones but does not spread to the rest.
	unhooked := hostNames(having(s.hosts, func(h *host) bool { return h.hasCards() && !s.hooked(h) }))
	if c.Assign == nil {
		c.Assign, c.Unassigned = new(slices.ContainsFunc(s.hosts, s.hooked)), unhooked
	}
	chosen := func(name string) bool { return slices.Contains(hostNames(hosts), name) }
	switch {
	case p.Assign == On && !*c.Assign:
		c.Assign, c.Unassigned = new(true), slices.DeleteFunc(unhooked, chosen)
	case p.Assign == On:
		c.Unassigned = slices.DeleteFunc(slices.Clone(c.Unassigned), chosen)
	case p.Assign == Off && len(p.Hosts) > 0:
		c.Unassigned = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Unassigned, hostNames(hosts)))))
	case p.Assign == Off:
		c.Assign = new(false)
	}
	if !*c.Assign {
		c.Unassigned = nil
	}
	if p.Rank != "" {
		c.Rank = p.Rank
	}
	if p.JSV != AsBefore {
		c.JSV = p.JSV == On
	}
	return c
}

func (c choices) assigns(h *host) bool {
	return c.Assign != nil && *c.Assign && !slices.ContainsFunc(c.Unassigned, func(name string) bool { return gridengine.SameHost(name, h.name) })
}

// ranking plans a ranking that is asked for. One that is only remembered leaves what the site has changed since.
func (p *planner) ranking(want values) {
	ranked := maps.Clone(want)
	if p.Rank == "" && (p.record.Rank == "" || !p.record.owns(p.site.formula(), p.site.values)) {
		return
	}
	p.wantRank(ranked)
	for a, value := range ranked {
		if p.Rank != "" || p.site.values[a] == "" || p.record.owns(a, p.site.values) {
			want[a] = value
		}
	}
}
