package setup

import (
	"fmt"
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
	p.wantShepherds(want, hosts)
	want[fileAt(gridengine.SensorLauncher)] = p.sensorLauncher(p.site.complexesAfter(want))
	return want, nil
}
