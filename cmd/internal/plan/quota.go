package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// quotaSets are several since only one rule of a set counts for a host, and a rule has one limit for each name.
var quotaSets = []struct {
	name   string
	limits func(ways) []limit
}{
	{sge.QuotaPrefix + "free", ways.free},
	{sge.QuotaPrefix + "sum", ways.total},
	{sge.QuotaPrefix + "burst", ways.burst},
	{sge.QuotaPrefix + "capacity", ways.site},
}

// hostsInRule keeps a line within what qconf reads.
const hostsInRule = 100

// quotaRule matches a rule as setup writes it.
var quotaRule = regexp.MustCompile(`^limit hosts \{([^}]*)\} to (.*)`)

// rules has each host's limits in one set.
type rules map[string]string

// String returns the value at the set's address. Like hosts share a line.
func (r rules) String() string {
	alike := map[string][]string{}
	for _, host := range slices.Sorted(maps.Keys(r)) {
		alike[r[host]] = append(alike[r[host]], host)
	}
	var lines []string
	for limits, hosts := range alike {
		for some := range slices.Chunk(hosts, hostsInRule) {
			lines = append(lines, fmt.Sprintf("limit hosts {%s} to %s\n", strings.Join(some, ","), limits))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// parseRules also returns the lines that setup would not have written.
func parseRules(set []sge.Rule) (r rules, others string) {
	r = rules{}
	for _, line := range set {
		match := quotaRule.FindStringSubmatch(line.String())
		if match == nil {
			others += line.String()
			continue
		}
		for host := range strings.SplitSeq(match[1], ",") {
			r[host] = match[2]
		}
	}
	return r, others
}

// rulesIn reads the value at a set's address.
func rulesIn(value string) []sge.Rule { return sge.ParseQuotaSets("name set\n" + value)[0].Rules }

func (s *Site) readQuotas(cell *sge.Cell) error {
	names, err := cell.List("-srqsl")
	if err != nil || len(names) == 0 {
		return err
	}
	out, err := cell.Run("qconf", "-srqs")
	for _, set := range sge.ParseQuotaSets(out) {
		r, others := parseRules(set.Rules)
		switch at := quotaAt(set.Name); {
		case !sge.IsOwnQuota(set.Name):
			s.quotas = append(s.quotas, set)
		case !set.Enabled:
			s.Values[at] = "enabled FALSE\n" + set.Lines()
		case closesWays(set.Name):
			s.Values[at] = set.Lines()
		default:
			s.Values[at] = others + r.String()
		}
	}
	return err
}

// servesParts reports whether the scheduler sends fractions to a host that shares no card, since others do.
func (s *Site) servesParts() func(*Host) bool {
	shares := func(h *Host) bool {
		return slices.ContainsFunc(h.cards(), func(c sensor.Card) bool { return c.Shareable })
	}
	some := slices.ContainsFunc(s.Hosts, shares)
	return func(h *Host) bool { return some && !shares(h) && len(h.WholeCards()) > 0 }
}

// WantQuotas ties together the ways of booking each host's cards. A host that cannot say what it has keeps its rules.
func (p *Planner) WantQuotas(want Values, hosts []*Host) {
	known, servesParts := map[string]ways{}, p.Site.servesParts()
	for _, h := range hosts {
		// An earlier sensor has no terms.
		if len(h.Capacity()) > 0 && h.Load.Get(loadvalue.BookCards) != "" {
			w := p.waysOf(h, want)
			w.parts = w.assigns && servesParts(h)
			known[h.Name] = w
		} else if len(h.Capacity()) > 0 || h.Status() == sensor.NoGPU {
			known[h.Name] = ways{}
		}
	}
	for a := range p.Site.Values {
		if a.Kind == KindQuota && !closesWays(a.Key) {
			want[a] = ""
		}
	}
	for _, set := range quotaSets {
		r, _ := parseRules(rulesIn(p.Site.Values[quotaAt(set.name)]))
		maps.DeleteFunc(r, func(host, _ string) bool {
			_, planned := known[host]
			return planned || p.Site.Find(host) == nil
		})
		for host, w := range known {
			var items sge.Object
			for _, l := range set.limits(w) {
				items = append(items, sge.Attribute{Name: l.name, Value: l.most.String()})
			}
			if len(items) > 0 {
				r[host] = items.List()
			}
		}
		want[quotaAt(set.name)] = r.String()
	}
}

func (s *Site) quotaSteps(sets sge.Object) (steps []Step) {
	for _, set := range sets {
		if set.Value == "" {
			steps = append(steps, Step{args: []string{"-drqs", set.Name}})
			continue
		}
		st := Step{args: []string{"-Arqs", "quota"}, notes: []string{"quota is a new file, with the set " + set.Name}}
		if s.Values[quotaAt(set.Name)] != "" {
			st.args = []string{"-Mrqs", "quota", set.Name} // without the name, it would replace all sets
		}
		for line := range strings.Lines(set.Value) {
			st.notes = append(st.notes, "  + "+strings.TrimSpace(line))
		}
		st.file = func() (string, error) {
			return fmt.Sprintf("{\nname %s\ndescription \"Written by gpusensor setup, which overwrites any edit\"\nenabled TRUE\n%s}\n", set.Name, set.Value), nil
		}
		steps = append(steps, st)
	}
	return steps
}
