package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
	"gpusensor/sensor"
)

// cell is what setup needs of Grid Engine.
type cell interface {
	read() (*plan.Site, error)
	readHosts() ([]*plan.Host, error)
	// change prints the commands for the changes of one kind and, if apply is set, runs them.
	change(s *plan.Site, changes plan.Values, k plan.Kind, apply bool) error
	// announce does the same for the command that makes every execd fetch its configuration.
	announce(s *plan.Site, apply bool) error
	// keep stores the undo log, or with nil removes it.
	keep(*plan.UndoLog) error
}

// run is one command's work on a cell: it reads, plans and applies, stage by stage.
type run struct {
	plan.Planner
	cell    cell
	out     io.Writer
	changed bool
	// unattended is set for a pass of manage, which waits for nothing and changes nothing that is not the hosts' own.
	unattended bool
}

const lockWait = 30 * time.Minute

func begin(c *realCell, o plan.Options) (r *run, err error) {
	r = &run{Planner: plan.Planner{Options: o}, cell: c, out: c.out}
	if err = r.reread(); err == nil {
		r.Log, err = plan.LoadUndoLog(c.Cell)
	}
	return r, err
}

// beginChanges is begin for a manager. With Options.Apply no other run changes the cell until end is called.
func beginChanges(o plan.Options, out io.Writer) (r *run, end func(), err error) {
	cell, err := sge.Open()
	if err == nil {
		err = cell.CheckManager(o.Apply)
	}
	if err == nil {
		o.Hosts, err = cell.ExpandGroups(o.Hosts)
	}
	end = func() {}
	if err == nil && o.Apply {
		notice := time.AfterFunc(5*time.Second, func() { fmt.Fprintf(out, "# waiting up to %v for another run of setup or manage to end\n", lockWait) })
		end, err = cell.Lock(lockWait)
		notice.Stop()
	}
	if err != nil {
		return nil, nil, err
	}
	if r, err = begin(&realCell{cell, out, o.CronDir}, o); err != nil {
		end()
	}
	return r, end, err
}

func (r *run) reread() error {
	s, err := r.cell.read()
	if err == nil {
		r.Site = s
	}
	return err
}

func (r *run) say(text string) {
	fmt.Fprintln(r.out, "# "+format.Printable(text))
}

// Run prints the plan for a cell and, with Options.Apply, carries it out.
func Run(o plan.Options, out io.Writer) error {
	r, end, err := beginChanges(o, out)
	if err != nil {
		return err
	}
	defer end()
	if err := cmp.Or(r.LoadSettings(), r.findBinary()); err != nil {
		return err
	}
	if err := r.awaitEdit(); err != nil {
		return err
	}
	r.Log.Cover(o.Hosts)
	return r.setUp()
}

func (r *run) findBinary() (err error) {
	if strings.ContainsAny(r.Site.Common, " \t\n,=@[]$") {
		return fmt.Errorf("the path %q cannot be written into load_sensor or shepherd_cmd", r.Site.Common)
	}
	if r.Binary, err = os.Executable(); err != nil {
		return err
	}
	return r.CheckPaths(r.Binary)
}

func (r *run) setUp() error {
	hosts, err := r.Site.Choose(r.Hosts)
	if err != nil {
		return err
	}
	r.Log.Choices = r.Choose(hosts)
	if err := r.Foresee(hosts); err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	changes, err := r.rehearse()
	if err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	if preface := r.Preface(changes, hosts); len(preface) > 0 {
		r.say("This touches jobs without GPUs, or replaces values of yours:")
		for _, sentence := range preface {
			r.say(fmt.Sprintf("  * %s", sentence))
		}
	}
	r.setUpRecords()
	if err := r.stages(); err != nil {
		return err
	}
	if hosts, err = r.finish(); err != nil {
		return err
	}
	r.remark(hosts)
	r.conclude(hosts)
	if err := r.CheckClients(hosts); err != nil {
		return fmt.Errorf("%w\nThen run setup again. All else is set up", err)
	}
	return nil
}

// finish notes what has been done, and returns the chosen hosts as they are now.
func (r *run) finish() ([]*plan.Host, error) {
	hosts, err := r.Site.Choose(r.Hosts)
	if err != nil || !r.Apply {
		return hosts, err
	}
	r.Log.Settle(r.Site.Values)
	r.NoteSeen(hosts)
	return hosts, r.cell.keep(r.Log)
}

