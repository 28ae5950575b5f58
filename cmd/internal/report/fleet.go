package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
)

// host tells which cards one had, and when.
type host struct {
	inventories []records.Inventory
	// For the time before those, there are only the cards that records name, and those that the cell has now.
	named   map[place]bool
	present []records.Card
}

// place is where a card of some model was. One that replaces it takes that over.
type place struct {
	index int
	model string
}

// fleet has the hosts, by their names in the records.
type fleet map[string]*host

func newFleet(inventories map[string][]records.Inventory) fleet {
	f := fleet{}
	for name, list := range inventories {
		f.host(name).inventories = list
	}
	return f
}

func (f fleet) host(name string) *host {
	if f[name] == nil {
		f[name] = &host{named: map[place]bool{}}
	}
	return f[name]
}

// addPresent takes the cell's cards, whose hosts may have longer or shorter names than in the records.
func (f fleet) addPresent(cards []Card) {
	recorded := slices.Sorted(maps.Keys(f))
	for _, card := range cards {
		name := card.Host
		if f[name] == nil {
			if at := slices.IndexFunc(recorded, func(other string) bool { return sge.SameHost(other, name) }); at >= 0 {
				name = recorded[at]
			}
		}
		h := f.host(name)
		h.present = append(h.present, records.Card{Model: card.Model})
	}
}

// unlisted reports whether a time lies before all of the host's inventories.
func (h *host) unlisted(at time.Time) bool {
	return len(h.inventories) == 0 || at.Before(h.inventories[0].Time)
}

// isNew reports whether the host had no card before its first inventory. A job from then shows that its sensor had only lost its state.
func (h *host) isNew() bool {
	return len(h.inventories) > 0 && h.inventories[0].First && len(h.named) == 0
}

// earlyCards returns those that the host is taken to have had before its inventories.
func (h *host) earlyCards() []records.Card {
	known := h.present
	if len(h.inventories) > 0 && len(h.inventories[0].Cards) > 0 {
		known = h.inventories[0].Cards
	}
	cards := slices.Clone(known)
	for p := range h.named {
		if !slices.ContainsFunc(known, func(c records.Card) bool { return c.Model == p.model }) {
			cards = append(cards, records.Card{Model: p.model})
		}
	}
	return cards
}

// tenure is a stretch in which a host's cards stayed the same.
type tenure struct {
	from, to time.Time
	cards    []records.Card
	assumed  bool // it has no inventory
}

// tenures covers a period, but for the time before a new host came.
func (h *host) tenures(period steps) (all []tenure) {
	if !h.isNew() {
		all = append(all, tenure{period.since, period.until, h.earlyCards(), true})
	}
	for _, i := range h.inventories {
		if len(all) > 0 {
			all[len(all)-1].to = i.Time
		}
		all = append(all, tenure{i.Time, period.until, i.Cards, false})
	}
	return slices.DeleteFunc(all, func(t tenure) bool { return period.within(t.from, t.to) == 0 })
}

// seconds returns how much of an outage lies in the period, while the host had the card.
func (h *host) seconds(o outage, period steps) (seconds float64) {
	for _, t := range h.tenures(period) {
		if t.assumed || slices.ContainsFunc(t.cards, func(c records.Card) bool { return cmp.Or(c.BusID, c.UUID) == cmp.Or(o.event.BusID, o.event.UUID) }) {
			seconds += period.within(later(o.from, t.from), earlier(o.to, t.to))
		}
	}
	return seconds
}

// addCapacity gives each model its cards' time, and the most cards that there were at once.
func (g *gathering) addCapacity() {
	type change struct {
		at    time.Time
		cards int
		of    *model
	}
	var changes []change
	for _, h := range g.fleet {
		for _, t := range h.tenures(g.steps) {
			for _, card := range t.cards {
				m := g.model(card.Model)
				g.spread(m.capacity, t.from, t.to, 1)
				changes = append(changes, change{t.from, 1, m}, change{t.to, -1, m})
			}
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), a.cards-b.cards) })
	cards := map[*model]int{}
	for _, c := range changes {
		cards[c.of] += c.cards
		c.of.cards = max(c.of.cards, cards[c.of])
	}
}
