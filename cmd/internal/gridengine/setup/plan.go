package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
)

// planner says what should be where. Its methods are pure: they read its fields, and nothing else.
type planner struct {
	Options
	site    *site
	record  *record
	names   format.Options
	fence   bool
	summary bool // job_summary
	exclude []string
	binary  string
}

// foresee finds, before the first change, what would stop the run later.
func (p *planner) foresee(hosts []*host) error {
	if err := p.wantComplexes(values{}, p.foreseen(p.needed(hosts))); err != nil {
		return err
	}
	return p.checkClients(hosts)
}

func (p *planner) checkClients(hosts []*host) error {
	if barred := having(hosts, func(h *host) bool {
		return p.record.assigns(h) && h.hasCards() && (p.Assign == On || !p.site.hooked(h)) && !p.site.mayRunQstat(h)
	}); len(barred) > 0 {
		return fmt.Errorf("assignment needs qstat, which %s may not run.\nWay out: qconf -as %s", listHosts(barred), strings.Join(hostNames(barred), ","))
	}
	return nil
}

// sensors plans what makes the hosts report.
func (p *planner) sensors(hosts []*host) values {
	want := values{fileAt(gridengine.SensorLauncher): p.sensorLauncher(p.site.complexes)}
	p.wantSensor(want, hosts)
	return want
}

// resources plans what follows from the hosts' reports.
func (p *planner) resources(hosts []*host) (values, error) {
	want := values{}
	if err := p.wantComplexes(want, p.needed(hosts)); err != nil {
		return nil, err
	}
	p.wantCapacities(want, hosts)
	p.ranking(want)
	p.wantZeros(want)
	p.wantPatterns(want)
	p.wantShepherds(want, hosts)
	want[fileAt(gridengine.SensorLauncher)] = p.sensorLauncher(p.site.complexesAfter(want))
	want[fileAt(gridengine.CopyFile)] = p.copyOfCell(want)
	return want, nil
}

// copyOfCell is of the cell as it will be with what is wanted.
func (p *planner) copyOfCell(want values) string {
	complexes := p.site.complexesAfter(want)
	needed := p.needed(p.site.hosts) // a host's own settings may rename the consumable
	complexes.Rows = slices.DeleteFunc(slices.Clone(complexes.Rows), func(row gridengine.Attribute) bool {
		_, ours := format.Lookup(row.Name, p.names.Consumable)
		return !ours && needed[row.Name].Name == ""
	})
	// The copy keeps only the columns that are used, since qconf reformats the others.
	for i, row := range complexes.Rows {
		complexes.Rows[i].Value = strings.Join(strings.Fields(row.Value)[:gridengine.ColumnUrgency], " ") + " 0"
	}
	complexes.Header = complexes.Header[:gridengine.ColumnUrgency+1]
	slices.SortFunc(complexes.Rows, func(a, b gridengine.Attribute) int { return cmp.Compare(a.Name, b.Name) })

	c := gridengine.Copy{Complexes: complexes.String()}
	for _, key := range []string{"schedule_interval", "max_reservation"} {
		at := schedulerAt(key)
		c.Scheduler += key + " " + cmp.Or(want[at], p.site.values[at]) + "\n"
	}
	for _, pe := range p.site.parallel {
		c.Parallel += "pe_name " + pe.Get("pe_name") + "\nallocation_rule " + pe.Get("allocation_rule") + "\n"
	}
	return c.String()
}
