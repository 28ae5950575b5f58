package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Restored plans the undo, and names the values that stay because the site has changed them since.
func (p *Planner) Restored() (want Values, kept []Address) {
	want, all := Values{}, func(Address) bool { return true }
	p.Log.restore(want, p.Site.Values, all)
	p.unhook(want, all)
	for a := range p.Site.Values {
		if a == JSVAddress || a.Kind == KindQuota {
			want[a] = ""
		}
	}
	if !p.Site.Cron.Writable {
		delete(want, p.Site.Cron.Address)
	}
	for _, e := range p.Log.Entries {
		_, planned := want[e.Address]
		switch now := p.Site.Values[e.Address]; {
		case planned, now == e.Before, now == "", e.Kind == KindCron && !p.Site.Cron.Writable:
		case e.Kind == KindFile, e.Kind == KindCron, e.Kind == KindComplex && e.Before == "":
			want[e.Address] = "" // setup added it, however it has been tuned since
		default:
			kept = append(kept, e.Address)
		}
	}
	// A host's value goes with its complex, whoever has set it.
	for _, a := range slices.Concat(p.Site.Values.Addresses(), want.Addresses()) {
		if at := ComplexAt(a.Key); a.Kind == KindHost && (want.Removes(at) || p.Site.Values[at] == "") {
			want[a] = ""
		}
	}
	return want, slices.DeleteFunc(kept, want.Removes)
}

// CheckUnused stops an undo that would leave a queue in alarm, or that Grid Engine would refuse half-way.
func (s *Site) CheckUnused(want Values) error {
	var uses []string
	check := func(where, text string) {
		for _, name := range formulaTerm.FindAllString(text, -1) {
			if want.Removes(ComplexAt(name)) && s.Values[ComplexAt(name)] != "" {
				uses = append(uses, name+" in "+where)
			}
		}
	}
	formula := s.Formula()
	check(formula.Key, cmp.Or(want[formula], s.Values[formula]))
	for _, h := range s.Hosts {
		for _, queue := range h.Queues {
			for _, key := range append(ThresholdKeys, "complex_values") {
				check(fmt.Sprintf("the %s of queue %s", key, queue.Get("qname")), queue.Get(key))
			}
		}
	}
	for _, set := range s.quotas {
		for _, r := range set.Rules {
			check("a quota (qconf -mrqs "+set.Name+")", r.Limits.List())
		}
	}
	slices.Sort(uses)
	if len(uses) > 0 {
		return fmt.Errorf("the cell still uses %s.\nRemove that first. Nothing was changed", strings.Join(slices.Compact(uses), ", "))
	}
	return nil
}
