package plan

import (
	"fmt"
	"slices"
	"strconv"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// wantCapacities leaves alone a host whose sensor cannot say what it has.
func (p *Planner) wantCapacities(want Values, hosts []*Host) {
	known := map[string]bool{}
	for _, h := range hosts {
		known[h.Name] = len(h.Capacity()) > 0 || h.Status() == sensor.NoGPU
	}
	p.Log.restore(want, p.Site.Values, func(a Address) bool { return a.Kind == KindHost && known[a.Object] })
	for _, h := range hosts {
		due, _ := p.Capacities(h)
		for _, v := range due {
			at := HostAt(h.Name, v.Name)
			want[at] = v.Value
			if SameValue(p.Site.Values[at], v.Value) {
				want[at] = p.Site.Values[at]
			}
		}
	}
}

// Capacities returns what a host's complex_values should be, and says which of them are the site's own.
func (p *Planner) Capacities(h *Host) (due sge.Object, kept []string) {
	reported, omitted := p.Reported(h), p.Omitted(h)
	due = slices.DeleteFunc(h.Capacity(), func(v sge.Attribute) bool {
		return slices.Contains(omitted, v.Name) || p.BookedByQueues(h, v.Name)
	})
	for i, v := range due {
		if v.Name == p.Names.Consumable && p.CountIsMap() {
			due[i].Value = p.DueMap(h)
			continue
		}
		// An owner must be able to book a model that guests have booked.
		if _, isModel := loadvalue.ModelIn(v.Name); isModel && len(p.displacements(h)) > 0 {
			cards, _ := strconv.Atoi(v.Value)
			queues := slices.DeleteFunc(slices.Clone(h.Queues), func(q sge.Object) bool { return !positive(queueValues(q).Get(p.Names.Consumable)) })
			due[i].Value = strconv.Itoa(cards * max(len(queues), 1))
		}
		consumable := slices.ContainsFunc(reported, func(c loadvalue.Complex) bool { return c.Name == v.Name && c.Consumable })
		if limit := p.sitesLimit(HostAt(h.Name, v.Name)); consumable && Less(limit, v.Value) {
			due[i].Value = limit
			kept = append(kept, fmt.Sprintf("%s keeps your capacity %s=%s, though its cards come to %s (to lift it: %s, and run setup again)",
				h.Name, v.Name, limit, v.Value, CommandLine("qconf", "-dattr", "exechost", "complex_values", v.Name, h.Name)))
		}
	}
	// gpu_per_slot gets the same limit, or jobs could get round it by asking per slot.
	if count := countOf(due.Get(p.Names.Consumable)); Less(count, due.Get(loadvalue.PerSlotName)) {
		due = due.With(loadvalue.PerSlotName, count)
	}
	if Less("0", due.Get(loadvalue.ShareName)) && h.Load.Get(loadvalue.BookCards) != "" {
		for _, name := range sliceTerms {
			due = due.With(name, noLimit)
		}
	}
	return due, kept
}

// sitesLimit returns the site's own value, also while setup has put a lower one in its place for want of cards.
func (p *Planner) sitesLimit(at Address) string {
	now := p.Site.Values[at]
	switch e := p.Log.find(at); {
	case e == nil, !e.ours(p.Site.Values):
		return now
	case !Less(e.Before, now):
		return e.Before
	}
	return ""
}

// Less is false unless both are numbers.
func Less(a, b string) bool {
	x, okA := sge.ParseNumber(a)
	y, okB := sge.ParseNumber(b)
	return okA && okB && x < y
}

// SameValue takes 80G for 85899345920, and 9 for 9.0.
func SameValue(a, b string) bool {
	x, okA := sge.ParseNumber(a)
	y, okB := sge.ParseNumber(b)
	return a == b || okA && okB && x == y
}
