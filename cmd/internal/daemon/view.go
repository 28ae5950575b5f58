package daemon

import (
	"fmt"
	"sync"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/socket"
	"gpusensor/cmd/internal/store"
	"gpusensor/format"
	"gpusensor/sensor"
)

// View is a snapshot with the settings that it was made under. It is not changed once made.
type View struct {
	Snapshot *sensor.Snapshot
	Settings config.Settings
	Report   []byte

	published    store.Published
	look         func() []byte // the same, as the socket sends it
	forShares    *View         // the same on the shares' turn
	sharesChance float64       // of that turn
	expires      time.Time
	expired      func() *View
}

// newView also prepares for the case that no other follows. The judge reads files that may be
// on a server that hangs, so it cannot be relied on to withdraw its own report.
func newView(settings config.Settings, p store.Published, terms sensor.Terms) *View {
	p.Expires = p.Snapshot.Time.Add(settings.Interval + settings.Timeout)
	onTurn := func(turn sensor.Turn) *View {
		terms.Turn = turn
		return render(settings, p, p.Snapshot.Offering(terms))
	}
	v := onTurn(sensor.WholeTurn)
	v.forShares = v
	if settings.Policy.Share {
		v.forShares = onTurn(sensor.ShareTurn)
	}
	v.expired = sync.OnceValue(func() *View {
		return render(settings, p, sensor.Decide(overdue(settings, nil), sensor.Claims{}, settings.Policy, v.Snapshot))
	})
	return v
}

func render(settings config.Settings, p store.Published, s *sensor.Snapshot) *View {
	p.Snapshot = *s
	v := &View{Snapshot: s, Settings: settings, Report: format.Report(s, settings.Report), published: p, expires: p.Expires}
	v.look = sync.OnceValue(func() []byte { return socket.Encode(socket.Reply{Published: &v.published}) })
	return v
}

func overdue(settings config.Settings, bus []sensor.BusCard) sensor.Reading {
	reason := fmt.Sprintf("no reading has been completed within %v", settings.Interval+settings.Timeout)
	return sensor.Reading{Time: time.Now(), Driver: sensor.Driver{Status: sensor.Hung, Reason: reason}, Bus: bus}
}
