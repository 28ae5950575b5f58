package plan

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// Policy is what the sensors are to be told.
func (p *Planner) Policy() sge.Policy {
	policy := sge.Policy{Assign: p.Log.assignsAnywhere(), Strongest: p.Log.Rank == "power", Forced: p.forced()}
	for _, h := range p.Site.Hosts {
		own := p.hostPolicy(h, policy.Forced)
		if h.HasCards() || p.hasCapacity(h) || p.Site.Hooked(h) || len(own.Forces)+len(own.Own) > 0 {
			policy.Hosts = append(policy.Hosts, own)
		}
	}
	return policy
}

func (p *Planner) hostPolicy(h *Host, forced []string) sge.HostPolicy {
	return sge.HostPolicy{
		Name: h.Name, Waits: p.waits(h), Assigns: p.Site.Hooked(h) || p.assigns(h), Own: p.ownValues(h), Displaces: p.displacements(h), Closed: p.closedQueues(h),
		Forces: slices.DeleteFunc(slices.Clone(forced), func(name string) bool { return !p.forces(h, name) }),
	}
}

// Omitted names the load values that a host is to leave to the site.
func (p *Planner) Omitted(h *Host) []string {
	policy := sge.Policy{Forced: p.forced()}
	return policy.Omitted(p.hostPolicy(h, policy.Forced))
}

// forced returns those of our names that the site has made FORCED.
func (p *Planner) forced() (names []string) {
	for _, row := range p.Site.Complexes.Rows {
		if !strings.Contains(row.Value, " FORCED ") {
			continue
		}
		if c, ours := loadvalue.Lookup(row.Name, p.Names.Consumable); ours && c.MayOmit() {
			names = append(names, row.Name)
		}
	}
	slices.Sort(names)
	return names
}

// forces reports whether a host takes only jobs that ask for a FORCED complex already.
func (p *Planner) forces(h *Host, name string) bool {
	at := HostAt(h.Name, name)
	switch fixed := p.Site.Values[at]; {
	case p.sitesValue(at) != "":
		return true
	case p.BookedByQueues(h, name):
		return false
	case fixed != "":
		return fixed != "0" // which is there only for a ranking
	}
	return h.Load.Get(name) != "" && (h.Status() == "" || h.HasCards())
}

// ownValues returns the site's descriptions of a host's cards that jobs may ask for, and that the sensor's would not serve.
// Those on queues also choose among the queues.
func (p *Planner) ownValues(h *Host) (own sge.Object) {
	for _, name := range loadvalue.Descriptions {
		if value := p.sitesValue(HostAt(h.Name, name)); value != "" && !p.covers(h, name, value) {
			own = append(own, sge.Attribute{Name: name, Value: value})
		}
	}
	for _, queue := range h.Queues {
		for _, v := range queueValues(queue) {
			if slices.Contains(loadvalue.Descriptions, v.Name) && !slices.Contains(own, v) {
				own = append(own, v)
			}
		}
	}
	return own
}

// covers reports whether the host's own figure meets each request that the site's value does.
func (p *Planner) covers(h *Host, name, value string) bool {
	ours, at := h.Capacity().Get(name), HostAt(h.Name, name)
	switch {
	case SameValue(value, "0"):
		return true
	case len(h.Capacity()) == 0: // it cannot say now, so the last decision stands
		return p.Site.Values[at] != value
	case name == loadvalue.CUDAName: // whose capacity is no figure
		return SameValue(value, ours)
	}
	return strings.EqualFold(value, ours) || SameValue(value, ours) || Less(value, ours)
}

// hasCapacity reports whether GPU jobs have been running on a host.
func (p *Planner) hasCapacity(h *Host) bool {
	values := slices.Clone(h.Fixed)
	for _, queue := range h.Queues {
		values = append(values, queueValues(queue)...)
	}
	return slices.ContainsFunc(values, func(v sge.Attribute) bool { return request.IsWay(v.Name, p.Names) && positive(v.Value) })
}

// waits reports whether a host is new to GPU jobs, and must get its hook before the first.
func (p *Planner) waits(h *Host) bool {
	if !p.Log.Assigns(h) || p.Site.Hooked(h) || len(p.Obstacles(h)) > 0 {
		return false
	}
	// Once the cell assigns, a capacity may be one that a new host has got from its queues.
	if told := p.Site.Told(); told.Assign {
		return told.For(h.Name).Waits
	}
	return !p.hasCapacity(h)
}

// Withholds reports whether a host has a free card or instance and offers none, as it does until it has read that it need not wait.
func (p *Planner) Withholds(h *Host) bool {
	// With no values for each card, its instances are taken to be free.
	perCard := slices.ContainsFunc(h.Load, func(v sge.Attribute) bool { return strings.HasSuffix(v.Name, ".mig") })
	free := positive(h.Load.Get("gpu_free")) || !perCard && slices.ContainsFunc(loadvalue.ParseCards(h.Load.Get(loadvalue.CardsName)), func(c sensor.Card) bool { return len(c.Instances) > 0 })
	for _, v := range h.Load {
		if _, isModel := loadvalue.ModelIn(v.Name); (isModel || request.IsWay(v.Name, p.Names)) && positive(v.Value) {
			return false
		}
		free = free || strings.HasSuffix(v.Name, ".mig") && slices.ContainsFunc(loadvalue.ParseInstances(v.Value), func(in loadvalue.Profile) bool { return in.Free > 0 })
	}
	return free
}

// Deferrals says where setup gives way to the site's configuration, and how to end that.
func (p *Planner) Deferrals(hosts []*Host) []string {
	var notes byHost
	forced := p.forced()
	for _, h := range Having(hosts, (*Host).HasCards) {
		_, kept := p.Capacities(h)
		for _, note := range kept {
			notes.add(nil, note)
		}
		own := p.hostPolicy(h, forced)
		for _, v := range own.Own {
			notes.add(h, fmt.Sprintf("your %s=%s stands in place of what the cards report, so that jobs which ask for it still run. "+
				"To end that, take it out of complex_values, and run setup again", v.Name, v.Value))
		}
		for _, v := range h.Capacity() {
			switch {
			case p.BookedByQueues(h, v.Name):
				notes.add(h, v.Name+" is booked on your queues, and setup leaves it there")
			case slices.Contains(forced, v.Name) && !slices.Contains(own.Forces, v.Name) && own.Own.Get(v.Name) == "":
				notes.add(h, fmt.Sprintf("%s is FORCED, so the host is given none, or it would take no other job. "+
					"If that is what you want, add %[1]s=%s to its complex_values, and run setup again", v.Name, v.Value))
			}
		}
	}
	return notes.lines()
}
