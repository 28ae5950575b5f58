package setup

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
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
	Assign   Switch
	JSV      Switch
	Rank     string
	Wait     time.Duration // for hosts to report; if zero, a few load intervals
}

// cell is what setup needs of Grid Engine.
type cell interface {
	read() (*site, error)
	readHosts() ([]*host, error)
	// change prints the commands for the changes of one kind and, if apply is set, runs them.
	change(s *site, changes values, k kind, apply bool) error
	// announce does the same for the command that makes every execd fetch its configuration.
	announce(s *site, apply bool) error
	// keep stores the record, or with nil removes it.
	keep(*record) error
}

// run is one command's work on a cell: it reads, plans and applies, stage by stage.
type run struct {
	planner
	cell     cell
	out      io.Writer
	records  store.Dir
	changed  bool
	edited   time.Time     // the settings file
	interval time.Duration // the sensors'
}

func begin(c *realCell, o Options) (r *run, err error) {
	r = &run{planner: planner{Options: o}, cell: c, out: c.out}
	if err = r.reread(); err == nil {
		r.record, err = loadRecord(c.Cell)
	}
	return r, err
}

// beginChanges is begin for a manager. With Options.Apply no other run changes the cell until end is called.
func beginChanges(o Options, out io.Writer) (r *run, end func(), err error) {
	cell, err := gridengine.Open()
	if err == nil {
		err = cell.CheckManager(o.Apply)
	}
	if err == nil {
		o.Hosts, err = cell.ExpandGroups(o.Hosts)
	}
	end = func() {}
	if err == nil && o.Apply {
		end, err = lock(cell, out)
	}
	if err != nil {
		return nil, nil, err
	}
	if r, err = begin(&realCell{cell, out}, o); err != nil {
		end()
	}
	return r, end, err
}

func (r *run) reread() error {
	s, err := r.cell.read()
	if err == nil {
		r.site = s
	}
	return err
}

// loadNames learns from the settings what the load values are called.
func (r *run) loadNames() error {
	settings, err := config.Source{Path: cmp.Or(r.Settings, r.record.Settings)}.Load()
	r.names, r.fence, r.exclude, r.records = settings.Report, settings.Fence, settings.Policy.Exclude, settings.Records()
	r.summary, r.interval = settings.JobSummary, settings.Interval
	if r.Settings != "" {
		r.record.Settings = settings.Path
	}
	info, statErr := os.Stat(settings.Path)
	if err != nil || statErr != nil {
		return err
	}
	r.edited = info.ModTime()
	if info.Mode()&0o004 == 0 {
		return fmt.Errorf("the cell's admin user and users' commands cannot read %s: run chmod a+r on it", settings.Path)
	}
	return nil
}

func (r *run) say(text string) {
	fmt.Fprintln(r.out, "# "+format.Printable(text))
}

// Run prints the plan for a cell and, with Options.Apply, carries it out.
func Run(o Options, out io.Writer) error {
	r, end, err := beginChanges(o, out)
	if err != nil {
		return err
	}
	defer end()
	if err := cmp.Or(r.loadNames(), r.findBinary()); err != nil {
		return err
	}
	if err := r.awaitEdit(); err != nil {
		return err
	}
	return r.setUp()
}

func (r *run) findBinary() (err error) {
	if strings.ContainsAny(r.site.common, " \t\n,=@[]$") {
		return fmt.Errorf("the path %q cannot be written into load_sensor or shepherd_cmd", r.site.common)
	}
	if r.binary, err = os.Executable(); err != nil {
		return err
	}
	return r.checkPaths(r.binary)
}

// checkPaths covers all that the hosts run or read as root on this cell's word.
func (r *run) checkPaths(binary string) error {
	s := r.site
	paths := []string{binary, r.record.Settings, s.path("bootstrap")}
	for _, a := range s.values.addresses() {
		if a.Kind == kindFile {
			paths = append(paths, s.path(a.Key))
		}
	}
	for _, path := range paths {
		if err := (store.Trust{Common: s.common, ForRoot: true}).Check(path); path != "" && store.Untrusted(err) {
			return fmt.Errorf("every host trusts %s as root, but %w", path, err)
		}
	}
	return nil
}

func (r *run) setUp() error {
	hosts, err := r.site.choose(r.Hosts)
	if err != nil {
		return err
	}
	r.record.choices = r.choose(hosts)
	if err := r.foresee(hosts); err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	changes, err := r.rehearse()
	if err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	if preface := r.preface(changes, hosts); len(preface) > 0 {
		r.say("This touches jobs without GPUs, or replaces values of yours:")
		for _, sentence := range preface {
			r.say(fmt.Sprintf("  * %s", sentence))
		}
	}
	r.setUpRecords()
	if err := r.stages(); err != nil {
		return err
	}
	if r.Apply {
		r.record.settle(r.site.values)
		if err := r.cell.keep(r.record); err != nil {
			return err
		}
	}
	if hosts, err = r.site.choose(r.Hosts); err != nil {
		return err
	}
	r.remark(hosts)
	r.conclude(hosts)
	if err := r.checkClients(hosts); err != nil {
		return fmt.Errorf("%w\nThen run setup again. All is set up but assignment there", err)
	}
	return nil
}

