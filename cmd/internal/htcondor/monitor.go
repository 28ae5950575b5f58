package htcondor

import (
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/daemon"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

type monitor struct {
	startd  int               // 0 when run by hand, which leaves the pool alone
	ids     map[string]string // the startd's, by UUID
	stored  bool              // they are from the inventory, and so complete
	shares  int
	offline offlineList
	news    string // what the collector was last told of at once
}

// Monitor prints ClassAds for each reading, until ctx ends or out is closed.
func Monitor(ctx context.Context, source config.Source, out io.Writer) {
	ctx, cancel := context.WithCancel(ctx)
	views := make(chan *daemon.View)
	d := daemon.Start(source, state.Origin{Condor: true}, func(v *daemon.View) {
		select {
		case views <- v:
		case <-ctx.Done():
		}
	})
	defer d.Stop()
	defer cancel()

	m := &monitor{startd: findStartd(), ids: map[string]string{}}
	var last *daemon.View
	for maxWait := time.Second; ; maxWait = 2 * last.Settings.Interval {
		var v *daemon.View
		select {
		case <-ctx.Done():
			return
		case v = <-views:
		case <-time.After(maxWait):
			v = d.Current() // which says hung once the loop has been stuck for long enough
		}
		if v != last && v.Snapshot.Driver.Status != sensor.Starting {
			if _, err := io.WriteString(out, m.report(v)); err != nil {
				return
			}
		}
		last = v
	}
}

func (m *monitor) report(v *daemon.View) string {
	s := v.Snapshot
	devices := map[string]device{}
	for _, d := range devicesOf(s.Cards) {
		devices[d.uuid()] = d
	}
	m.learnIDs(v.Settings.Run(), devices)

	var offline []string
	entries := make([]entry, 0, len(m.ids))
	for _, uuid := range slices.Sorted(maps.Keys(m.ids)) {
		e := entry{id: m.ids[uuid], uuid: uuid, shares: max(m.shares, 1)}
		if d, present := devices[uuid]; present {
			e.device = &d
		}
		entries = append(entries, e)
		if !e.usable() {
			offline = append(offline, e.id)
		}
	}
	ready, trouble := true, ""
	for _, e := range entries {
		if e.device == nil && s.Status == sensor.OK {
			trouble = e.id + " no longer exists: restart the startd to list the devices anew"
		}
	}
	if m.startd != 0 {
		var err error
		if ready, err = m.offline.sync(v.Settings.Run(), offline); err != nil {
			trouble = "cannot set the offline list: " + err.Error()
		}
	}

	host := hostAd(s, entries, ready, trouble)
	news := string(host["GPUSensorStatus"] + host[readyAttribute] + host["GPUSensorFailed"])
	urgent := news != m.news
	m.news = news
	return blocks(host, s.Driver, entries, urgent)
}

// learnIDs takes the ids that this startd's discovery gave out, or else the stock tool's default form.
func (m *monitor) learnIDs(run safefs.Dir, devices map[string]device) {
	if len(m.ids) == 0 {
		if inv := loadInventory(run); m.startd != 0 && inv.Startd == m.startd && len(inv.IDs) > 0 {
			m.ids, m.shares, m.stored = inv.IDs, inv.Shares, true
		}
	}
	for uuid, d := range devices {
		if !m.stored {
			m.ids[uuid] = d.id(shortUUID, "")
		}
	}
}
