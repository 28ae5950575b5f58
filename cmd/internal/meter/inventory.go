package meter

import (
	"cmp"
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/sensor"
)

// aliveStep is how often an idle host notes that it is up, which is how closely the start of its downtime is known.
const aliveStep = 10 * time.Minute

// listing is the last inventory that this sensor has sent, and where to.
type listing struct {
	cards      []records.Card
	dir, month string
}

// takeStock comes after watchCards. Each month's file gets an inventory of its own, so that old months can be deleted.
func (m *meter) takeStock(s *sensor.Snapshot, earlier bool, settings config.Settings) (inventories []records.Inventory) {
	if len(m.Cards) == 0 {
		return nil
	}
	now := listing{cards: []records.Card{}, dir: settings.Records().Path, month: records.MonthFile(s.Time, records.CardsSuffix)}
	for i := range s.Cards {
		c := &s.Cards[i]
		if known, is := m.Cards[cmp.Or(c.BusID, c.UUID)]; is {
			now.cards = append(now.cards, records.Card{BusID: c.BusID, UUID: known.UUID, Model: known.Model})
		}
	}
	slices.SortFunc(now.cards, func(a, b records.Card) int { return cmp.Or(cmp.Compare(a.BusID, b.BusID), cmp.Compare(a.UUID, b.UUID)) })

	add := func(at time.Time, cards []records.Card) {
		inventories = append(inventories, records.Inventory{
			Version: records.Version, Time: at.UTC().Truncate(time.Millisecond), Host: settings.Report.Host, Cards: cards, Earlier: earlier,
		})
	}
	// A job that has outlived the last sensor shows that the host stayed up.
	if down := m.Alive.Add(aliveStep); m.resumed && !m.Alive.IsZero() && len(m.Runs) == 0 && s.Time.Sub(down) > settings.Interval {
		add(down, []records.Card{})
	}
	if now.dir != m.listed.dir || now.month != m.listed.month || !slices.Equal(now.cards, m.listed.cards) {
		add(s.Time, now.cards)
	}
	m.listed, m.Alive = now, s.Time.UTC().Truncate(aliveStep)
	return inventories
}
