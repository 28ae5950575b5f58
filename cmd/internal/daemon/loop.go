package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/drain"
	"gpusensor/cmd/internal/local"
	"gpusensor/cmd/internal/meter"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/worker"
	"gpusensor/format/loadvalue"
	"gpusensor/nvmlx"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

const (
	unwritable = "cannot write to run_dir"
	// retryTime is how soon a job that waits for its cards is tried again.
	retryTime = 100 * time.Millisecond
)

// outside is all that the loop deals with, apart from files.
type outside struct {
	now            func() time.Time
	qmaster        qmaster
	read           func(worker.Request) // asks for a reading
	server         *control.Server
	reportInterval func() time.Duration
	// post publishes a view, which is complete once the driver and qmaster have answered.
	post func(v *View, complete bool)
}

// loop owns the host's state. All its fields belong to the goroutine that calls run.
type loop struct {
	outside
	origin state.Origin // zero for a sensor started by hand
	log    *logger

	follower config.Follower
	settings config.Settings
	warning  string // about the paths that the sensor depends on
	kernel   nvmlx.KernelLog
	latches  state.Latches
	pause    *state.Pause
	calls    []control.Call // waiting for a reading

	replies      chan func() // from inBackground
	cell         cell
	earlier      earlierJobs
	described    map[string]*description // by job
	reservations reservations
	installation installation
	jobs         jobs
	drains       drains
	keeper       keeper
	fences       fences
	backOff      backOff
	recorder     meter.Recorder

	reading  sensor.Reading // the latest, without its events
	snapshot *sensor.Snapshot
	// claims are those behind the snapshot, or nil if they are not all known: a job that is missing would pass for ended.
	claims *sensor.Claims
	view   *View
}

func newLoop(source config.Source, origin state.Origin, o outside) *loop {
	l := &loop{outside: o, origin: origin, log: newLogger(), follower: config.Follower{Source: source}, cell: newCell(origin.Common), jobs: newJobs()}
	l.replies = make(chan func())
	l.drains.known = !l.inCell()
	l.recorder.Spool, l.recorder.Warn = origin.Spool, func(what string, reason error) { l.log.Warn(what, "reason", reason) }
	return l
}

func (l *loop) scheduled() bool { return l.origin != state.Origin{} }

func (l *loop) inCell() bool { return l.origin.Spool != "" && l.origin.Common != "" }

func (l *loop) hasCards() bool { return l.snapshot != nil && len(l.snapshot.Cards) > 0 }

func (l *loop) spool() safefs.Dir { return safefs.Dir{Path: l.origin.Spool, Trust: l.settings.Trust} }

func (l *loop) run(ctx context.Context, supervisor *worker.Supervisor) {
	defer l.close()
	for ticks := time.NewTimer(0); ctx.Err() == nil; {
		l.step(ctx, ticks, supervisor.Results)
	}
	l.server.Close()
	// An Xid since the last reading must not end with this sensor.
	if xids := supervisor.Stop(); len(xids) > 0 {
		last := overdue(l.settings, l.reading.Bus, l.now())
		last.Xids = xids
		l.decide(last)
		l.log.trouble(unwritable, l.latches.Save(l.settings.Run()))
	}
}

func (l *loop) close() {
	l.jobs.watcher.Close()
	l.recorder.Close()
	l.log.flush()
}

func (l *loop) step(ctx context.Context, ticks *time.Timer, results <-chan worker.Result) {
	defer func() {
		// The sensor must not exit, since execd can spin on that. The last report expires by itself.
		if cause := recover(); cause != nil {
			l.log.trouble("internal error", fmt.Errorf("%v", cause))
			ticks.Reset(time.Second)
		}
	}()
	select {
	case <-ctx.Done():
	case <-ticks.C:
		l.loadSettings()
		ticks.Reset(l.follower.Within(l.settings.Interval))
		l.tick()
	case result := <-results:
		l.handleReading(result)
	case call := <-l.server.Calls:
		l.handleCall(call)
	case call := <-l.jobs.remote:
		l.handleCall(call)
	case answer := <-l.cell.answers:
		l.handleAnswer(answer)
	case then := <-l.replies:
		then()
		l.askForReading()
	case <-l.jobs.watcher.Changed:
		l.jobs.lookSoon()
	case <-l.jobs.look:
		l.lookAtJobs()
	case <-l.jobs.watcher.Exited:
		l.askForReading()
	case <-l.jobs.retry:
		l.askForReading()
	}
}

