package plan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
)

// Ranks lists the values of Options.Rank.
var Ranks = []string{"power", "pack", "spread"}

const (
	// packUrgency is for each card asked for. It outweighs slots, which have 1000.
	packUrgency      = "10000"
	packReservations = "32"
)

var formulaTerm = regexp.MustCompile(`[A-Za-z][A-Za-z0-9_.]*`)

// Formula returns where the scheduler has the one that sorts hosts. Univa has renamed it, from release 8.6 on.
func (s *Site) Formula() Address {
	if univa := schedulerAt("host_sort_formula"); s.Values[univa] != "" {
		return univa
	}
	return schedulerAt("load_formula")
}

// wantRank replaces any earlier ranking. The lowest result wins, and gpu_host outweighs the
// other terms, so that CPU jobs go to CPU hosts first.
func (p *Planner) wantRank(want Values) {
	count := cmp.Or(p.Names.Consumable, "gpu_free")
	countAt := ComplexAt(count)
	// Each host needs the term, and one that counts what is booked there.
	if slices.Contains(p.forced(), count) || slices.ContainsFunc(p.Site.Hosts, func(h *Host) bool { return p.BookedByQueues(h, count) }) {
		count = "gpu_free"
	}
	p.Log.restore(want, p.Site.Values, func(a Address) bool { return a.Kind == KindScheduler && a != ticketWeight })
	for _, e := range p.Log.Entries {
		if e.Address == countAt && e.ours(p.Site.Values) {
			want[countAt] = cmp.Or(e.Before, e.Set[0]) // without the urgency of an earlier pack
		}
	}

	want[p.Site.Formula()] = "gpu_host*5000" + map[string]string{
		"power": "-gpu_score", "pack": "+" + count + "*100", "spread": "-" + count + "*100",
	}[p.Log.Rank] + "+np_load_avg"
	if method := schedulerAt("queue_sort_method"); p.Site.Values[method] != "" {
		want[method] = "load"
	}
	// The site's own figures stand, unless they switch the feature off.
	switchOn := func(key, value string) {
		if at := schedulerAt(key); SameValue(cmp.Or(want[at], p.Site.Values[at]), "0") {
			want[at] = value
		}
	}
	// Univa has weights in place of queue_sort_method.
	switchOn("weight_host_sort", "1.000000")
	switchOn("weight_queue_host_sort", "1.000000")
	if p.Log.Rank != "pack" {
		return
	}
	switchOn("max_reservation", packReservations)
	switchOn("weight_urgency", "0.100000")
	columns := strings.Fields(cmp.Or(want[countAt], p.Site.Values[countAt]))
	if p.Names.Consumable != "" && SameValue(columns[sge.ColumnUrgency], "0") {
		columns[sge.ColumnUrgency] = packUrgency
		want[countAt] = strings.Join(columns, " ")
	}
}

// Terms returns our load values among the names in a formula.
func (p *Planner) Terms(formula string) (terms []loadvalue.Complex) {
	for _, name := range formulaTerm.FindAllString(formula, -1) {
		if c, ours := loadvalue.Lookup(name, p.Names.Consumable); ours {
			terms = append(terms, c)
		}
	}
	return terms
}

// wantZeros gives hosts without the sensor a value for each term. Lacking one, a host ranks last whatever its load.
func (p *Planner) wantZeros(want Values) {
	formula, forced := p.Site.Formula(), p.forced()
	p.Log.restore(want, p.Site.Values, func(a Address) bool {
		_, planned := want[a]
		return a.Kind == KindHost && !planned && slices.Contains(forced, a.Key) && p.Site.Values[a] == "0"
	})
	for _, term := range p.Terms(cmp.Or(want[formula], p.Site.Values[formula])) {
		for _, h := range p.Site.Hosts {
			// A zero would take away the GPUs of a host that has them by other means, or has yet to report them.
			inQueue := slices.ContainsFunc(h.Queues, func(q sge.Object) bool { return queueValues(q).Get(term.Name) != "" })
			if term.Always && !slices.Contains(forced, term.Name) && h.Status() == "" && h.Lacks(term.Name) && !inQueue && !p.Site.RunsSensor(h) {
				want[HostAt(h.Name, term.Name)] = "0"
			}
		}
	}
}
