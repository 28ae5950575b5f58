package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"gpusensor/cmd/internal/assign"
	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/orders"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/kernellog"
	"gpusensor/cmd/internal/local"
	"gpusensor/cmd/internal/socket"
	"gpusensor/cmd/internal/store"
	"gpusensor/cmd/internal/worker"
	"gpusensor/sensor"
)

const (
	unwritable = "cannot write to run_dir"
	// watchTime is how soon the end of a job with a grant is noticed, and a waiting job tried again.
	watchTime = 100 * time.Millisecond
)

// judge owns the host's state. All its fields belong to the goroutine that calls run.
type judge struct {
	origin         store.Origin // zero for a sensor started by hand
	post           func(*View)
	log            *journal
	server         *socket.Server
	worker         *worker.Supervisor
	ticks          *time.Timer
	watch          <-chan time.Time // nil while there is nothing to watch
	reportInterval func() time.Duration
	listed         *atomic.Pointer[gridengine.Object] // for leftovers

	follower config.Follower
	settings config.Settings
	warning  string // about the paths that the sensor depends on
	kernel   kernellog.Log
	latches  store.Latches
	pause    *store.Pause
	jobs     spool.Reader
	orders   []socket.Order // waiting for a reading

	cell
	drains
	guests
	fencing
	metering
	applications []application
	refusals     assign.Refusals
	refused      int // jobs, since the sensor began

	reading  sensor.Reading // the latest, without its events
	snapshot *sensor.Snapshot
	view     *View
	indices  int // one more than the highest that a card has had
}

func (j *judge) scheduled() bool { return j.origin != store.Origin{} }

func (j *judge) inCell() bool { return j.origin.Spool != "" && j.origin.Common != "" }

func (j *judge) run(ctx context.Context) {
	j.worker, j.ticks = worker.Supervise(), time.NewTimer(0)
	j.state, j.renewed = new(assign.CellState), make(chan *assign.CellState, 1)
	j.fetched, j.heard = make(chan fetch, 1), !j.inCell()
	j.classic = gridengine.SpoolsAsText(j.origin.Common)
	j.recorder.Spool, j.recorder.Warn = j.origin.Spool, func(what string, reason error) { j.log.Warn(what, "reason", reason) }
	defer j.recorder.Close()
	for ctx.Err() == nil {
		j.step(ctx)
	}
	j.server.Close()
	// An Xid since the last reading must not end with this sensor.
	if xids := j.worker.Stop(); len(xids) > 0 {
		last := overdue(j.settings, j.reading.Bus)
		last.Xids = xids
		j.decide(last)
		j.log.trouble(unwritable, j.latches.Save(j.settings.Run()))
	}
}

func (j *judge) step(ctx context.Context) {
	defer func() {
		// The sensor must not exit, since execd can spin on that. The last report expires by itself.
		if cause := recover(); cause != nil {
			j.log.trouble("internal error", fmt.Errorf("%v", cause))
			j.ticks.Reset(time.Second)
		}
	}()
	select {
	case <-ctx.Done():
	case <-j.ticks.C:
		j.tick()
	case order := <-j.server.Orders:
		j.accept(order)
	case result := <-j.worker.Results:
		j.take(result)
	case state := <-j.renewed:
		j.learn(state)
	case f := <-j.fetched:
		j.hear(f)
	case <-j.guestTimer:
		j.lookForGuests()
	case <-j.watch:
		j.watch = nil
		if ended := j.jobs.Ended(); ended || len(j.applications) > 0 {
			j.ask()
		}
	}
	if j.watch == nil && len(j.applications)+len(j.jobs.Holdings()) > 0 {
		j.watch = time.After(watchTime)
	}
}

// tick does what is due at each interval.
func (j *judge) tick() {
	j.settings = j.follower.Current()
	j.settings.Report.Classic = j.classic
	j.ticks.Reset(j.follower.Within(j.settings.Interval))
	j.log.follow(j.settings)

	run := j.settings.Run()
	// Other faults of run_dir and the log file are reported when writing fails.
	j.warning = cmp.Or(local.Distrust("run_dir is not used", run.Make()), local.Distrust("the log goes to syslog", j.settings.CheckLog()))
	if j.origin.Spool != "" {
		j.followCell()
	}
	if j.inCell() {
		j.fetchOrders()
	}
	if j.fenceErr != nil {
		j.warning = cmp.Or(j.warning, "jobs are not fenced: "+j.unfenced())
	}
	if j.scheduled() {
		j.warning = cmp.Or(j.warning, j.binaryWarning())
		j.log.trouble("commands cannot reach the sensor", j.server.Listen(run))
		if j.snapshot == nil {
			j.pause = store.LoadPause(run)
			if earlier := store.Latest(run); earlier != nil {
				j.snapshot = earlier.Snapshot.Recollection()
				j.jobs.Recall(earlier.Holdings)
			}
		}
	}
	if j.view != nil && time.Now().After(j.view.expires) { // replies already say hung; this logs it
		j.decide(overdue(j.settings, j.reading.Bus))
		j.meter()
		j.publish()
		j.record()
	}
	j.ask()
}

