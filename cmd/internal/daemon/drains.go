package daemon

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/orders"
	"gpusensor/cmd/internal/store"
	"gpusensor/format"
	"gpusensor/sensor"
)

// drains is the judge's knowledge of what managers have ordered with drain --host.
type drains struct {
	ordered []sensor.Order // with each index replaced by its card's name
	copied  bool           // state_dir has had a copy
	unsaved bool
	// heard is false until qmaster has been asked. A host that was off, or has been re-imaged, may have orders that it does not know.
	heard bool

	fetching  bool
	fetchedAt time.Time
	fetched   chan fetch
	news      *fetch // waiting for a reading
}

type fetch struct {
	orders []sensor.Order
	err    error
}

// fetchOrders asks qmaster if that is due. The same call looks for leftovers.
func (j *judge) fetchOrders() {
	if j.fetchedAt.IsZero() {
		j.ordered, j.copied = store.LoadOrders(j.settings.State())
	}
	due := time.Since(j.fetchedAt) > askIntervals*j.settings.Interval-j.settings.Interval/2 && j.snapshot != nil && len(j.snapshot.Cards) > 0
	if j.fetching || j.heard && !due {
		return
	}
	j.fetching, j.fetchedAt = true, time.Now()
	cell, host := &gridengine.Cell{Common: j.origin.Common, Timeout: j.settings.Timeout}, j.settings.Report.Host
	began, unsent := j.fetchedAt, j.unsent()
	go func() {
		h, err := cell.Host(host, append(unsent, format.DrainName)...)
		if err == nil && j.prompt(began) {
			j.listed.Store(new(loadValues(h, unsent)))
		}
		j.fetched <- fetch{orders.In(h), err}
	}()
}

func (j *judge) hear(f fetch) {
	j.fetching = false
	if j.snapshot != nil && len(j.snapshot.Cards) > 0 {
		j.log.trouble("cannot follow drain --host", f.err)
	}
	same := slices.EqualFunc(f.orders, j.ordered, func(a, b sensor.Order) bool { return a.ID() == b.ID() })
	switch {
	case f.err == nil && (!same || !j.copied):
		j.news = &f
	case j.heard, gridengine.Unreachable(f.err) && !j.copied:
		return
	default:
		j.heard = true
	}
	if j.view != nil {
		j.ask()
	}
}

// obey takes up new orders, once a snapshot says which cards they mean.
func (j *judge) obey() {
	if j.news == nil || j.snapshot.Driver.Status == sensor.Starting {
		return
	}
	list := j.news.orders
	for i, o := range list {
		if at := slices.IndexFunc(j.ordered, func(old sensor.Order) bool { return old.ID() == o.ID() }); at >= 0 {
			list[i] = j.ordered[at]
			continue
		}
		for _, c := range j.snapshot.Cards {
			if o.Card == strconv.Itoa(c.Index) && c.Key() != "" {
				list[i].Card = c.Key()
			}
		}
		if o.Undrain {
			j.undrain(o)
		}
	}
	j.ordered, j.news, j.heard, j.copied, j.unsaved = list, nil, true, true, true
	j.decide(j.reading)
}

// undrain leaves what is newer than the order, which may have waited long for the host.
func (j *judge) undrain(o sensor.Order) {
	cards := slices.DeleteFunc(slices.Clone(j.snapshot.Cards), func(c sensor.Card) bool { return !c.Named(o.Card) })
	for _, c := range cards {
		if !j.latches.Held()[c.Key()].Since.After(o.Time) {
			j.latches.Clear(&c)
		}
	}
	local, err := store.Drains(j.settings.State())
	for key, d := range local {
		named := o.Card == sensor.AllCards || strings.EqualFold(key, o.Card) || slices.ContainsFunc(cards, func(c sensor.Card) bool { return c.Is(key) })
		if named && !d.Time.After(o.Time) {
			err = errors.Join(err, store.RemoveDrain(j.settings.State(), key))
		}
	}
	j.log.trouble("cannot end a drain", err)
}

func (j *judge) saveOrders() {
	if j.unsaved && len(j.snapshot.Cards) > 0 {
		err := store.SaveOrders(j.settings.State(), j.ordered)
		j.unsaved = err != nil
		j.log.trouble("cannot keep a copy of the drains from qmaster", err)
	}
}