func (r *run) stages() error {
	stages := []func([]*plan.Host) error{r.setUpSensors, r.setUpResources, r.setUpAdmission, r.openHosts}
	if !r.unattended {
		stages = append(stages, r.setUpVerifier, r.setUpManage)
	}
	for _, stage := range stages {
		hosts, err := r.Site.Choose(r.Hosts)
		if err == nil {
			err = stage(hosts)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) remark(hosts []*plan.Host) {
	for _, problem := range slices.Concat(r.Obstructed(hosts), r.Site.UnreadScripts(r.Assigning(hosts)...), plan.Unfenced(hosts), r.MapAdvice(), r.CronAdvice(r.Manages())) {
		r.say(fmt.Sprintf("warning: %s", problem))
	}
	for _, note := range slices.Concat(r.Deferrals(hosts), r.Misfits(hosts)) {
		r.say(note)
	}
}

func (r *run) setUpSensors(hosts []*plan.Host) error {
	want, launcher := r.Sensors(hosts), plan.FileAt(sge.SensorLauncher)
	restarts := r.Site.Values[launcher] != "" && r.Site.Values[launcher] != want[launcher]
	if err := r.carryOut(want, plan.Kinds); err != nil {
		return err
	}
	if r.unattended {
		return nil
	}
	if r.Apply {
		if restarts {
			r.settle("restart its sensor") // until then the reports are the old one's
		}
		return r.awaitReports()
	}
	if silent := plan.Awaited(hosts); len(silent) > 0 {
		for _, line := range r.Outline(silent) {
			r.say(line)
		}
	}
	if down := plan.Having(hosts, func(h *plan.Host) bool { return plan.Unready(h) && h.Down() }); len(down) > 0 {
		r.say(fmt.Sprintf("the execd of %s is down: run setup again once it is up", plan.ListHosts(down)))
	}
	return nil
}

func (r *run) setUpResources(hosts []*plan.Host) error {
	want, err := r.Resources(hosts)
	if err != nil {
		return err
	}
	return r.carryOut(want, plan.Kinds)
}

// openHosts sets up those that have waited for their hook. The files, by which they learn to offer their cards, come last.
func (r *run) openHosts(hosts []*plan.Host) error {
	want, err := r.Resources(hosts)
	if err != nil {
		return err
	}
	before := r.Site.Told()
	if err := r.carryOut(want, append(slices.Clone(plan.Kinds[1:]), plan.KindFile)); err != nil || !r.Apply || r.unattended {
		return err
	}
	return r.awaitOffers(before)
}

// setUpAdmission takes a host's prolog away only once its execd has the other hook, so no job starts with neither.
func (r *run) setUpAdmission(hosts []*plan.Host) error {
	if r.Assign == plan.Off {
		if err := r.carryOut(r.Withdrawal(hosts), plan.Kinds); err != nil {
			return err
		}
	}
	hosts = r.Assigning(hosts)
	moving := plan.Having(hosts, func(h *plan.Host) bool {
		return r.Admission([]*plan.Host{h})[plan.ConfAt(h.Conf, plan.ShepherdKey)] != ""
	})
	if r.Apply && len(moving) > 0 {
		ready, err := r.awaitLaunchers(moving)
		if err != nil {
			return err
		}
		hosts = plan.Having(hosts, func(h *plan.Host) bool { return !slices.Contains(moving, h) || slices.Contains(ready, h) })
	}
	if err := r.carryOut(r.Admission(hosts), plan.Kinds); err != nil {
		return err
	}
	if err := r.carryOut(r.PrologsBack(hosts), plan.Kinds); err != nil {
		return err
	}
	return r.carryOut(r.UnusedLaunchers(), plan.Kinds)
}

// carryOut records and makes the changes, kind by kind in the given order, or only prints them.
func (r *run) carryOut(want plan.Values, order []plan.Kind) error {
	changes := r.Site.Changes(want)
	maps.DeleteFunc(changes, func(a plan.Address, _ string) bool {
		return !slices.Contains(order, a.Kind) || r.unattended && a.NeedsConsent()
	})
	if err := r.awaitHooks(); err != nil {
		return err
	}
	for a := range changes {
		r.Log.Unannounced = r.Log.Unannounced || a.Kind == plan.KindConf && a.Key == ""
	}
	if len(changes) == 0 && !r.Log.Unannounced {
		return nil
	}
	r.changed = true
	hooks := slices.ContainsFunc(changes.Addresses(), func(a plan.Address) bool { return a.Key == "prolog" || a.Key == plan.ShepherdKey })
	if r.Apply {
		r.noteHooks(hooks)
		r.Log.Note(changes, r.Site.Values)
		if err := r.cell.keep(r.Log); err != nil {
			return err
		}
	}
	if err := r.change(changes, order); err != nil {
		return fmt.Errorf("%w\nThe steps before this one stand. Run the command again once the cause is mended", err)
	}
	if !r.Apply {
		r.Site.Assume(changes)
		return nil
	}
	r.noteHooks(hooks)
	if err := r.awaitHooks(); err != nil {
		return errors.Join(err, r.cell.keep(r.Log))
	}
	return r.reread()
}

func (r *run) change(changes plan.Values, order []plan.Kind) error {
	for _, k := range order {
		if err := r.cell.change(r.Site, changes, k, r.Apply); err != nil {
			return err
		}
	}
	if !r.Log.Unannounced {
		return nil
	}
	r.Log.Unannounced = false
	if err := r.cell.announce(r.Site, r.Apply); err != nil || !r.Apply {
		return err
	}
	return r.cell.keep(r.Log)
}

func (r *run) conclude(hosts []*plan.Host) {
	for _, h := range plan.Having(hosts, func(h *plan.Host) bool {
		return h.Status() != "" && h.Status() != sensor.NoGPU && len(h.Capacity()) == 0
	}) {
		r.say(fmt.Sprintf("%s is not set up, since it reports %s: see gpusensor doctor", h.Name, h.Status()))
	}
	switch {
	case !r.changed:
		r.say("nothing to change")
	case r.Apply:
		r.say(fmt.Sprintf("done: %d of %d hosts have GPUs", len(plan.Having(hosts, (*plan.Host).HasCards)), len(hosts)))
	default:
		r.say("nothing was changed: add --apply to carry out this plan")
	}
}

func (r *run) retire() error {
	if !r.Apply || r.Retire == nil {
		return nil
	}
	return r.Retire()
}

func (r *run) setUpManage([]*plan.Host) error {
	if !r.Manages() {
		if err := r.retire(); err != nil {
			return err
		}
	}
	return r.carryOut(r.Passes(), plan.Kinds)
}

// setUpVerifier never leaves the line without its launcher, which would fail every qsub.
func (r *run) setUpVerifier([]*plan.Host) error {
	order := []plan.Kind{plan.KindFile, plan.KindRequest}
	if !r.Log.JSV {
		slices.Reverse(order)
	}
	return r.carryOut(r.Verifier(), order)
}
