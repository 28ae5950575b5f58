package setup

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
)

const (
	shepherdKey = "shepherd_cmd"
	reportKey   = "load_report_time"
)

// shepherdIn returns the launcher that a value of shepherd_cmd names, or "" if it is not ours.
func (s *site) shepherdIn(value string) string {
	if name, _ := strings.CutPrefix(value, s.common+"/"); strings.HasPrefix(name, gridengine.ShepherdLauncher) {
		return name
	}
	return ""
}

// behind returns the site's own command in a value of shepherd_cmd, or "" if there is none.
func (p *planner) behind(value string) string {
	switch launcher := p.site.shepherdIn(value); {
	case launcher != "":
		return p.variableIn(launcher, "next")
	case gridengine.IsNone(value):
		return ""
	}
	return value
}

func (s *site) hasShepherd(h *host) bool { return s.shepherdIn(s.parameter(h, shepherdKey)) != "" }

// prologs returns the prologs that can run on a host, by whose they are.
func (s *site) prologs(h *host) gridengine.Object {
	prologs := gridengine.Object{{Name: h.name, Value: s.parameter(h, "prolog")}}
	for _, queue := range h.queues {
		prologs = append(prologs, gridengine.Attribute{Name: queue.Get("qname") + "@" + h.name, Value: queue.Get("prolog")})
	}
	return prologs
}

func (s *site) hasProlog(h *host) bool {
	return slices.ContainsFunc(s.prologs(h), func(a gridengine.Attribute) bool { return strings.Contains(a.Value, s.prologHook()) })
}

func (s *site) hooked(h *host) bool { return s.hasShepherd(h) || s.hasProlog(h) }

// assigning returns those of the hosts that are to give jobs their GPUs.
func (p *planner) assigning(hosts []*host) []*host {
	s := p.site
	return having(hosts, func(h *host) bool {
		return s.hooked(h) && p.Assign != Off || p.record.assigns(h) && h.hasCards() && s.mayRunQstat(h)
	})
}

// next returns the site's own shepherd_cmd for a host, or "".
func (p *planner) next(h *host) string { return p.behind(p.sitesOwn(h, shepherdKey)) }

// sees reports whether the host's sensor has found the launcher that the host is to use. One that
// is missing would put its queues in error.
func (p *planner) sees(h *host) bool {
	return slices.Contains(strings.Split(h.load.Get(format.ShepherdsName), "+"), filepath.Base(shepherdName(p.next(h))))
}

// wantShepherds writes the launchers that the hosts are to use, and keeps any others in step.
func (p *planner) wantShepherds(want values, hosts []*host) {
	complexes := p.site.complexesAfter(want)
	for _, h := range p.assigning(hosts) {
		want[fileAt(shepherdName(p.next(h)))] = p.shepherdLauncher(p.next(h), complexes)
	}
	for a := range p.site.values {
		if a.Kind == kindFile && strings.HasPrefix(a.Key, gridengine.ShepherdLauncher) && p.site.values[a] != "" {
			want[a] = p.shepherdLauncher(p.variableIn(a.Key, "next"), complexes)
		}
	}
}

// reportTime is short enough for the scheduler to hear, before its next run, what became of the last one's jobs.
func (s *site) reportTime() time.Duration {
	return max(gridengine.ParseTime(s.values[schedulerAt("schedule_interval")])/3, time.Second).Truncate(time.Second)
}

func (s *site) reportsTooRarely(h *host) bool {
	return gridengine.ParseTime(s.parameter(h, reportKey)) > s.reportTime()
}

// admission plans the hosts' change to the shepherd's launcher.
func (p *planner) admission(hosts []*host) values {
	want, s := values{}, p.site
	for _, h := range hosts {
		if command := s.path(shepherdName(p.next(h))); command != s.parameter(h, shepherdKey) {
			wantParameter(want, h.conf, shepherdKey, command)
		}
		if s.reportsTooRarely(h) {
			wantParameter(want, h.conf, reportKey, time.Time{}.Add(s.reportTime()).Format(time.TimeOnly))
		}
	}
	return want
}

// prologsBack plans the end of the prolog of version 0.1 on hosts that no longer need it.
func (p *planner) prologsBack(hosts []*host) values {
	want, s := values{}, p.site
	chosen := func(a address) bool {
		name := a.Object[strings.LastIndexByte(a.Object, '@')+1:]
		return a.Key == "prolog" && strings.Contains(s.values[a], s.prologHook()) &&
			slices.ContainsFunc(hosts, func(h *host) bool { return gridengine.SameHost(h.name, name) })
	}
	p.record.restore(want, s.values, chosen)
	p.unhook(want, chosen)
	return want
}

// withdrawal plans the end of assignment on some hosts.
func (p *planner) withdrawal(hosts []*host) values {
	want, s := p.prologsBack(hosts), p.site
	chosen := func(a address) bool {
		own := slices.ContainsFunc(hosts, func(h *host) bool { return h.conf == a.Object }) || a.Object == global && len(p.Hosts) == 0
		return a.Kind == kindConf && own && (a.Key == shepherdKey || a.Key == reportKey || a.Key == "prolog")
	}
	p.record.restore(want, s.values, chosen)
	p.unhook(want, chosen)
	for a := range s.changes(want) {
		// A configuration that setup made goes once it is empty.
		exists := address{kindConf, a.Object, ""}
		if !slices.ContainsFunc(s.confs[a.Object], func(v gridengine.Attribute) bool {
			value, planned := want[address{kindConf, a.Object, v.Name}]
			return !planned || value != ""
		}) && p.record.owns(exists, s.values) {
			want[exists] = ""
		}
	}
	return want
}

// leftovers plans the removal of the launchers that nothing runs. Sensors take any for a sign that the cell assigns.
func (p *planner) leftovers() values {
	want, s := values{}, p.site
	if !slices.ContainsFunc(s.hosts, s.hasProlog) && !strings.Contains(s.values[address{kindConf, global, "prolog"}], s.prologHook()) {
		want[fileAt(gridengine.PrologLauncher)] = ""
	}
	inUse := slices.ContainsFunc(s.values.addresses(), func(a address) bool { return a.Key == shepherdKey && s.shepherdIn(s.values[a]) != "" })
	for a := range s.values {
		if a.Kind == kindFile && strings.HasPrefix(a.Key, gridengine.ShepherdLauncher) && p.Assign == Off && !inUse {
			want[a] = ""
		}
	}
	return want
}

// overriders names the site's prologs that would undo a job's assignment on these hosts.
func (s *site) overriders(hosts []*host) (problems []string) {
	for _, h := range hosts {
		for _, prolog := range s.prologs(h) {
			if program := s.programOf(prolog.Value); s.setsDevices[program] {
				problems = append(problems, fmt.Sprintf("the prolog %s mentions CUDA_VISIBLE_DEVICES: if it sets that, jobs do not get the cards that were granted to them", program))
			}
		}
	}
	slices.Sort(problems)
	return slices.Compact(problems)
}

// unfenced gives the reason of each host that should fence its jobs and cannot.
func unfenced(hosts []*host) (problems []string) {
	for _, h := range hosts {
		if why := h.load.Get(format.UnfencedName); why != "" {
			problems = append(problems, fmt.Sprintf("%s starts its jobs without a fence: %s", h.name, why))
		}
	}
	return problems
}

// programOf returns the file that the site's part of a prolog runs.
func (s *site) programOf(prolog string) string {
	command, _, _ := strings.Cut(s.withoutPrologHook(prolog), " ")
	if user, program, named := strings.Cut(command, "@"); named && !strings.Contains(user, "/") {
		return program
	}
	return command
}
