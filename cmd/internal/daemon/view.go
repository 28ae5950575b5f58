package daemon

import (
	"fmt"
	"sync"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/state"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// View is a snapshot with the settings that it was made under. It is not changed once made.
type View struct {
	Snapshot *sensor.Snapshot
	Settings config.Settings
	Report   []byte

	published state.Published
	look      func() []byte // the same, as the socket sends it
	expired   func() *View
}

// newView also prepares for the case that no other follows. The loop reads files that may be
// on a server that hangs, so it cannot be relied on to withdraw its own report.
func newView(settings config.Settings, p state.Published) *View {
	p.Expires = p.Snapshot.Time.Add(settings.Interval + settings.Timeout)
	v := render(settings, p)
	v.expired = sync.OnceValue(func() *View {
		p.Snapshot = *sensor.Decide(overdue(settings, nil, time.Now()), sensor.Claims{}, settings.Policy, v.Snapshot)
		return render(settings, p)
	})
	return v
}

func render(settings config.Settings, p state.Published) *View {
	v := &View{Settings: settings, Report: loadvalue.Report(&p.Snapshot, settings.Report), published: p}
	v.Snapshot = &v.published.Snapshot
	v.look = sync.OnceValue(func() []byte { return control.Encode(control.Reply{Published: &v.published}) })
	return v
}

func overdue(settings config.Settings, bus []sensor.BusCard, now time.Time) sensor.Reading {
	reason := fmt.Sprintf("no reading has been completed within %v", settings.Interval+settings.Timeout)
	return sensor.Reading{Time: now, Driver: sensor.Driver{Status: sensor.Hung, Reason: reason}, Bus: bus}
}