func (l *loop) loadSettings() {
	l.settings = l.follower.Current()
	l.settings.Report.Classic = l.cell.classic
	l.log.follow(l.settings)
	l.followPolicy()
}

// tick does what is due at each interval.
func (l *loop) tick() {
	run := l.settings.Run()
	if l.origin.Spool != "" {
		l.installation.follow(l.now())
		l.followLaunchers()
		l.lookAtJobs()
	}
	if l.inCell() {
		l.drains.load(l.settings.State())
		l.askQmaster()
	}
	// Other faults of run_dir and the log file are reported when writing fails.
	l.warning = cmp.Or(local.Distrust("run_dir is not used", run.Make()), local.Distrust("the log goes to syslog", l.settings.CheckLog()), l.fences.warning())
	if l.scheduled() {
		l.warning = cmp.Or(l.warning, binaryWarning(l.settings.Trust))
		l.log.trouble("commands cannot reach the sensor", l.server.Listen(run))
		if l.snapshot == nil {
			l.resume(run)
		}
	}
	if l.view != nil && l.now().After(l.view.published.Expires) { // replies already say hung; this logs it
		l.decide(overdue(l.settings, l.reading.Bus, l.now()))
		l.publish()
		l.save()
	}
	l.askForReading()
}

// resume takes up what an earlier sensor has left.
func (l *loop) resume(run safefs.Dir) {
	l.pause = state.LoadPause(run)
	if earlier := state.Latest(run); earlier != nil {
		l.snapshot = earlier.Snapshot.Recollection()
		l.jobs.reader.Recall(earlier.Holdings)
	}
}

// binaryWarning covers a host whose copy of the binary is not the one that setup checked.
func binaryWarning(trust safefs.Trust) string {
	binary, err := os.Executable()
	if err != nil || os.Geteuid() != 0 {
		return ""
	}
	return local.Distrust("root runs a binary that is not safe", trust.Check(binary))
}

func (l *loop) askForReading() {
	req := worker.NewRequest(l.settings)
	req.Condor, req.Thorough, req.Pause = l.origin.Condor, len(l.calls)+len(l.jobs.waiting) > 0, l.pause
	req.Topology = l.origin.Spool != ""
	if s := l.snapshot; s != nil && s.Status != "" && s.Status != sensor.NoGPU {
		req.Lacking = len(s.Cards) > 0 && s.Driver.Down() || slices.ContainsFunc(s.Cards, func(c sensor.Card) bool { return c.Lost != "" })
	}
	l.read(req)
}

func (l *loop) handleReading(result worker.Result) {
	// Decided first even if it is too old to report, so that its Xids are latched.
	l.decide(result.Reading)
	late := l.now().Sub(result.Time) > l.settings.Interval+l.settings.Timeout
	if late {
		l.decide(overdue(l.settings, result.Bus, l.now()))
	}
	if l.drains.fetched != nil && l.snapshot.Driver.Status != sensor.Starting {
		l.log.trouble("cannot end a drain", l.drains.apply(l.snapshot, &l.latches, l.settings.State()))
		l.decide(l.reading)
	}
	if l.placeEarlier() {
		l.decide(l.reading)
	}
	// A failed reading answers every call. A good one must be thorough, and answers only those that came before it began.
	settles := func(call control.Call) bool {
		status := result.Driver.Status
		return status != sensor.Starting && (status != sensor.OK || !result.Brief && !result.Asked.Before(call.Arrived))
	}
	answers := append(l.carryOut(settles), l.admit(settles)...)
	// The supervisor reports a driver that hangs. If the loop has been held up, as by a file server, that says nothing of the cards.
	if !late {
		l.meter()
	}
	l.publish() // before the answers, so that a client who has one sees it in the report too
	for _, a := range answers {
		if a.reply.Granted { // a job that started sooner could end, unrecorded, behind a sensor that has died
			l.recorder.OnceStored(func() { a.call.Answer(a.reply) })
		} else {
			a.call.Answer(a.reply)
		}
	}
	l.jobs.watcher.Follow(l.jobs.reader.Processes())
	l.save()
}

