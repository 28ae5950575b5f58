package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"gpusensor/cmd/internal/state"
	"gpusensor/nvmlx"
	"gpusensor/sensor"
)

const (
	// maxProcesses allows one fresh try beside a worker that SIGKILL did not end, and no more.
	maxProcesses = 2
	maxXids      = 1000 // for one card between two readings

	// The size of the bus is checked after this many intervals, or at each while a card is missing.
	countIntervals = 6
	// NVML lists the cards once, so a worker that lacks one, or the driver, is replaced after this many.
	renewIntervals = 12
	// Where a start is slow, it waits for this many times as long, since no card is offered during one.
	renewStarts = 100
	// A host with no card is probed after this many, or when its bus changes.
	restIntervals = 120
	// A start that is cut short must begin again, so it gets this many timeouts, and twice as many each time, up to mostDoublings.
	startTimeouts, mostDoublings = 10, 3
)

// Result is a reading, or a failure in the form of one.
type Result struct {
	sensor.Reading
	Asked time.Time // the reading holds nothing from before this, unless it is Brief
	Brief bool      // it may have earlier values of the figures that change slowly
}

// phase is where the worker's life stands.
type phase int

const (
	absent  phase = iota // there is no worker: none has been needed yet, it has ended, or a pause is in force
	resting              // there is none, since the host has no card
	idle
	reading
	overdue // reading, and reported as hung
)

// Supervisor owns the worker's whole life: it starts, asks, replaces and ends it. All that
// happens in one goroutine, which the channels connect to its user.
type Supervisor struct {
	// Results has one for each request, apart from those that came during a reading, which share
	// the next. Before the first, it has one with the status starting and the cards on the bus.
	Results <-chan Result

	results  chan Result
	requests chan Request
	cancel   context.CancelFunc
	ended    chan struct{}

	phase    phase
	live     *process
	stuck    []*process
	request  Request  // the latest that was begun
	next     *Request // one that came during a reading
	asked    time.Time
	progress time.Time // when a call last returned
	counted  time.Time // when the devices on the bus were last counted
	answered bool      // there has been a result other than starting
	queued   bool      // the worker had to wait its turn

	startBegan  time.Time     // zero unless the worker is starting the driver or a card
	running     bool          // it has done so
	slowStart   time.Duration // how long that took, if it was more than the timeout
	hungRunning bool          // the driver has hung after a start, and has not answered since
	cutShort    int           // starts in a row

	rest    sensor.Reading // what a host with no card last gave
	busSize int            // at that time
	bus     []sensor.BusCard
	xids    map[string][]int // not yet handed on
	windows sensor.Windows
}

// Supervise returns a supervisor that has no worker until it is asked for a reading.
func Supervise() *Supervisor {
	ctx, cancel := context.WithCancel(context.Background())
	results := make(chan Result)
	s := &Supervisor{Results: results, results: results, requests: make(chan Request, 1), cancel: cancel, ended: make(chan struct{})}
	go s.run(ctx)
	return s
}

// Ask requests a reading, and never waits. One goroutine may call it.
func (s *Supervisor) Ask(req Request) {
	select {
	case waiting := <-s.requests:
		req = req.joining(&waiting)
	default:
	}
	s.requests <- req
}

// Stop ends the worker, and returns the Xids that no result has carried.
func (s *Supervisor) Stop() map[string][]int {
	s.cancel()
	<-s.ended
	return s.xids
}

func (s *Supervisor) run(ctx context.Context) {
	defer close(s.ended)
	defer s.dismiss()
	for {
		var messages <-chan message
		var ended <-chan struct{}
		var deadline <-chan time.Time
		if s.live != nil {
			messages, ended = s.live.messages, s.live.ended
		}
		if s.phase == reading {
			deadline = time.After(time.Until(s.asked.Add(s.request.Timeout)))
		}
		select {
		case <-ctx.Done():
			return
		case req := <-s.requests:
			s.take(ctx, req)
		case m := <-messages:
			s.receive(ctx, m)
		case <-deadline:
			s.phase = overdue
			s.reportHang(ctx)
		case <-ended:
			reason := "the worker that reads the driver ended: " + s.live.cause()
			s.dismiss()
			s.fail(ctx, sensor.Crashed, reason)
		}
		if next := s.next; next != nil && s.phase != reading && s.phase != overdue {
			s.next = nil
			s.take(ctx, *next)
		}
	}
}

// take acts on a request.
func (s *Supervisor) take(ctx context.Context, req Request) {
	req.CountBus = req.Lacking || time.Since(s.counted) >= countIntervals*req.Interval
	// The first worker runs even in a pause, for the bus alone.
	if paused := cmp.Or(req.Pause.Reading(), state.Paused(req.Run)); paused != nil && s.answered {
		s.asked, s.next = time.Now(), nil
		s.report(ctx, *paused) // first, so that the offer is withdrawn before pause returns
		s.dismiss()
		return
	}
	if s.phase == overdue {
		s.reportHang(ctx)
	}
	if s.needsNewWorker(req) {
		if !s.startBegan.IsZero() {
			s.cutShort = min(s.cutShort+1, mostDoublings)
		}
		s.dismiss()
	}
	switch s.phase {
	case reading, overdue:
		s.next = new(req.joining(s.next))
	case resting:
		s.asked = time.Now()
		again := s.rest
		again.Time = s.asked
		s.report(ctx, again)
	default:
		s.begin(ctx, req.joining(s.next))
	}
	if req.CountBus && s.next == nil {
		s.counted = time.Now()
	}
}

