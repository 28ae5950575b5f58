package daemon

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/state"
	"gpusensor/format"
	"gpusensor/sensor"
)

const (
	// firstReadingWait stays under the second that execd waits for a reply.
	firstReadingWait = 800 * time.Millisecond
	stopWait         = 500 * time.Millisecond
)

// View is a snapshot with the settings that it was made under. It is not changed once made.
type View struct {
	Snapshot *sensor.Snapshot
	Settings config.Settings
	Report   []byte

	expires time.Time
	expired func() *View
}

// newView also prepares for the case that no other follows. The sampler reads files that may be
// on a server that hangs, so it cannot be relied on to withdraw its own report.
func newView(s *sensor.Snapshot, settings config.Settings) *View {
	render := func(s *sensor.Snapshot) *View {
		return &View{Snapshot: s, Settings: settings, Report: format.Report(s, settings.Report)}
	}
	v := render(s)
	v.expires = s.Time.Add(settings.Interval + settings.Timeout)
	v.expired = sync.OnceValue(func() *View {
		return render(sensor.Decide(overdue(settings, nil), sensor.Claims{}, settings.Policy, s))
	})
	return v
}

func overdue(settings config.Settings, bus []sensor.BusCard) sensor.Reading {
	reason := fmt.Sprintf("no reading has been completed within %v", settings.Interval+settings.Timeout)
	return sensor.Reading{Time: time.Now(), Driver: sensor.Driver{Status: sensor.Hung, Reason: reason}, Bus: bus}
}

// Daemon is a running sampler.
type Daemon struct {
	view       atomic.Pointer[View]
	awaitFirst func()
	cancel     context.CancelFunc
	stopped    chan struct{}
	log        *journal
}

// Start begins sampling and returns at once. If observe is not nil, the sampler calls it with each view.
func Start(source config.Source, origin state.Origin, observe func(*View)) *Daemon {
	proc.Calm()
	ctx, cancel := context.WithCancel(context.Background())
	d := &Daemon{cancel: cancel, stopped: make(chan struct{}), log: newJournal()}
	starting := sensor.Reading{Time: time.Now(), Driver: sensor.Driver{Status: sensor.Starting}}
	d.view.Store(newView(sensor.Decide(starting, sensor.Claims{}, sensor.Policy{}, nil), source.Defaults()))

	read := make(chan struct{})
	markRead := sync.OnceFunc(func() { close(read) })
	d.awaitFirst = sync.OnceFunc(func() {
		select {
		case <-read:
		case <-time.After(firstReadingWait):
		}
	})
	source.Host = source.Defaults().Report.Host
	s := &sampler{source: source, origin: origin, log: d.log, unsaved: map[string]sensor.Latch{}}
	s.post = func(v *View) {
		d.view.Store(v)
		if v.Snapshot.Driver.Status != sensor.Starting {
			markRead()
		}
		if observe != nil {
			observe(v)
		}
	}
	go func() {
		defer close(d.stopped)
		s.run(ctx)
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
	return v
}

// Warn writes to the sensor's log.
func (d *Daemon) Warn(what string, reason error) { d.log.Warn(what, "reason", reason) }

// Stop ends the worker and returns promptly, whatever hangs.
func (d *Daemon) Stop() {
	d.cancel()
	select {
	case <-d.stopped:
	case <-time.After(stopWait):
	}
}
