package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"gpusensor/sensor"
)

// maxProcesses allows one fresh try beside a worker that SIGKILL did not end, and no more.
const maxProcesses = 2

// Supervisor keeps a worker running, and turns its failures into readings. The zero value is ready.
// One goroutine owns it.
type Supervisor struct {
	live  *process
	stuck []*process

	bus      []sensor.BusCard
	xids     map[string][]int // not yet handed on
	windows  sensor.Windows
	asked    time.Time // zero unless a reading is awaited
	progress time.Time
	late     bool // it has been reported as a hang
	queued   bool // the worker had to wait its turn
	answered bool // there has been a reading or a failure
}

// Cycle asks for a reading, unless one is still awaited, and until ctx ends hands deliver whatever
// becomes known: the reading, a hang or a crash, and before the first of those, the cards on the bus.
func (s *Supervisor) Cycle(ctx context.Context, req Request, deliver func(sensor.Reading)) {
	report := func(r sensor.Reading) {
		r = s.Complete(r)
		s.answered = s.answered || r.Driver.Status != sensor.Starting
		s.windows.Apply(&r, req.Window)
		deliver(r)
	}
	fail := func(status sensor.Status, reason string) {
		report(sensor.Reading{Time: time.Now(), Driver: sensor.Driver{Status: status, Reason: reason}})
	}
	hung := func() { fail(sensor.Hung, fmt.Sprintf("the driver has not answered within %v", req.Timeout)) }
	ask := func() {
		if status, err := s.ask(req); err != nil {
			fail(status, err.Error())
		}
	}

	if s.live != nil && (s.live.setup != req.Setup || s.late && time.Since(s.progress) >= req.Timeout) {
		s.dismiss()
	}
	if s.late {
		hung()
	}
	if s.asked.IsZero() {
		ask()
	}
	for s.live != nil {
		var overdue <-chan time.Time
		if !s.asked.IsZero() && !s.late {
			overdue = time.After(time.Until(s.asked.Add(req.Timeout)))
		}
		select {
		case <-ctx.Done():
			return
		case <-overdue:
			s.late = true
			hung()
		case <-s.live.ended:
			reason := "the process that reads the driver ended: " + s.live.cause()
			s.Stop()
			fail(sensor.Crashed, reason)
		case m := <-s.live.messages:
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
				ask()
			case m.Reading != nil:
				s.asked, s.late = time.Time{}, false
				report(*m.Reading)
			case m.Bus != nil:
				if s.bus = *m.Bus; !s.answered {
					fail(sensor.Starting, "waiting for the driver's first answer")
				}
			}
		}
	}
	<-ctx.Done()
}

func (s *Supervisor) ask(req Request) (sensor.Status, error) {
	if s.live == nil {
		if s.countStuck() >= maxProcesses {
			return sensor.Hung, fmt.Errorf("%d earlier readers are stuck in the driver", maxProcesses)
		}
		p, err := start(req.Setup)
		if err != nil {
			return sensor.Crashed, fmt.Errorf("cannot start a process to read the driver: %w", err)
		}
		s.live = p
	}
	s.asked, s.progress = time.Now(), time.Now()
	_ = json.NewEncoder(s.live.requests).Encode(req) // if the worker has died, its ending is reported
	return sensor.OK, nil
}

func (s *Supervisor) countStuck() int {
	s.stuck = slices.DeleteFunc(s.stuck, (*process).gone)
	return len(s.stuck)
}

// Renew ends an idle worker that is older than age. NVML lists the cards once, at Init, so a
// card that has come back may only show to a new one. A working one is not risked beside a stuck one.
func (s *Supervisor) Renew(age time.Duration) {
	if s.live != nil && s.asked.IsZero() && time.Since(s.live.started) > age && s.countStuck() == 0 {
		s.dismiss()
	}
}

// Stop lets go of the driver. A later Cycle takes it up again.
func (s *Supervisor) Stop() {
	s.dismiss()
	s.late = false
}

func (s *Supervisor) dismiss() {
	if s.live != nil && !s.live.kill() {
		s.stuck = append(s.stuck, s.live)
	}
	s.live, s.asked = nil, time.Time{}
}

func (s *Supervisor) note(x xid) {
	if s.xids == nil {
		s.xids = map[string][]int{}
	}
	if !slices.Contains(s.xids[x.UUID], x.Code) {
		s.xids[x.UUID] = append(s.xids[x.UUID], x.Code)
	}
}

// Complete adds to r what is known apart from any reading: the bus, and the Xids since the last one.
func (s *Supervisor) Complete(r sensor.Reading) sensor.Reading {
	r.Bus, r.Xids, s.xids = s.bus, s.xids, nil
	return r
}

// Probe takes one reading with a worker of its own, within the request's timeout.
func Probe(req Request) (reading sensor.Reading) {
	ctx, done := context.WithCancel(context.Background())
	defer done()
	var s Supervisor
	defer s.Stop()
	s.Cycle(ctx, req, func(r sensor.Reading) {
		if r.Driver.Status != sensor.Starting && ctx.Err() == nil {
			reading = r
			done()
		}
	})
	if s.queued && reading.Driver.Status == sensor.Hung {
		reading.Driver = sensor.Driver{Status: sensor.Starting, Reason: "the time ran out behind other readings of a slow driver"}
	}
	return reading
}