func (r *run) stages() error {
	for _, stage := range []func([]*host) error{r.setUpSensors, r.setUpResources, r.setUpAdmission, r.setUpVerifier} {
		hosts, err := r.site.choose(r.Hosts)
		if err == nil {
			err = stage(hosts)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) remark(hosts []*host) {
	for _, problem := range slices.Concat(r.site.overriders(r.assigning(hosts)), unfenced(hosts), r.mapAdvice()) {
		r.say(fmt.Sprintf("warning: %s", problem))
	}
	for _, h := range hosts {
		_, kept := r.capacities(h)
		for _, note := range kept {
			r.say(note)
		}
	}
	for _, note := range r.misfits(hosts) {
		r.say(note)
	}
}

func (r *run) setUpSensors(hosts []*host) error {
	want, launcher := r.sensors(hosts), fileAt(gridengine.SensorLauncher)
	restarts := r.site.values[launcher] != "" && r.site.values[launcher] != want[launcher]
	if err := r.carryOut(want, kinds); err != nil {
		return err
	}
	if r.Apply {
		if restarts {
			r.settle("restart its sensor") // until then the reports are the old one's
		}
		return r.awaitReports()
	}
	if silent := awaited(hosts); len(silent) > 0 {
		for _, line := range r.outline(silent) {
			r.say(line)
		}
	}
	if down := having(hosts, func(h *host) bool { return unready(h) && h.down() }); len(down) > 0 {
		r.say(fmt.Sprintf("the execd of %s is down: run setup again once it is up", listHosts(down)))
	}
	return nil
}

func (r *run) setUpResources(hosts []*host) error {
	want, err := r.resources(hosts)
	if err != nil {
		return err
	}
	return r.carryOut(want, kinds)
}

// setUpAdmission takes a host's prolog away only once its execd has the other hook, so no job starts with neither.
func (r *run) setUpAdmission(hosts []*host) error {
	if r.Assign == Off {
		if err := r.carryOut(r.withdrawal(hosts), kinds); err != nil {
			return err
		}
	}
	hosts = r.assigning(hosts)
	moving := having(hosts, func(h *host) bool { return r.admission([]*host{h})[address{kindConf, h.conf, shepherdKey}] != "" })
	if r.Apply && len(moving) > 0 {
		ready, err := r.awaitLaunchers(moving)
		if err != nil {
			return err
		}
		hosts = having(hosts, func(h *host) bool { return !slices.Contains(moving, h) || slices.Contains(ready, h) })
	}
	if err := r.carryOut(r.admission(hosts), kinds); err != nil {
		return err
	}
	if err := r.carryOut(r.prologsBack(hosts), kinds); err != nil {
		return err
	}
	return r.carryOut(r.leftovers(), kinds)
}

// carryOut records and makes the changes, kind by kind in the given order, or only prints them.
func (r *run) carryOut(want values, order []kind) error {
	changes := r.site.changes(want)
	maps.DeleteFunc(changes, func(a address, _ string) bool { return !slices.Contains(order, a.Kind) })
	for a := range changes {
		r.record.Unannounced = r.record.Unannounced || a.Kind == kindConf && a.Key == ""
	}
	if len(changes) == 0 && !r.record.Unannounced {
		return nil
	}
	r.changed = true
	if r.Apply {
		r.record.note(changes, r.site.values)
		if err := r.cell.keep(r.record); err != nil {
			return err
		}
	}
	if err := r.change(changes, order); err != nil {
		return fmt.Errorf("%w\nThe steps before this one stand. Run the command again once the cause is mended", err)
	}
	if !r.Apply {
		r.site.assume(changes)
		return nil
	}
	if slices.ContainsFunc(changes.addresses(), func(a address) bool { return a.Key == "prolog" || a.Key == shepherdKey }) {
		r.settle("take up the change")
	}
	return r.reread()
}

func (r *run) change(changes values, order []kind) error {
	for _, k := range order {
		if err := r.cell.change(r.site, changes, k, r.Apply); err != nil {
			return err
		}
	}
	if !r.record.Unannounced {
		return nil
	}
	r.record.Unannounced = false
	if err := r.cell.announce(r.site, r.Apply); err != nil || !r.Apply {
		return err
	}
	return r.cell.keep(r.record)
}

func (r *run) conclude(hosts []*host) {
	for _, h := range having(hosts, func(h *host) bool { return h.status() != "" && h.status() != sensor.NoGPU && len(h.capacity()) == 0 }) {
		r.say(fmt.Sprintf("%s is not set up, since it reports %s: see gpusensor doctor", h.name, h.status()))
	}
	switch {
	case !r.changed:
		r.say("nothing to change")
	case r.Apply:
		r.say(fmt.Sprintf("done: %d of %d hosts have GPUs", len(having(hosts, (*host).hasCards)), len(hosts)))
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
