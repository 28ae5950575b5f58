package setup

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/format"
	"gpusensor/sensor"
)

// launcherValue is reported by the sensor's launcher alone, when it answers for the binary.
const launcherValue = "gpu_launcher"

var (
	//go:embed sensor.sh
	sensorScript string
	//go:embed prolog.sh
	prologScript string
)

func (r *run) launcher(name string) (string, error) {
	var fallback []string
	for line := range strings.Lines(string(format.Report(&sensor.Snapshot{Status: sensor.Crashed}, r.names))) {
		if _, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fallback = append(fallback, value)
		}
	}

	// The cell's binaries for each architecture are found without PATH.
	path := "/usr/bin:/bin"
	if qstat, err := r.cell.Locate("qstat"); err == nil && !strings.HasPrefix(qstat, filepath.Join(r.cell.Root(), "bin")+"/") {
		path = filepath.Dir(qstat)
	}
	environment := []string{"PATH=" + path, "SGE_ROOT=" + r.cell.Root(), "SGE_CELL=" + r.cell.Name()}
	if port := os.Getenv("SGE_QMASTER_PORT"); port != "" {
		environment = append(environment, "SGE_QMASTER_PORT="+port)
	}

	script := sensorScript
	if name == gridengine.PrologLauncher {
		script = prologScript
	}
	admin, err := r.cell.AdminUser()
	return strings.NewReplacer(
		"@BINARY@", commandLine(r.binary), "@SETTINGS@", commandLine(r.record.Settings), "@ADMIN@", commandLine(admin),
		"@FALLBACK@", commandLine(fallback...), "@ENVIRONMENT@", commandLine(environment...),
		"@RELAY@", spool.RelayPipe, "@REPLY@", spool.ReplyPipe,
	).Replace(script), err
}

var binaryLine = regexp.MustCompile(`(?m)^sensor='?(.*?)'?$`)

// binaryIn returns the path that the sensor's launcher runs.
func binaryIn(launcher string) string {
	if match := binaryLine.FindStringSubmatch(launcher); match != nil {
		return match[1]
	}
	return ""
}

func (r *run) wantLauncher(want values, name string) (err error) {
	want[address{kindFile, "", name}], err = r.launcher(name)
	return err
}

func (r *run) sensorPath() string { return filepath.Join(r.cell.Common, gridengine.SensorLauncher) }

func sensorList(value string) []string {
	if gridengine.IsNone(value) {
		return nil
	}
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
}

func (r *run) isSensor(path string) bool {
	return path == r.sensorPath() || filepath.Base(path) == "gpusensor"
}

func (r *run) runsSensor(s *site, h *host) bool {
	return h.status() != "" || slices.ContainsFunc(sensorList(s.parameter(h, "load_sensor")), r.isSensor)
}

// sitesOwn is site.parameter, but follows the global value where the host has its own only because of setup.
func (r *run) sitesOwn(s *site, h *host, key string) string {
	at := address{kindConf, h.conf, key}
	if slices.ContainsFunc(r.record.Entries, func(e entry) bool { return e.address == at && e.Before == "" && e.ours(s.values) }) {
		return s.values[address{kindConf, global, key}]
	}
	return s.parameter(h, key)
}

// wantSensor adds the launcher wherever a chosen host takes its load_sensor from. It takes the
// place of a bare gpusensor, since two would fight over the snapshot.
func (r *run) wantSensor(want values, s *site, hosts []*host) {
	withOurs := func(value string) string {
		if list := sensorList(value); !slices.Contains(list, r.sensorPath()) {
			return strings.Join(append(slices.DeleteFunc(list, r.isSensor), r.sensorPath()), ",")
		}
		return value
	}
	everywhere := len(r.Hosts) == 0
	if at := (address{kindConf, global, "load_sensor"}); everywhere {
		want[at] = withOurs(s.values[at])
	}
	for _, h := range hosts {
		own := s.values[address{kindConf, h.conf, "load_sensor"}] != ""
		if value := withOurs(r.sitesOwn(s, h, "load_sensor")); (own || !everywhere) && value != s.parameter(h, "load_sensor") {
			wantParameter(want, h.conf, "load_sensor", value)
		}
	}
}

func wantParameter(want values, conf, key, value string) {
	want[address{kindConf, conf, ""}], want[address{kindConf, conf, key}] = "defined", value
}

// prologHook comes after the user to run as, and before the site's own prolog if it has one.
func (r *run) prologHook() string {
	return "@" + filepath.Join(r.cell.Common, gridengine.PrologLauncher) + " $host"
}

// wantProlog covers every queue on the hosts: those with no prolog of their own use the host's.
func (r *run) wantProlog(want values, s *site, hosts []*host) error {
	admin, err := r.cell.AdminUser()
	if err != nil {
		return err
	}
	chain := func(current, where string) (string, error) {
		user, command, named := strings.Cut(current, "@")
		switch {
		case strings.Contains(current, r.prologHook()):
			return current, nil
		case gridengine.IsNone(current):
			return admin + r.prologHook(), nil
		case named && (user == "root" || user == admin):
			return user + r.prologHook() + " " + command, nil
		}
		return "", fmt.Errorf("the prolog of %s, %q, runs as the job's owner or another user, and cannot be chained.\n"+
			"Either put root@ or %s@ before it, if it is safe to run so, or move its work to a starter_method.\n"+
			"If that host has no GPU, run setup without --assign first, or leave the host out with --hosts", where, current, admin)
	}
	for _, h := range hosts {
		prolog, err := chain(r.sitesOwn(s, h, "prolog"), h.name)
		if err != nil {
			return err
		}
		if prolog != s.parameter(h, "prolog") {
			wantParameter(want, h.conf, "prolog", prolog)
		}
		for _, queue := range h.queues {
			instance, own := queue.Get("qname")+"@"+h.name, queue.Get("prolog")
			if prolog, err = chain(own, instance); err != nil {
				return err
			}
			if !gridengine.IsNone(own) && prolog != own {
				want[address{kindQueue, instance, "prolog"}] = prolog
			}
		}
	}
	return nil
}

// unhook takes the launchers out of values that the record cannot restore, because the site has edited or copied them.
func (r *run) unhook(want values, s *site) {
	for a, value := range s.values {
		if _, restored := want[a]; restored || a.Kind != kindConf && a.Kind != kindQueue {
			continue
		}
		if user, command, hooked := strings.Cut(value, r.prologHook()); hooked {
			if want[a] = "NONE"; command != "" {
				want[a] = user + "@" + strings.TrimSpace(command)
			}
		}
		if list := sensorList(value); a.Key == "load_sensor" && slices.Contains(list, r.sensorPath()) {
			want[a] = cmp.Or(strings.Join(slices.DeleteFunc(list, func(path string) bool { return path == r.sensorPath() }), ","), "none")
		}
	}
}
