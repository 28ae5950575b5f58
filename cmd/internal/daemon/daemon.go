// Package daemon is the running sensor: it follows the settings, judges each reading, and keeps a report ready in memory.
package daemon

import (
	"context"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/socket"
	"gpusensor/cmd/internal/store"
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
	log        *journal

	sharesTurn     atomic.Bool // in the last report
	reported       time.Time   // when that was; it belongs to the caller of Report
	reportInterval atomic.Int64
	leftovers      leftovers
}

// Start begins sampling and returns at once. If observe is not nil, the judge calls it with each view.
func Start(source config.Source, origin store.Origin, observe func(*View)) *Daemon {
	runtime.GOMAXPROCS(2)  // on a large host, one for each core would cost memory and do nothing
	debug.SetGCPercent(50) // halves the smallest heap, of 4 MiB
	ctx, cancel := context.WithCancel(context.Background())
	d := &Daemon{cancel: cancel, stopped: make(chan struct{}), log: newJournal()}
	source.Host = source.Defaults().Report.Host
	starting := sensor.Reading{Time: time.Now(), Driver: sensor.Driver{Status: sensor.Starting}}
	d.view.Store(newView(source.Defaults(), store.Published{
		Origin: origin, Host: source.Host, Snapshot: *sensor.Decide(starting, sensor.Claims{}, sensor.Policy{}, nil),
	}, sensor.Terms{}))

	read := make(chan struct{})
	markRead := sync.OnceFunc(func() { close(read) })
	d.awaitFirst = sync.OnceFunc(func() {
		select {
		case <-read:
		case <-time.After(firstReadingWait):
		}
	})
	j := &judge{follower: config.Follower{Source: source}, origin: origin, log: d.log, listed: &d.leftovers.listed}
	j.reportInterval = func() time.Duration { return time.Duration(d.reportInterval.Load()) }
	j.server = socket.NewServer(func() []byte { return d.Current().look() })
	j.post = func(v *View) {
		d.view.Store(v)
		if v.Snapshot.Driver.Status != sensor.Starting && j.heard {
			markRead()
		}
		if observe != nil {
			observe(v)
		}
	}
	go func() {
		defer close(d.stopped)
		j.run(ctx)
		d.log.flush()
	}()
	return d
}

// Current returns what is true now, from memory. Only the first call can wait, briefly, for a first reading.
func (d *Daemon) Current() *View {
	d.awaitFirst()
	v := d.view.Load()
	if time.Until(v.expires) < 0 {
		return v.expired()
	}
	if d.sharesTurn.Load() {
		return v.forShares
	}
	return v
}

// Report returns the next reply to execd. Whose turn it is goes by chance, since strict turns would
// starve one kind of job wherever the scheduler hears every second report.
func (d *Daemon) Report() []byte {
	now := time.Now()
	if !d.reported.IsZero() {
		d.reportInterval.Store(int64(min(now.Sub(d.reported), longestReportInterval)))
	}
	d.reported = now
	d.sharesTurn.Store(rand.Float64() < d.view.Load().sharesChance)
	v := d.Current()
	return d.leftovers.amend(v.Report, v.Settings.Report)
}

// Stop ends the worker and returns promptly, whatever hangs.
func (d *Daemon) Stop() {
	d.cancel()
	select {
	case <-d.stopped:
	case <-time.After(stopWait):
	}
}
