// Package daemon is the sampler: it follows the settings, takes readings, and keeps a report ready in memory.
package daemon

import (
	"context"
	"fmt"
	"maps"
	"os"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/spool"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/survey"
	"gpusensor/cmd/internal/worker"
	"gpusensor/nvmlx"
	"gpusensor/sensor"
)

const (
	// The size of the bus is checked after this many intervals, or at each while a card is missing.
	countIntervals = 6
	// A worker that lacks a card or the driver is replaced after this many intervals.
	renewIntervals = 12
	// A host with no card is probed after this many, or when its bus changes.
	restIntervals = 120

	unwritable = "cannot write to run_dir"
)

// sampler's fields all belong to the goroutine that calls run.
type sampler struct {
	source config.Source
	origin state.Origin // zero for a sensor started by hand
	post   func(*View)
	log    *journal

	cycles     int
	stamp      config.Stamp // of the file that was last read well
	settings   config.Settings
	trusted    bool // a valid settings file has been read
	supervisor worker.Supervisor
	jobs       spool.Reader
	previous   *sensor.Snapshot
	expires    time.Time // when the report made from previous does
	unsaved    map[string]sensor.Latch
	rest       *rest
}

// rest is the reading of a host with no card, which is repeated without a worker.
type rest struct {
	reading sensor.Reading
	setup   worker.Setup
	busSize int
}

func (s *sampler) run(ctx context.Context) {
	defer s.supervisor.Stop()
	for ctx.Err() == nil {
		s.cycle(ctx)
	}
	// An Xid since the last reading must not end with this sensor.
	if r := s.supervisor.Complete(overdue(s.settings, nil)); len(r.Xids) > 0 {
		s.decide(r)
		s.log.trouble(unwritable, s.saveLatches())
	}
}

func (s *sampler) cycle(parent context.Context) {
	began := time.Now()
	defer func() {
		// Whatever has gone wrong, an exit would be worse. The last report expires by itself.
		if cause := recover(); cause != nil {
			s.log.trouble("internal error", fmt.Errorf("%v", cause))
			s.supervisor.Stop()
			select {
			case <-parent.Done():
			case <-time.After(time.Second):
			}
		}
	}()
	s.followSettings()
	ctx, cancel := context.WithDeadline(parent, began.Add(s.settings.Interval))
	defer cancel()

	req := worker.NewRequest(s.settings)
	s.cycles++
	req.Condor, req.CountBus = s.origin.Condor, s.cycles%countIntervals == 0 || s.lacking()
	if r := s.standIn(req); r != nil {
		s.publish(s.supervisor.Complete(*r)) // first, so that the offer is gone by the time that pause returns
		s.supervisor.Stop()
		<-ctx.Done()
		return
	}
	if time.Now().After(s.expires) && !s.expires.IsZero() { // replies have said so already; this logs it
		s.publish(s.supervisor.Complete(overdue(s.settings, nil)))
	}
	if s.lacking() {
		s.supervisor.Renew(max(renewIntervals*s.settings.Interval, 2*s.settings.Timeout))
	}
	_ = os.MkdirAll(s.settings.RunDir, 0o755) // for the worker's mark; writing there reports any trouble
	s.supervisor.Cycle(ctx, req, func(r sensor.Reading) {
		s.publish(r)
		if s.previous.Status == sensor.NoGPU && len(r.Bus)+len(r.Devices) == 0 && r.Warning == "" {
			s.rest = &rest{r, req.Setup, nvmlx.BusSize(req.SysfsRoot)}
		}
	})
}

func (s *sampler) followSettings() {
	stamp, settled := s.source.Stamp()
	if s.trusted && s.settings.Policy.Problem == "" && settled && stamp == s.stamp {
		return
	}
	if s.stamp = stamp; !settled {
		s.stamp = config.Stamp{}
	}
	loaded, err := s.source.Load()
	s.trusted = s.trusted || err == nil
	if err == nil || !s.trusted {
		s.settings = loaded
	}
	if err != nil {
		s.settings.Policy.Problem, s.settings.Policy.Untrusted = err.Error(), !s.trusted
	}
	s.log.follow(s.settings)
	if s.previous == nil && s.scheduled() {
		if earlier := state.Latest(s.settings.RunDir); earlier != nil {
			s.previous = earlier.Snapshot.Recollection()
		}
	}
}

func (s *sampler) scheduled() bool { return s.origin != state.Origin{} }

// standIn returns the reading to report when the driver is not to be asked.
func (s *sampler) standIn(req worker.Request) *sensor.Reading {
	// The first worker runs even in a pause, for the bus alone.
	if r := state.Paused(s.settings.RunDir); r != nil && s.previous != nil && s.previous.Status != "" {
		return r
	}
	if s.rest == nil || s.rest.setup != req.Setup || req.CountBus && s.rest.busSize != nvmlx.BusSize(req.SysfsRoot) ||
		time.Since(s.rest.reading.Time) > restIntervals*s.settings.Interval {
		s.rest = nil
		return nil
	}
	r := s.rest.reading
	r.Time = time.Now()
	return &r
}

// lacking reports whether a new worker might see more than the present one.
func (s *sampler) lacking() bool {
	if s.previous == nil {
		return false
	}
	for i := range s.previous.Cards {
		if s.previous.Cards[i].Lost != "" {
			return true
		}
	}
	return s.previous.Driver.Down()
}

func (s *sampler) publish(r sensor.Reading) {
	// Judged first even if it is too old to report, so that its Xids are latched.
	if s.decide(r); time.Since(r.Time) > s.settings.Interval+s.settings.Timeout {
		s.decide(overdue(s.settings, r.Bus))
	}
	view := newView(s.previous, s.settings)
	s.post(view)
	s.expires = view.expires
	s.log.changes(s.previous)

	err := s.saveLatches()
	if s.scheduled() && err == nil {
		err = state.Publish(s.settings.RunDir, state.Published{
			Origin: s.origin, PID: os.Getpid(), Host: s.source.Host, Settings: s.settings.Path,
			Expires: view.expires, Snapshot: *s.previous,
		})
	}
	s.log.trouble(unwritable, err)
}

func (s *sampler) saveLatches() error {
	for key, latch := range s.unsaved {
		if err := state.SaveLatch(s.settings.RunDir, key, latch); err != nil {
			return err
		}
		delete(s.unsaved, key)
	}
	return nil
}

func (s *sampler) decide(r sensor.Reading) {
	var claims sensor.Claims
	if len(r.Devices)+len(r.Xids) > 0 {
		claims = survey.Claims(s.settings, s.origin.Spool, &s.jobs)
		maps.Copy(claims.Latches, s.unsaved)
	}
	s.previous = sensor.Decide(r, claims, s.settings.Policy, s.previous)
	for i := range s.previous.Cards {
		if c := &s.previous.Cards[i]; c.Latch != nil && c.Key() != "" {
			s.unsaved[c.Key()] = *c.Latch
		}
	}
}
