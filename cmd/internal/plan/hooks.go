package plan

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
)

// SensorPath returns the launcher as load_sensor names it.
func (s *Site) SensorPath() string { return s.Path(sge.SensorLauncher) }

// NameList splits a value at commas and blanks.
func NameList(value string) []string {
	if sge.IsNone(value) {
		return nil
	}
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
}

func (s *Site) isSensor(path string) bool {
	return path == s.SensorPath() || filepath.Base(path) == "gpusensor"
}

// RunsSensor reports whether a host does, or is configured to.
func (s *Site) RunsSensor(h *Host) bool {
	return h.Status() != "" || slices.ContainsFunc(NameList(s.Parameter(h, "load_sensor")), s.isSensor)
}

// sitesOwn is Site.Parameter, but follows the global value where the host has its own only because of setup.
func (p *Planner) sitesOwn(h *Host, key string) string {
	at, s := ConfAt(h.Conf, key), p.Site
	if slices.ContainsFunc(p.Log.Entries, func(e entry) bool { return e.Address == at && e.Before == "" && e.ours(s.Values) }) {
		return s.Values[ConfAt(global, key)]
	}
	return s.Parameter(h, key)
}

// wantSensor adds the launcher wherever a chosen host takes its load_sensor from. It takes the
// place of a bare gpusensor, since two would fight over the snapshot.
func (p *Planner) wantSensor(want Values, hosts []*Host) {
	s := p.Site
	withOurs := func(value string) string {
		if list := NameList(value); !slices.Contains(list, s.SensorPath()) {
			return strings.Join(append(slices.DeleteFunc(list, s.isSensor), s.SensorPath()), ",")
		}
		return value
	}
	everywhere := len(p.Hosts) == 0
	if at := (ConfAt(global, "load_sensor")); everywhere {
		want[at] = withOurs(s.Values[at])
	}
	for _, h := range hosts {
		own := s.Values[ConfAt(h.Conf, "load_sensor")] != ""
		if value := withOurs(p.sitesOwn(h, "load_sensor")); (own || !everywhere) && value != s.Parameter(h, "load_sensor") {
			WantParameter(want, h.Conf, "load_sensor", value)
		}
	}
}

// WantParameter also plans the configuration itself, which a host may lack.
func WantParameter(want Values, conf, key, value string) {
	want[ConfAt(conf, "")], want[ConfAt(conf, key)] = "defined", value
}

// prologHook is what version 0.1 put after the user to run as, and before the site's own prolog if it had one.
func (s *Site) prologHook() string { return "@" + s.Path(sge.PrologLauncher) + " $host" }

// withoutPrologHook returns the site's own part of a prolog.
func (s *Site) withoutPrologHook(prolog string) string {
	user, command, hooked := strings.Cut(prolog, s.prologHook())
	switch {
	case !hooked:
		return prolog
	case command == "":
		return "NONE"
	}
	return user + "@" + strings.TrimSpace(command)
}

// unhook takes the launchers out of chosen values that the undo log cannot restore, because the site has edited or copied them.
func (p *Planner) unhook(want Values, chosen func(Address) bool) {
	s := p.Site
	for a, value := range s.Values {
		if !chosen(a) || a.Kind != KindConf && a.Kind != KindQueue {
			continue
		}
		if earlier, restored := want[a]; restored {
			value = earlier // it has a launcher if an earlier run took that out
		}
		switch list := NameList(value); {
		case strings.Contains(value, s.prologHook()):
			want[a] = s.withoutPrologHook(value)
		case a.Key == ShepherdKey && s.shepherdIn(value) != "":
			want[a] = cmp.Or(p.behind(value), "none")
		case a.Key == "load_sensor" && slices.Contains(list, s.SensorPath()):
			want[a] = cmp.Or(strings.Join(slices.DeleteFunc(list, func(path string) bool { return path == s.SensorPath() }), ","), "none")
		}
	}
}
