package setup

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
	"gpusensor/sensor"
)

// wantCapacities leaves alone a host whose sensor cannot say what it has.
func (p *planner) wantCapacities(want values, hosts []*host) {
	known := map[string]bool{}
	for _, h := range hosts {
		known[h.name] = len(h.capacity()) > 0 || h.status() == sensor.NoGPU
	}
	p.record.restore(want, p.site.values, func(a address) bool { return a.Kind == kindHost && known[a.Object] })
	for _, h := range hosts {
		due, _ := p.capacities(h)
		for _, v := range due {
			at := address{kindHost, h.name, v.Name}
			want[at] = v.Value
			if sameValue(p.site.values[at], v.Value) {
				want[at] = p.site.values[at]
			}
		}
	}
}

// capacities returns what a host's complex_values should be, and says which of them are the site's own.
func (p *planner) capacities(h *host) (due gridengine.Object, kept []string) {
	due, reported := h.capacity(), p.reported(h)
	for i, v := range due {
		if v.Name == p.names.Consumable && p.countIsMap() {
			due[i].Value = p.dueMap(h)
			continue
		}
		consumable := slices.ContainsFunc(reported, func(c format.Complex) bool { return c.Name == v.Name && c.Consumable })
		if limit := p.sitesLimit(address{kindHost, h.name, v.Name}); consumable && less(limit, v.Value) {
			due[i].Value = limit
			kept = append(kept, fmt.Sprintf("%s keeps your capacity %s=%s, though its cards come to %s (to lift it: %s, and run setup again)",
				h.name, v.Name, limit, v.Value, commandLine("qconf", "-dattr", "exechost", "complex_values", v.Name, h.name)))
		}
	}
	// gpu_per_slot gets the same limit, or jobs could get round it by asking per slot.
	if count, _, _ := strings.Cut(due.Get(p.names.Consumable), "("); less(count, due.Get(format.PerSlotName)) {
		due = due.With(format.PerSlotName, count)
	}
	return due, kept
}

// sitesLimit returns the site's own value, also while setup has put a lower one in its place for a card that has failed.
func (p *planner) sitesLimit(at address) string {
	now := p.site.values[at]
	switch e := p.record.find(at); {
	case e == nil, !e.ours(p.site.values):
		return now
	case less(now, e.Before):
		return e.Before
	}
	return ""
}

func less(a, b string) bool {
	x, okA := gridengine.ParseNumber(a)
	y, okB := gridengine.ParseNumber(b)
	return okA && okB && x < y
}

// sameValue takes 80G for 85899345920, and 9 for 9.0.
func sameValue(a, b string) bool {
	x, okA := gridengine.ParseNumber(a)
	y, okB := gridengine.ParseNumber(b)
	return a == b || okA && okB && x == y
}
