package plan

import (
	"maps"
	"slices"

	"gpusensor/cmd/internal/sge"
)

// Switch is a flag that later runs remember.
type Switch int

// Its values.
const (
	AsBefore Switch = iota
	On
	Off
)

// Choices are what setup remembers of its flags.
type Choices struct {
	// Assign is nil in an undo log of version 0.1.
	Assign *bool `json:"assign,omitempty"`
	// Unassigned names the hosts that have been left out of it.
	Unassigned []string `json:"unassigned,omitempty"`
	Rank       string   `json:"rank,omitempty"`
	JSV        bool     `json:"jsv,omitempty"`
}

// Choose returns the earlier choices with the flags of this run, which is for these hosts.
func (p *Planner) Choose(hosts []*Host) Choices {
	c, s := p.Log.Choices, p.Site
	// Where assignment has been given to some hosts only, it covers new ones but does not spread to the rest.
	unhooked := hostNames(Having(s.Hosts, func(h *Host) bool { return h.HasCards() && !s.Hooked(h) }))
	if c.Assign == nil {
		c.Assign, c.Unassigned = new(slices.ContainsFunc(s.Hosts, s.Hooked)), unhooked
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

func (c Choices) assignsAnywhere() bool { return c.Assign != nil && *c.Assign }

// Assigns reports whether assignment has been chosen for a host.
func (c Choices) Assigns(h *Host) bool {
	return c.assignsAnywhere() && !slices.ContainsFunc(c.Unassigned, func(name string) bool { return sge.SameHost(name, h.Name) })
}

// ranking plans a ranking that is asked for. One that is only remembered leaves what the site has changed since.
func (p *Planner) ranking(want Values) {
	ranked := maps.Clone(want)
	if p.Rank == "" && (p.Log.Rank == "" || !p.Log.owns(p.Site.Formula(), p.Site.Values)) {
		return
	}
	p.wantRank(ranked)
	for a, value := range ranked {
		if p.Rank != "" || p.Site.Values[a] == "" || p.Log.owns(a, p.Site.Values) {
			want[a] = value
		}
	}
}
