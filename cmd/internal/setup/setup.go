package setup

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/store"
	"gpusensor/format"
	"gpusensor/sensor"
)

// Options are setup's flags.
type Options struct {
	Settings string // a file for the hosts to use; if empty, that of an earlier run
	Apply    bool
	Hosts    []string
	Assign   bool
	Rank     string
	Wait     time.Duration // for hosts to report; if zero, a few load intervals
}

// run is one command's work on a cell.
type run struct {
	Options
	cell    *gridengine.Cell
	out     io.Writer
	record  *record
	names   format.Options
	binary  string
	changed bool
}

func begin(o Options, out io.Writer) (r *run, s *site, err error) {
	r = &run{Options: o, out: out}
	if r.cell, err = gridengine.Open(); err != nil {
		return nil, nil, err
	}
	if s, err = readSite(r.cell); err != nil {
		return nil, nil, err
	}
	r.record, err = loadRecord(r.cell)
	return r, s, err
}

// loadNames learns from the settings what the load values are called.
func (r *run) loadNames() error {
	settings, err := config.Source{Path: cmp.Or(r.Settings, r.record.Settings)}.Load()
	if r.names = settings.Report; r.Settings != "" {
		r.record.Settings = settings.Path
	}
	if info, statErr := os.Stat(settings.Path); err == nil && statErr == nil && info.Mode()&0o004 == 0 {
		return fmt.Errorf("the prolog and users' commands cannot read %s: run chmod a+r on it", settings.Path)
	}
	return err
}

func (r *run) checkManager() error {
	managers, err := r.cell.List("-sm")
	if err != nil {
		return err
	}
	me, err := user.Current()
	if err != nil {
		return err
	}
	if !slices.Contains(managers, me.Username) {
		return fmt.Errorf("%s is not a manager of the cell (qconf -sm lists them)", me.Username)
	}
	if r.Apply {
		// Adding a manager who is one changes nothing, and shows whether this host may administer the cell.
		if _, err := r.cell.Run("qconf", "-am", me.Username); err != nil && strings.Contains(err.Error(), "denied") {
			return fmt.Errorf("no manager rights on this host: %w", err)
		}
	}
	return nil
}

func (r *run) say(text string, args ...any) {
	fmt.Fprintln(r.out, "# "+format.Printable(fmt.Sprintf(text, args...)))
}

// Run prints the plan for a cell and, with Options.Apply, carries it out.
func Run(o Options, out io.Writer) error {
	r, s, err := begin(o, out)
	if err != nil {
		return err
	}
	if err := cmp.Or(r.checkManager(), r.loadNames(), r.findBinary()); err != nil {
		return err
	}
	if err := r.expandGroups(); err != nil {
		return err
	}
	hosts, err := s.choose(r.Hosts)
	if err != nil {
		return err
	}
	if err := r.foresee(s, hosts); err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}

	want := values{}
	r.wantSensor(want, s, hosts)
	if err := r.wantLauncher(want, gridengine.SensorLauncher); err != nil {
		return err
	}
	launcher := address{kindFile, "", gridengine.SensorLauncher}
	restarts := s.values[launcher] != "" && s.values[launcher] != want[launcher]
	if err := r.carryOut(s, want, kinds); err != nil {
		return err
	}
	if r.Apply {
		if s, err = r.awaitReports(s, restarts); err != nil {
			return err
		}
		if hosts, err = s.choose(r.Hosts); err != nil {
			return err
		}
	} else if silent := having(hosts, unready); len(silent) > 0 {
		r.say("wait for reports from %s", listHosts(silent))
		r.say("their models, gpu.N.* complexes, complex_values and prologs are added to the rest of this plan then")
	}

	if want, err = r.wantRest(s, hosts); err == nil {
		err = r.carryOut(s, want, kinds)
	}
	if err != nil {
		return err
	}
	r.conclude(hosts)
	if err := checkClients(s, having(hosts, (*host).hasCards)); err != nil && r.Assign {
		return fmt.Errorf("%w\nThen run setup again. All is set up but the prolog there", err)
	}
	return nil
}

func (r *run) expandGroups() error {
	var names []string
	for _, name := range r.Hosts {
		if name = strings.TrimSpace(name); !strings.HasPrefix(name, "@") {
			names = append(names, name)
			continue
		}
		out, err := r.cell.Run("qconf", "-shgrp_resolved", name)
		if err != nil || strings.TrimSpace(out) == "" {
			return cmp.Or(err, fmt.Errorf("the host group %s is empty", name))
		}
		names = append(names, strings.Fields(out)...)
	}
	r.Hosts = names
	return nil
}

func (r *run) findBinary() (err error) {
	if strings.ContainsAny(r.cell.Common, " \t\n,=@[]$") {
		return fmt.Errorf("the path %q cannot be written into load_sensor or prolog", r.cell.Common)
	}
	if r.binary, err = os.Executable(); err != nil {
		return err
	}
	return r.checkPaths(r.binary)
}

