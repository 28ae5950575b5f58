package plan

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
)

// The parameters that assignment changes.
const (
	ShepherdKey = "shepherd_cmd"
	reportKey   = "load_report_time"
)

// shepherdIn returns the launcher that a value of shepherd_cmd names, or "" if it is not ours.
func (s *Site) shepherdIn(value string) string {
	if name, _ := strings.CutPrefix(value, s.Common+"/"); strings.HasPrefix(name, sge.ShepherdLauncher) {
		return name
	}
	return ""
}

// behind returns the site's own command in a value of shepherd_cmd, or "" if there is none.
func (p *Planner) behind(value string) string {
	switch launcher := p.Site.shepherdIn(value); {
	case launcher != "":
		return p.VariableIn(launcher, "next")
	case sge.IsNone(value):
		return ""
	}
	return value
}

// HasShepherd reports whether a host's jobs start through the launcher.
func (s *Site) HasShepherd(h *Host) bool { return s.shepherdIn(s.Parameter(h, ShepherdKey)) != "" }

// prologs returns the prologs that can run on a host, by whose they are.
func (s *Site) prologs(h *Host) sge.Object {
	prologs := sge.Object{{Name: h.Name, Value: s.Parameter(h, "prolog")}}
	for _, queue := range h.Queues {
		prologs = append(prologs, sge.Attribute{Name: queue.Get("qname") + "@" + h.Name, Value: queue.Get("prolog")})
	}
	return prologs
}

// HasProlog reports whether they go through the prolog of version 0.1.
func (s *Site) HasProlog(h *Host) bool {
	return slices.ContainsFunc(s.prologs(h), func(a sge.Attribute) bool { return strings.Contains(a.Value, s.prologHook()) })
}

// Hooked reports whether they do either.
func (s *Site) Hooked(h *Host) bool { return s.HasShepherd(h) || s.HasProlog(h) }

// Assigning returns those of the hosts that are to give jobs their GPUs.
func (p *Planner) Assigning(hosts []*Host) []*Host {
	return Having(hosts, p.assigns)
}

func (p *Planner) assigns(h *Host) bool {
	s := p.Site
	if s.Hooked(h) {
		return p.Assign != Off || p.Log.Assigns(h)
	}
	return p.Log.Assigns(h) && h.HasCards() && s.MayRunQstat(h) && len(p.Obstacles(h)) == 0
}

// next returns the site's own shepherd_cmd for a host, or "".
func (p *Planner) next(h *Host) string { return p.behind(p.sitesOwn(h, ShepherdKey)) }

// Sees reports whether the host's sensor has found the launcher that the host is to use. One that
// is missing would put its queues in error.
func (p *Planner) Sees(h *Host) bool {
	return slices.Contains(strings.Split(h.Load.Get(loadvalue.ShepherdsName), "+"), filepath.Base(shepherdName(p.next(h))))
}

// wantShepherds writes the launchers that the hosts are to use, and keeps any others in step.
func (p *Planner) wantShepherds(want Values, hosts []*Host) {
	complexes := p.Site.complexesAfter(want)
	for _, h := range p.Assigning(hosts) {
		want[FileAt(shepherdName(p.next(h)))] = p.shepherdLauncher(p.next(h), complexes)
	}
	for a := range p.Site.Values {
		if a.Kind == KindFile && strings.HasPrefix(a.Key, sge.ShepherdLauncher) && p.Site.Values[a] != "" {
			want[a] = p.shepherdLauncher(p.VariableIn(a.Key, "next"), complexes)
		}
	}
}

// ReportTime is short enough for the scheduler to hear, before its next run, what became of the last one's jobs.
func (s *Site) ReportTime() time.Duration {
	return max(sge.ParseTime(s.Values[schedulerAt("schedule_interval")])/3, time.Second).Truncate(time.Second)
}

// ReportsTooRarely compares a host with ReportTime.
func (s *Site) ReportsTooRarely(h *Host) bool {
	return sge.ParseTime(s.Parameter(h, reportKey)) > s.ReportTime()
}

// Admission plans the hosts' change to the shepherd's launcher.
func (p *Planner) Admission(hosts []*Host) Values {
	want, s := Values{}, p.Site
	for _, h := range hosts {
		if command := s.Path(shepherdName(p.next(h))); command != s.Parameter(h, ShepherdKey) {
			WantParameter(want, h.Conf, ShepherdKey, command)
		}
		if s.ReportsTooRarely(h) {
			WantParameter(want, h.Conf, reportKey, time.Time{}.Add(s.ReportTime()).Format(time.TimeOnly))
		}
	}
	return want
}

// PrologsBack plans the end of the prolog of version 0.1 on hosts that no longer need it.
func (p *Planner) PrologsBack(hosts []*Host) Values {
	want, s := Values{}, p.Site
	chosen := func(a Address) bool {
		name := a.Object[strings.LastIndexByte(a.Object, '@')+1:]
		return a.Key == "prolog" && strings.Contains(s.Values[a], s.prologHook()) &&
			slices.ContainsFunc(hosts, func(h *Host) bool { return sge.SameHost(h.Name, name) })
	}
	p.Log.restore(want, s.Values, chosen)
	p.unhook(want, chosen)
	return want
}

// Withdrawal plans the end of assignment on some hosts.
func (p *Planner) Withdrawal(hosts []*Host) Values {
	want, s := p.PrologsBack(hosts), p.Site
	chosen := func(a Address) bool {
		own := slices.ContainsFunc(hosts, func(h *Host) bool { return h.Conf == a.Object }) || a.Object == global && len(p.Hosts) == 0
		return a.Kind == KindConf && own && (a.Key == ShepherdKey || a.Key == reportKey || a.Key == "prolog")
	}
	p.Log.restore(want, s.Values, chosen)
	p.unhook(want, chosen)
	for a := range s.Changes(want) {
		// A configuration that setup made goes once it is empty.
		exists := ConfAt(a.Object, "")
		if !slices.ContainsFunc(s.Confs[a.Object], func(v sge.Attribute) bool {
			value, planned := want[ConfAt(a.Object, v.Name)]
			return !planned || value != ""
		}) && p.Log.owns(exists, s.Values) {
			want[exists] = ""
		}
	}
	return want
}

// UnusedLaunchers plans the removal of the launchers that nothing runs. Sensors take any for a sign that the cell assigns.
func (p *Planner) UnusedLaunchers() Values {
	want, s := Values{}, p.Site
	if !slices.ContainsFunc(s.Hosts, s.HasProlog) && !strings.Contains(s.Values[ConfAt(global, "prolog")], s.prologHook()) {
		want[FileAt(sge.PrologLauncher)] = ""
	}
	inUse := slices.ContainsFunc(s.Values.Addresses(), func(a Address) bool { return a.Key == ShepherdKey && s.shepherdIn(s.Values[a]) != "" })
	for a := range s.Values {
		if a.Kind == KindFile && strings.HasPrefix(a.Key, sge.ShepherdLauncher) && p.Assign == Off && !inUse {
			want[a] = ""
		}
	}
	return want
}

// Unfenced gives the reason of each host that should fence its jobs and cannot.
func Unfenced(hosts []*Host) (problems []string) {
	for _, h := range hosts {
		if why := h.Load.Text(loadvalue.UnfencedName); why != "" {
			problems = append(problems, fmt.Sprintf("%s starts its jobs without a fence: %s", h.Name, why))
		}
	}
	return problems
}
