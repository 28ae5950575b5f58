package setup

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
)

// Ranks lists the values of Options.Rank.
var Ranks = []string{"power", "pack", "spread"}

const (
	// packUrgency is for each card asked for. It outweighs slots, which have 1000.
	packUrgency      = "10000"
	packReservations = "32"
)

var formulaTerm = regexp.MustCompile(`[A-Za-z][A-Za-z0-9_.]*`)

func schedulerAt(key string) address { return address{kindScheduler, "", key} }

// formula returns where the scheduler has the one that sorts hosts. Univa has renamed it, from release 8.6 on.
func (s *site) formula() address {
	if univa := schedulerAt("host_sort_formula"); s.values[univa] != "" {
		return univa
	}
	return schedulerAt("load_formula")
}

// wantRank replaces any earlier ranking. The lowest result wins, and gpu_host outweighs the
// other terms, so that CPU jobs go to CPU hosts first.
func (p *planner) wantRank(want values) {
	count := cmp.Or(p.names.Consumable, "gpu_free")
	countAt := address{kindComplex, "", count}
	p.record.restore(want, p.site.values, func(a address) bool { return a.Kind == kindScheduler })
	for _, e := range p.record.Entries {
		if e.address == countAt && e.ours(p.site.values) {
			want[countAt] = cmp.Or(e.Before, e.Set[0]) // without the urgency of an earlier pack
		}
	}

	want[p.site.formula()] = "gpu_host*5000" + map[string]string{
		"power": "-gpu_score", "pack": "+" + count + "*100", "spread": "-" + count + "*100",
	}[p.record.Rank] + "+np_load_avg"
	if method := schedulerAt("queue_sort_method"); p.site.values[method] != "" {
		want[method] = "load"
	}
	// The site's own figures stand, unless they switch the feature off.
	switchOn := func(key, value string) {
		if at := schedulerAt(key); sameValue(cmp.Or(want[at], p.site.values[at]), "0") {
			want[at] = value
		}
	}
	// Univa has weights in place of queue_sort_method.
	switchOn("weight_host_sort", "1.000000")
	switchOn("weight_queue_host_sort", "1.000000")
	if p.record.Rank != "pack" {
		return
	}
	switchOn("max_reservation", packReservations)
	switchOn("weight_urgency", "0.100000")
	columns := strings.Fields(cmp.Or(want[countAt], p.site.values[countAt]))
	if p.names.Consumable != "" && sameValue(columns[gridengine.ColumnUrgency], "0") {
		columns[gridengine.ColumnUrgency] = packUrgency
		want[countAt] = strings.Join(columns, " ")
	}
}

// terms returns our load values among the names in a formula.
func (p *planner) terms(formula string) (terms []format.Complex) {
	for _, name := range formulaTerm.FindAllString(formula, -1) {
		if c, ours := format.Lookup(name, p.names.Consumable); ours {
			terms = append(terms, c)
		}
	}
	return terms
}

// wantZeros gives hosts without the sensor a value for each term. Lacking one, a host ranks last whatever its load.
func (p *planner) wantZeros(want values) {
	formula := p.site.formula()
	for _, term := range p.terms(cmp.Or(want[formula], p.site.values[formula])) {
		for _, h := range p.site.hosts {
			// A zero would take away the GPUs of a host that has them by other means, or has yet to report them.
			inQueue := slices.ContainsFunc(h.queues, func(q gridengine.Object) bool {
				return gridengine.ParseList(q.Get("complex_values"), ",").Get(term.Name) != ""
			})
			if term.Always && h.status() == "" && h.lacks(term.Name) && !inQueue && !p.site.runsSensor(h) {
				want[address{kindHost, h.name, term.Name}] = "0"
			}
		}
	}
}
