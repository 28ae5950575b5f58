package daemon

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

// drains follows what managers have ordered with drain --host.
type drains struct {
	orders  []sensor.Order  // with each index replaced by its card's name
	fetched *[]sensor.Order // waiting for a reading, which says which cards they mean
	// known is false until qmaster has been asked. A host that was off, or has been re-imaged, may have orders that it does not know.
	known bool

	loaded, copied, unsaved bool // concern the copy in state_dir
}

func (d *drains) load(dir safefs.Dir) {
	if !d.loaded {
		d.loaded = true
		d.orders, d.copied = state.LoadOrders(dir)
	}
}

// offer takes qmaster's answer, and reports whether that changes anything.
func (d *drains) offer(orders []sensor.Order, err error) bool {
	same := slices.EqualFunc(orders, d.orders, func(a, b sensor.Order) bool { return a.ID() == b.ID() })
	switch {
	case err == nil && (!same || !d.copied):
		d.fetched = &orders
	case d.known, sge.Unreachable(err) && !d.copied:
		return false
	default:
		d.known = true
	}
	return true
}

// apply takes up the fetched orders.
func (d *drains) apply(s *sensor.Snapshot, latches *state.Latches, dir safefs.Dir) (err error) {
	orders := *d.fetched
	for i, o := range orders {
		if at := slices.IndexFunc(d.orders, func(old sensor.Order) bool { return old.ID() == o.ID() }); at >= 0 {
			orders[i] = d.orders[at]
			continue
		}
		for _, c := range s.Cards {
			if o.Card == strconv.Itoa(c.Index) && c.Key() != "" {
				orders[i].Card = c.Key()
			}
		}
		if o.Undrain {
			err = errors.Join(err, undrain(o, s, latches, dir))
		}
	}
	d.orders, d.fetched, d.known, d.copied, d.unsaved = orders, nil, true, true, true
	return err
}

// undrain leaves what is newer than the order, which may have waited long for the host.
func undrain(o sensor.Order, s *sensor.Snapshot, latches *state.Latches, dir safefs.Dir) error {
	cards := s.Select(func(c *sensor.Card) bool { return c.Named(o.Card) })
	for _, c := range cards {
		if !latches.Held()[c.Key()].Since.After(o.Time) {
			latches.Clear(c)
		}
	}
	local, err := state.Drains(dir)
	for key, d := range local {
		named := o.Card == sensor.AllCards || strings.EqualFold(key, o.Card) || slices.ContainsFunc(cards, func(c *sensor.Card) bool { return c.Is(key) })
		if named && !d.Time.After(o.Time) {
			err = errors.Join(err, state.RemoveDrain(dir, key))
		}
	}
	return err
}

func (d *drains) save(dir safefs.Dir) (err error) {
	if d.unsaved {
		err = state.SaveOrders(dir, d.orders)
		d.unsaved = err != nil
	}
	return err
}