// decide makes the snapshot from a reading and the claims as they stand now.
func (l *loop) decide(r sensor.Reading) {
	var claims sensor.Claims
	l.claims = nil
	if len(r.Devices)+len(r.Bus)+len(r.Xids) > 0 || l.recorder.Follows() {
		claims = local.Claims(l.settings, l.origin.Spool, &l.latches, &l.jobs.reader)
		if claims.Unreadable == "" {
			l.claims = &claims
			if l.origin.Spool != "" {
				l.endLogins(claims.Jobs)
			}
		}
		claims.Orders = l.drains.orders
		l.markEarlier(claims.Jobs)
		var err error
		r.Logged, err = l.kernel.Xids(l.settings.Trust.Check, l.settings.SysfsRoot)
		l.log.trouble("cannot read the kernel's log, so some fatal Xids go unseen", err)
	}
	r.Warning = cmp.Or(r.Warning, l.warning)
	l.snapshot = sensor.Decide(r, claims, l.settings.Policy, l.snapshot)
	for i := range l.snapshot.Cards {
		if c := &l.snapshot.Cards[i]; c.Latch != nil {
			l.latches.Set(c.Identity, *c.Latch)
		}
	}
	l.reading = r
	l.reading.Xids = nil
}

// meter must come once for each new snapshot, before that is published.
func (l *loop) meter() {
	// A sensor's first snapshot has no figures, and would end each job's idle stretch.
	if !l.scheduled() || l.claims == nil || l.settings.Policy.Untrusted || l.snapshot.Driver.Status == sensor.Starting {
		return
	}
	l.describeUngranted()
	for i := range l.claims.Jobs {
		job := &l.claims.Jobs[i]
		job.Suspended = l.recorder.MayRest(job.ID) && spool.Task{Spool: l.spool(), Name: job.ID}.Suspended()
	}
	for _, summary := range l.recorder.Observe(l.snapshot, l.claims.Jobs, l.settings) {
		go func() {
			if err := summary.File.Append(summary.Text, 0); err != nil {
				l.log.Info("a job's error file gets no summary", "owner", summary.File.Owner, "path", summary.File.Path, "reason", err)
			}
		}()
	}
	var trouble error
	if status := l.recorder.Status(); status != "" && status != meter.Arriving && status != meter.Off {
		trouble = errors.New(status)
	}
	l.log.trouble("records wait on this host", trouble)
}

// publish makes the snapshot what execd and commands are told.
func (l *loop) publish() {
	limits := l.backOff.restrictions(l.now())
	limits.Keep, limits.KeptOnOffer = l.keeper.current(l.snapshot, l.now(), l.schedulingRun())
	if !l.drains.known && l.hasCards() {
		limits.Trouble = "qmaster has not yet said whether a card is drained"
	}
	if l.cell.host.Waits && l.hasCards() {
		limits.Trouble = "this host has yet to get its shepherd_cmd: run gpusensor setup --apply"
	}
	settings := l.settings
	if l.scheduled() {
		settings.Report.Notes = &loadvalue.Notes{
			Shepherds: l.cell.launchers, Unfenced: l.fences.trouble, Records: l.recorder.Status(), Orders: drain.Receipts(l.drains.orders, l.snapshot),
			Binary: l.installation.binary, Login: l.installation.login,
		}
	}
	l.view = newView(settings, state.Published{
		Origin: l.origin, PID: os.Getpid(), Host: l.follower.Source.Host, Settings: l.settings.Path,
		Latches: l.latches.Held(), Holdings: l.jobs.reader.Holdings(), Refusals: l.jobs.refused, Snapshot: *alloc.Restrict(l.forOwners(), limits),
	})
	l.post(l.view, l.snapshot.Driver.Status != sensor.Starting && l.drains.known)
}

// save writes down what has been published. Nothing waits for it, and nothing is lost if it fails.
func (l *loop) save() {
	l.log.changes(l.snapshot)
	if l.hasCards() {
		l.log.trouble("cannot keep a copy of the drains from qmaster", l.drains.save(l.settings.State()))
	}
	err := l.latches.Save(l.settings.Run())
	if err == nil && l.pause.Reading() != nil && state.LoadPause(l.settings.Run()) == nil {
		err = state.SavePause(l.settings.Run(), *l.pause)
	}
	if l.scheduled() && err == nil {
		err = state.Publish(l.settings.Run(), l.view.published)
	}
	l.log.trouble(unwritable, err)
}