// checkPaths covers all that the hosts run or read as root on this cell's word.
func (r *run) checkPaths(binary string) error {
	trust := store.Trust{Common: r.cell.Common, ForRoot: true}
	launchers := filepath.Dir(r.sensorPath())
	for _, path := range []string{binary, r.record.Settings, filepath.Join(r.cell.Common, "bootstrap"), launchers, r.sensorPath(), filepath.Join(r.cell.Common, gridengine.PrologLauncher)} {
		if err := trust.Check(path); path != "" && store.Untrusted(err) {
			return fmt.Errorf("every host trusts %s as root, but %w", path, err)
		}
	}
	return nil
}

// foresee finds, before the first change, what would stop the run later.
func (r *run) foresee(s *site, hosts []*host) error {
	if err := r.wantComplexes(values{}, s, r.foreseen(s, r.needed(hosts))); err != nil || !r.Assign {
		return err
	}
	mayHaveCards := having(hosts, func(h *host) bool { return h.status() != sensor.NoGPU })
	return cmp.Or(r.wantProlog(values{}, s, mayHaveCards), checkClients(s, having(hosts, (*host).hasCards)))
}

func checkClients(s *site, hosts []*host) error {
	if barred := having(hosts, func(h *host) bool { return !s.mayRunQstat(h) }); len(barred) > 0 {
		return fmt.Errorf("the prolog needs qstat, which %s may not run.\nWay out: qconf -as %s", listHosts(barred), strings.Join(hostNames(barred), ","))
	}
	return nil
}

// wantRest is all that depends on the hosts' reports.
func (r *run) wantRest(s *site, hosts []*host) (values, error) {
	want := values{}
	err := r.wantComplexes(want, s, r.needed(hosts))
	if err != nil {
		return nil, err
	}
	r.wantCapacities(want, s, hosts)
	if r.Rank != "" {
		r.wantRank(want, s)
	}
	r.wantZeros(want, s)
	if r.Assign || gridengine.Assigns(r.cell.Common) {
		err = r.wantLauncher(want, gridengine.PrologLauncher)
	}
	if r.Assign {
		err = cmp.Or(err, r.wantProlog(want, s, having(hosts, func(h *host) bool { return h.hasCards() && s.mayRunQstat(h) })))
	}
	return want, err
}

// carryOut records and makes the changes, kind by kind in the given order, or only prints them.
func (r *run) carryOut(s *site, want values, order []kind) error {
	changes := s.changes(want)
	maps.DeleteFunc(changes, func(a address, _ string) bool { return !slices.Contains(order, a.Kind) })
	for a, value := range changes {
		r.record.Unannounced = r.record.Unannounced || a.Kind == kindConf && a.Key == "" && value != ""
	}
	if len(changes) == 0 && !r.record.Unannounced {
		return nil
	}
	r.changed = true
	if r.Apply {
		r.record.note(changes, s.values)
		if err := store.Save(r.cell.Files(), gridengine.SetupRecord, r.record); err != nil {
			return err
		}
	}
	var steps []step
	for _, k := range order {
		steps = append(steps, s.steps(r.cell, changes, k)...)
	}
	if r.record.Unannounced {
		r.record.Unannounced = false
		steps = append(steps, s.announcement(r.cell), step{do: func() error { return store.Save(r.cell.Files(), gridengine.SetupRecord, r.record) }})
	}
	for _, st := range steps {
		if st.print(r.out); !r.Apply {
			continue
		}
		if err := st.run(r.cell); err != nil {
			return fmt.Errorf("%w\nThe steps before this one stand. Run the command again once the cause is mended", err)
		}
	}
	if r.Apply && slices.ContainsFunc(changes.addresses(), func(a address) bool { return a.Kind == kindConf && a.Key == "prolog" }) {
		r.settle(s, "take up the change of prolog")
	}
	return nil
}

func (r *run) conclude(hosts []*host) {
	for _, h := range having(hosts, func(h *host) bool { return h.status() != "" && h.status() != sensor.NoGPU && len(h.capacity()) == 0 }) {
		r.say("%s is not set up, since it reports %s: see gpusensor doctor", h.name, h.status())
	}
	switch {
	case !r.changed:
		r.say("nothing to change")
	case r.Apply:
		r.say("done: %d of %d hosts have GPUs", len(having(hosts, (*host).hasCards)), len(hosts))
	default:
		r.say("nothing was changed: add --apply to carry out this plan")
	}
}

func having(hosts []*host, property func(*host) bool) []*host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return !property(h) })
}

func listHosts(hosts []*host) string {
	const most = 10
	if names := hostNames(hosts); len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(hostNames(hosts), ", ")
}