// needsNewWorker reports whether the request calls for a new worker.
func (s *Supervisor) needsNewWorker(req Request) bool {
	if s.phase != absent && req.Setup != s.request.Setup {
		return true
	}
	if !s.startBegan.IsZero() && time.Since(s.startBegan) < startTimeouts*req.Timeout<<s.cutShort {
		return false
	}
	switch s.phase {
	case overdue:
		return time.Since(s.progress) >= req.Timeout
	case resting:
		return req.Lacking || time.Since(s.rest.Time) > restIntervals*req.Interval || req.CountBus && nvmlx.BusSize(req.SysfsRoot) != s.busSize
	case idle: // a working one is not risked beside a stuck one
		return req.Lacking && time.Since(s.live.started) > max(renewIntervals*req.Interval, 2*req.Timeout, renewStarts*s.slowStart) && !slices.ContainsFunc(s.stuck, (*process).exists)
	}
	return false
}

func (s *Supervisor) begin(ctx context.Context, req Request) {
	s.request, s.next, s.asked, s.progress = req, nil, time.Now(), time.Now()
	if s.live == nil {
		s.stuck = slices.DeleteFunc(s.stuck, func(p *process) bool { return !p.exists() })
		if len(s.stuck) >= maxProcesses {
			s.fail(ctx, sensor.Hung, fmt.Sprintf("%d earlier workers are stuck in the driver", maxProcesses))
			return
		}
		var err error
		if s.live, err = start(); err != nil {
			s.fail(ctx, sensor.Crashed, "cannot start a process to read the driver: "+err.Error())
			return
		}
	}
	if !s.running && s.startBegan.IsZero() {
		s.startBegan = time.Now()
	}
	s.phase, req.Persistence = reading, !s.running || s.slowStart > 0
	_ = json.NewEncoder(s.live.requests).Encode(req) // if the worker has died, its ending is reported
}

func (s *Supervisor) receive(ctx context.Context, m message) {
	if m.Xid == nil {
		s.progress = time.Now()
	}
	switch {
	case m.Xid != nil:
		s.note(*m.Xid)
	case m.Queued:
		s.queued = true
	case m.Outdated:
		s.dismiss()
		s.begin(ctx, s.request.joining(s.next))
	case m.Bus != nil:
		s.bus = *m.Bus
		if !s.answered {
			s.fail(ctx, sensor.Starting, "waiting for the driver's first answer")
		}
	case m.Reading != nil:
		if s.phase == overdue && s.next != nil {
			s.next.Lacking = false // it was the hang that made the driver seem missing
		}
		s.phase = idle
		r := *m.Reading
		s.followStart(r.Driver.Status == sensor.OK, m.Starting)
		r.Driver.SlowStart = s.slowStart
		s.report(ctx, r)
		switch {
		case r.Driver.Status == sensor.Paused:
			s.dismiss()
		case len(s.bus)+len(r.Devices) == 0 && r.Warning == "" && !s.request.Lacking:
			s.dismiss()
			s.phase, s.rest, s.busSize = resting, r, nvmlx.BusSize(s.request.SysfsRoot)
		}
	}
}

func (s *Supervisor) followStart(driverAnswers, cardStarts bool) {
	if s.hungRunning = false; s.running || driverAnswers && cardStarts {
		return
	}
	if took := time.Since(s.startBegan); driverAnswers {
		s.running, s.cutShort = true, 0
		if took > s.request.Timeout {
			s.slowStart = took
		}
	}
	s.startBegan = time.Time{}
}

func (s *Supervisor) note(x xid) {
	if s.xids == nil {
		s.xids = map[string][]int{}
	}
	if codes := s.xids[x.UUID]; len(codes) < maxXids || !slices.Contains(codes, x.Code) {
		s.xids[x.UUID] = append(codes, x.Code)
	}
}

func (s *Supervisor) dismiss() {
	if s.live != nil && !s.live.kill() {
		s.stuck = append(s.stuck, s.live)
	}
	s.phase, s.live, s.running, s.startBegan, s.slowStart = absent, nil, false, time.Time{}, 0
}

func (s *Supervisor) reportHang(ctx context.Context) {
	reason := fmt.Sprintf("the driver has not answered within %v", s.request.Timeout)
	if s.hungRunning = s.hungRunning || s.running; !s.hungRunning {
		reason += ", and may still be starting: if so, " + sensor.PersistenceAdvice
	}
	s.fail(ctx, sensor.Hung, reason)
}

func (s *Supervisor) fail(ctx context.Context, status sensor.Status, reason string) {
	s.report(ctx, sensor.Reading{Time: time.Now(), Driver: sensor.Driver{Status: status, Reason: reason}})
}

// report adds to r what is known apart from any reading, and hands it on.
func (s *Supervisor) report(ctx context.Context, r sensor.Reading) {
	s.answered = s.answered || r.Driver.Status != sensor.Starting
	r.Bus, r.Xids = s.bus, s.xids
	s.windows.Apply(&r, s.request.Window)
	select {
	case s.results <- Result{r, s.asked, !s.request.Thorough && len(r.Devices) > 0}:
		s.xids = nil
	case <-ctx.Done():
	}
}

// Probe takes one reading with a worker of its own, within the request's timeout.
func Probe(req Request) sensor.Reading {
	s := Supervise()
	s.Ask(req)
	r := <-s.Results
	for r.Driver.Status == sensor.Starting {
		r = <-s.Results
	}
	s.Stop()
	if s.queued && r.Driver.Status == sensor.Hung {
		r.Driver = sensor.Driver{Status: sensor.Starting, Reason: "the time ran out behind other readings of a slow driver"}
	}
	return r.Reading
}