// binaryWarning covers a host whose copy of the binary is not the one that setup checked.
func (j *judge) binaryWarning() string {
	binary, err := os.Executable()
	if err != nil || os.Geteuid() != 0 {
		return ""
	}
	return local.Distrust("root runs a binary that is not safe", j.settings.Trust.Check(binary))
}

func (j *judge) ask() {
	req := worker.NewRequest(j.settings)
	req.Condor, req.Thorough, req.Pause = j.origin.Condor, len(j.orders)+len(j.applications) > 0, j.pause
	req.Topology = j.origin.Spool != ""
	if s := j.snapshot; s != nil && s.Status != "" && s.Status != sensor.NoGPU {
		req.Lacking = len(s.Cards) > 0 && s.Driver.Down() || slices.ContainsFunc(s.Cards, func(c sensor.Card) bool { return c.Lost != "" })
	}
	j.worker.Ask(req)
}

func (j *judge) take(result worker.Result) {
	// Judged first even if it is too old to report, so that its Xids are latched.
	j.decide(result.Reading)
	if time.Since(result.Time) > j.settings.Interval+j.settings.Timeout {
		j.decide(overdue(j.settings, result.Bus))
	}
	j.obey()
	// A failed reading answers every order. A good one must be thorough, and answers only those that came before it began.
	settles := func(order socket.Order) bool {
		status := result.Driver.Status
		return status != sensor.Starting && (status != sensor.OK || !result.Brief && !result.Asked.Before(order.Came))
	}
	answerOrders, answerJobs := j.carryOut(settles), j.admit(settles)
	j.meter()
	j.publish() // before the answers, so that a client who has one sees it in the report too
	answerOrders()
	answerJobs()
	j.record()
}

// decide makes the snapshot from a reading and the claims as they stand now.
func (j *judge) decide(r sensor.Reading) {
	var claims sensor.Claims
	j.claims = nil
	if len(r.Devices)+len(r.Bus)+len(r.Xids) > 0 || j.recorder.Follows() {
		claims = local.Claims(j.settings, j.origin.Spool, &j.latches, &j.jobs)
		if claims.Unreadable == "" {
			j.claims = &claims
		}
		claims.Orders = j.ordered
		var err error
		r.Logged, err = j.kernel.Xids(j.settings.Trust, j.settings.SysfsRoot)
		j.log.trouble("cannot read the kernel's log, so some fatal Xids go unseen", err)
	}
	r.Warning = cmp.Or(r.Warning, j.warning)
	j.snapshot = sensor.Decide(r, claims, j.settings.Policy, j.snapshot)
	for i := range j.snapshot.Cards {
		c := &j.snapshot.Cards[i]
		j.indices = max(j.indices, c.Index+1)
		if c.Latch != nil {
			j.latches.Set(c.Identity, *c.Latch)
		}
	}
	j.noteFreeCards()
	j.reading = r
	j.reading.Xids = nil
}

// publish makes the snapshot what execd and commands are told.
func (j *judge) publish() {
	settings, terms := j.settings, j.refusals.Terms()
	settings.Report.Shepherds, settings.Report.Unfenced, settings.Report.Records = j.shepherds, j.unfenced(), j.recorder.Status()
	terms.Waiting, terms.KeepFor = j.demand.Waiting, j.demand.KeepFor
	settings.Report.Orders = orders.Receipts(j.ordered, j.snapshot)
	if !j.heard && len(j.snapshot.Cards) > 0 {
		terms.Trouble = "qmaster has not yet said whether a card is drained"
	}
	j.view = newView(settings, store.Published{
		Origin: j.origin, PID: os.Getpid(), Host: j.follower.Source.Host, Settings: j.settings.Path,
		Latches: j.latches.Held(), Holdings: j.jobs.Holdings(), Refusals: j.refused, Snapshot: *j.snapshot,
	}, terms)
	j.view.sharesChance = j.chanceOfShares()
	j.post(j.view)
}

// record writes down what has been published. Nothing waits for it, and nothing is lost if it fails.
func (j *judge) record() {
	j.log.changes(j.snapshot)
	j.saveOrders()
	err := j.latches.Save(j.settings.Run())
	if err == nil && j.pause.Reading() != nil && store.LoadPause(j.settings.Run()) == nil {
		err = store.SavePause(j.settings.Run(), *j.pause)
	}
	if j.scheduled() && err == nil {
		err = store.Publish(j.settings.Run(), j.view.published)
	}
	j.log.trouble(unwritable, err)
}
