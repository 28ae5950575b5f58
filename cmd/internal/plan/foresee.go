package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
)

// Foresee finds, before the first change, what would stop the run later or harm the site.
func (p *Planner) Foresee(hosts []*Host) error {
	return cmp.Or(p.ForeseeHosts(hosts), p.CheckDuties())
}

// ForeseeHosts is the part of Foresee that concerns the hosts.
func (p *Planner) ForeseeHosts(hosts []*Host) error {
	return cmp.Or(p.wantComplexes(Values{}, p.foreseen(p.needed(hosts))), p.checkOtherCount(), p.checkObstacles(hosts), p.CheckClients(hosts))
}

// CheckClients fails if a host is to assign cards, and may not ask qmaster.
func (p *Planner) CheckClients(hosts []*Host) error {
	if barred := Having(hosts, func(h *Host) bool {
		return p.Log.Assigns(h) && h.HasCards() && (p.Assign == On || !p.Site.Hooked(h)) && !p.Site.MayRunQstat(h)
	}); len(barred) > 0 {
		return fmt.Errorf("assignment needs qstat, which %s may not run.\nWay out: qconf -as %s", ListHosts(barred), strings.Join(hostNames(barred), ","))
	}
	return nil
}

var countName = regexp.MustCompile(`(?i)^((n|num_?)?gpus?(_?(c|cards?|count|num))?|cuda)$`)

// checkOtherCount fails if the site counts its cards under a name that the settings do not give.
// Jobs that ask for that would be assigned no card, and a quota on it would not hold for ours.
func (p *Planner) checkOtherCount() error {
	s := p.Site
	if p.Names.Consumable == "" || s.Values[ComplexAt(p.Names.Consumable)] != "" {
		return nil
	}
	for _, row := range s.Complexes.Consumables().Rows {
		inUse := slices.ContainsFunc(s.Hosts, func(h *Host) bool { return positive(h.Fixed.Get(row.Name)) || h.queuesOffer(row.Name) })
		limited := slices.ContainsFunc(s.quotas, func(set sge.QuotaSet) bool { return set.Enabled && set.Limits(row.Name) })
		if countName.MatchString(row.Name) && !request.IsWay(row.Name, p.Names) && inUse && (limited || p.Log.assignsAnywhere()) {
			return fmt.Errorf("the cell seems to count its GPUs as %s, and the settings call them %s.\nWay out: set consumable = %[1]q in the settings file; "+
				"or, if that counts something else, define %[2]s yourself with qconf -mc: %[2]s %[2]s INT <= YES JOB 0 0", row.Name, p.Names.Consumable)
		}
	}
	return nil
}
