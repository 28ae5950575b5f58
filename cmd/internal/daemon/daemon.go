// Package daemon is the running sensor: it follows the settings, decides on each reading, grants cards, and keeps a report ready in memory.
package daemon

import (
	"context"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/worker"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

const (
	// firstReadingWait stays under the second that execd waits for a reply.
	firstReadingWait = 800 * time.Millisecond
	stopWait         = 500 * time.Millisecond
	// longestReportInterval keeps one stall of execd from being taken for its usual interval.
	longestReportInterval = 2 * time.Minute
)

// Daemon is a running sensor.
type Daemon struct {
	view       atomic.Pointer[View]
	awaitFirst func()
	cancel     context.CancelFunc
	stopped    chan struct{}

	reported       time.Time // it belongs to the caller of Report
	reportInterval atomic.Int64
}

// Start begins sampling and returns at once. If observe is not nil, the loop calls it with each view.
func Start(source config.Source, origin state.Origin, observe func(*View)) *Daemon {
	runtime.GOMAXPROCS(2)  // on a large host, one for each core would cost memory and do nothing
	debug.SetGCPercent(50) // halves the smallest heap, of 4 MiB
	ctx, cancel := context.WithCancel(context.Background())
	d := &Daemon{cancel: cancel, stopped: make(chan struct{})}
	source.Host = source.Defaults().Report.Host
	starting := sensor.Reading{Time: time.Now(), Driver: sensor.Driver{Status: sensor.Starting}}
	d.view.Store(newView(firstSettings(source, origin), state.Published{
		Origin: origin, Host: source.Host, Snapshot: *sensor.Decide(starting, sensor.Claims{}, sensor.Policy{}, nil),
	}))

	read := make(chan struct{})
	markRead := sync.OnceFunc(func() { close(read) })
	d.awaitFirst = sync.OnceFunc(func() {
		select {
		case <-read:
		case <-time.After(firstReadingWait):
		}
	})
	supervisor := worker.Supervise()
	l := newLoop(source, origin, outside{
		now: time.Now, qmaster: commands{origin.Common}, read: supervisor.Ask,
		server:         control.NewServer(func() []byte { return d.Current().look() }),
		reportInterval: func() time.Duration { return time.Duration(d.reportInterval.Load()) },
		post: func(v *View, complete bool) {
			d.view.Store(v)
			if complete {
				markRead()
			}
			if observe != nil {
				observe(v)
			}
		},
	})
	go func() {
		defer close(d.stopped)
		l.run(ctx, supervisor)
	}()
	return d
}

// firstSettings are for the report that stands until the settings have been read. Even that must hold no name that the site forces.
func firstSettings(source config.Source, origin state.Origin) config.Settings {
	settings := source.Defaults()
	if origin.Spool != "" && origin.Common != "" {
		policy, _ := (&sge.Cell{Common: origin.Common}).Policy() // the loop logs a failure
		settings.Report.Omit = policy.Omitted(policy.For(source.Host))
		settings.Report.Notes = &loadvalue.Notes{Shepherds: sge.Shepherds(origin.Common), Binary: config.Version()}
	}
	return settings
}

// Current returns what is true now, from memory. Only the first call can wait, briefly, for a first reading.
func (d *Daemon) Current() *View {
	d.awaitFirst()
	v := d.view.Load()
	if time.Until(v.published.Expires) < 0 {
		return v.expired()
	}
	return v
}

// Report returns the next reply to execd.
func (d *Daemon) Report() []byte {
	now := time.Now()
	if !d.reported.IsZero() {
		d.reportInterval.Store(int64(min(now.Sub(d.reported), longestReportInterval)))
	}
	d.reported = now
	return d.Current().Report
}

// Stop ends the worker and returns promptly, whatever hangs.
func (d *Daemon) Stop() {
	d.cancel()
	select {
	case <-d.stopped:
	case <-time.After(stopWait):
	}
}
