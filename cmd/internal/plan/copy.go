package plan

import (
	"cmp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
)

// Told returns the policy that the hosts have now.
func (s *Site) Told() sge.Policy {
	if text := s.Values[FileAt(sge.CopyFile)]; text != s.toldText {
		s.toldText, s.told = text, sge.ParseCopy(text).Policy
	}
	return s.told
}

// CopyOfCell is of the cell as it will be with what is wanted.
func (p *Planner) CopyOfCell(want Values) sge.Copy {
	complexes := p.Site.complexesAfter(want)
	needed := p.needed(p.Site.Hosts) // a host's own settings may rename the consumable
	complexes.Rows = slices.DeleteFunc(slices.Clone(complexes.Rows), func(row sge.Attribute) bool {
		_, ours := loadvalue.Lookup(row.Name, p.Names.Consumable)
		return !ours && needed[row.Name].Name == ""
	})
	// The copy keeps only the columns that are used, since qconf reformats the others.
	for i, row := range complexes.Rows {
		complexes.Rows[i].Value = strings.Join(strings.Fields(row.Value)[:sge.ColumnUrgency], " ") + " 0"
	}
	complexes.Header = complexes.Header[:sge.ColumnUrgency+1]
	slices.SortFunc(complexes.Rows, func(a, b sge.Attribute) int { return cmp.Compare(a.Name, b.Name) })

	c := sge.Copy{Complexes: complexes.String(), Parts: hostNames(Having(p.Site.Hosts, p.Site.servesParts())), Policy: p.Policy()}
	for _, key := range []string{"schedule_interval", "default_duration", "max_reservation"} {
		c.Scheduler += key + " " + cmp.Or(want[schedulerAt(key)], p.Site.Values[schedulerAt(key)]) + "\n"
	}
	for _, set := range slices.Concat(p.Site.quotas, p.closingSets(want)) {
		if slices.ContainsFunc(complexes.Rows, func(row sge.Attribute) bool { return set.Limits(row.Name) }) {
			c.Quotas += set.String()
		}
	}
	for _, pe := range p.Site.Parallel {
		c.Parallel += "pe_name " + pe.Get("pe_name") + "\nallocation_rule " + pe.Get("allocation_rule") + "\n"
	}
	return c
}
