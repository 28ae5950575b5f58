package plan

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
)

// script is a command of the site's that runs between a job's grant and the job, and so can override its variables.
type script struct{ key, command string }

// scripts returns those that can run on a host.
func (s *Site) scripts(h *Host) []script {
	all := []script{{ShepherdKey, s.sitesShepherd(h)}}
	for _, queue := range h.Queues {
		prolog := queue.Get("prolog")
		if sge.IsNone(prolog) {
			prolog = s.Parameter(h, "prolog")
		}
		all = append(all, script{"prolog", s.withoutPrologHook(prolog)}, script{"starter_method", queue.Get("starter_method")})
		for _, pe := range s.Parallel {
			if slices.Contains(NameList(queue.Get("pe_list")), pe.Get("pe_name")) {
				all = append(all, script{"start_proc_args", pe.Get("start_proc_args")})
			}
		}
	}
	return slices.DeleteFunc(all, func(sc script) bool { return sge.IsNone(sc.command) })
}

func (s *Site) sitesShepherd(h *Host) string {
	value := s.Parameter(h, ShepherdKey)
	if launcher := s.shepherdIn(value); launcher != "" {
		return variableIn(s.Values[FileAt(launcher)], "next")
	}
	return value
}

func (s *Site) readScripts(*sge.Cell) error {
	s.verdicts = map[string]verdict{}
	for _, h := range s.Hosts {
		for _, sc := range s.scripts(h) {
			if _, seen := s.verdicts[sc.command]; !seen {
				s.verdicts[sc.command] = s.judge(sc.command)
			}
		}
	}
	return nil
}

// overriders names the site's scripts that would undo a job's assignment on a host.
func (s *Site) overriders(h *Host) []string {
	return s.describeScripts([]*Host{h}, func(sc script, v verdict) string {
		switch {
		case v.setter == "":
			return ""
		case !strings.Contains(sc.command, v.setter):
			return fmt.Sprintf("the %s %s sets %s, through %s", sc.key, sc.command, devicesVariable, v.setter)
		}
		return fmt.Sprintf("the %s %s sets %s", sc.key, sc.command, devicesVariable)
	})
}

// UnreadScripts names those of which this host cannot tell.
func (s *Site) UnreadScripts(hosts ...*Host) []string {
	return s.describeScripts(hosts, func(sc script, v verdict) string {
		if v.unread == "" {
			return ""
		}
		return fmt.Sprintf("the %s %s runs %s, which cannot be read on this host: see to it that it does not set %s", sc.key, sc.command, v.unread, devicesVariable)
	})
}

func (s *Site) describeScripts(hosts []*Host, describe func(script, verdict) string) (texts []string) {
	for _, h := range hosts {
		for _, sc := range s.scripts(h) {
			if text := describe(sc, s.verdicts[sc.command]); text != "" && !slices.Contains(texts, text) {
				texts = append(texts, text)
			}
		}
	}
	return texts
}
