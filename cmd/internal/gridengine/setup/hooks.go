package setup

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
)

func (s *site) sensorPath() string { return s.path(gridengine.SensorLauncher) }

func nameList(value string) []string {
	if gridengine.IsNone(value) {
		return nil
	}
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
}

func (s *site) isSensor(path string) bool {
	return path == s.sensorPath() || filepath.Base(path) == "gpusensor"
}

func (s *site) runsSensor(h *host) bool {
	return h.status() != "" || slices.ContainsFunc(nameList(s.parameter(h, "load_sensor")), s.isSensor)
}

// sitesOwn is site.parameter, but follows the global value where the host has its own only because of setup.
func (p *planner) sitesOwn(h *host, key string) string {
	at, s := address{kindConf, h.conf, key}, p.site
	if slices.ContainsFunc(p.record.Entries, func(e entry) bool { return e.address == at && e.Before == "" && e.ours(s.values) }) {
		return s.values[address{kindConf, global, key}]
	}
	return s.parameter(h, key)
}

// wantSensor adds the launcher wherever a chosen host takes its load_sensor from. It takes the
// place of a bare gpusensor, since two would fight over the snapshot.
func (p *planner) wantSensor(want values, hosts []*host) {
	s := p.site
	withOurs := func(value string) string {
		if list := nameList(value); !slices.Contains(list, s.sensorPath()) {
			return strings.Join(append(slices.DeleteFunc(list, s.isSensor), s.sensorPath()), ",")
		}
		return value
	}
	everywhere := len(p.Hosts) == 0
	if at := (address{kindConf, global, "load_sensor"}); everywhere {
		want[at] = withOurs(s.values[at])
	}
	for _, h := range hosts {
		own := s.values[address{kindConf, h.conf, "load_sensor"}] != ""
		if value := withOurs(p.sitesOwn(h, "load_sensor")); (own || !everywhere) && value != s.parameter(h, "load_sensor") {
			wantParameter(want, h.conf, "load_sensor", value)
		}
	}
}

func wantParameter(want values, conf, key, value string) {
	want[address{kindConf, conf, ""}], want[address{kindConf, conf, key}] = "defined", value
}

// prologHook is what version 0.1 put after the user to run as, and before the site's own prolog if it had one.
func (s *site) prologHook() string { return "@" + s.path(gridengine.PrologLauncher) + " $host" }

// withoutPrologHook returns the site's own part of a prolog.
func (s *site) withoutPrologHook(prolog string) string {
	user, command, hooked := strings.Cut(prolog, s.prologHook())
	switch {
	case !hooked:
		return prolog
	case command == "":
		return "NONE"
	}
	return user + "@" + strings.TrimSpace(command)
}

// unhook takes the launchers out of chosen values that the record cannot restore, because the site has edited or copied them.
func (p *planner) unhook(want values, chosen func(address) bool) {
	s := p.site
	for a, value := range s.values {
		if !chosen(a) || a.Kind != kindConf && a.Kind != kindQueue {
			continue
		}
		if earlier, restored := want[a]; restored {
			value = earlier // it has a launcher if an earlier run took that out
		}
		switch list := nameList(value); {
		case strings.Contains(value, s.prologHook()):
			want[a] = s.withoutPrologHook(value)
		case a.Key == shepherdKey && s.shepherdIn(value) != "":
			want[a] = cmp.Or(p.behind(value), "none")
		case a.Key == "load_sensor" && slices.Contains(list, s.sensorPath()):
			want[a] = cmp.Or(strings.Join(slices.DeleteFunc(list, func(path string) bool { return path == s.sensorPath() }), ","), "none")
		}
	}
}
