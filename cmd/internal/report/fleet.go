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
	named   map[indexed]bool
	present []records.Card
}

// indexed is a card as a job's record names it. One of the same model that replaces it is no other.
type indexed struct {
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
		f[name] = &host{named: map[indexed]bool{}}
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

// isNew reports whether the host had no card before its first inventory. A job from then says otherwise, should its sensor have lost its state.
func (h *host) isNew() bool {
	return len(h.inventories) > 0 && !h.inventories[0].Earlier && len(h.named) == 0
}

// earlyCards returns those that the host is taken to have had before its inventories: of each model, at least as many as records name.
func (h *host) earlyCards() []records.Card {
	cards := h.present
	if len(h.inventories) > 0 && len(h.inventories[0].Cards) > 0 {
		cards = h.inventories[0].Cards
	}
	cards, spare := slices.Clone(cards), map[string]int{}
	for _, c := range cards {
		spare[c.Model]++
	}
	for c := range h.named {
		if spare[c.model]--; spare[c.model] < 0 {
			cards = append(cards, records.Card{Model: c.model})
		}
	}
	return cards
}

// wentUnseen reports whether the card of an outage is gone, though no inventory says since when.
func (h *host) wentUnseen(o outage, cellRead bool) bool {
	if len(h.inventories) > 0 && len(h.inventories[0].Cards) > 0 {
		return h.unlisted(o.from) && !slices.ContainsFunc(h.inventories, func(i records.Inventory) bool { return o.isAmong(i.Cards) })
	}
	return cellRead && len(h.inventories)+len(h.present) == 0
}

func (o outage) isAmong(cards []records.Card) bool {
	return slices.ContainsFunc(cards, func(c records.Card) bool { return cmp.Or(c.BusID, c.UUID) == cmp.Or(o.event.BusID, o.event.UUID) })
}

// tenure is a stretch in which a host's cards stayed the same.
type tenure struct {
	from, to time.Time
	cards    []records.Card
	assumed  bool // it has no inventory
}

// tenures covers the period, but for the time before a new host came or the records begin.
func (g *gathering) tenures(h *host) (all []tenure) {
	if !h.isNew() {
		all = append(all, tenure{later(g.since, g.begins), g.until, h.earlyCards(), true})
	}
	for _, i := range h.inventories {
		if len(all) > 0 {
			all[len(all)-1].to = i.Time
		}
		all = append(all, tenure{i.Time, g.until, i.Cards, false})
	}
	return slices.DeleteFunc(all, func(t tenure) bool { return g.within(t.from, t.to) == 0 })
}

// lost returns how many seconds of an outage lie in the period, while its host had the card.
func (g *gathering) lost(o outage) (seconds float64) {
	for _, t := range g.tenures(g.fleet.host(o.event.Host)) {
		if t.assumed || o.isAmong(t.cards) {
			seconds += g.within(later(o.from, t.from), earlier(o.to, t.to))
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
		for _, t := range g.tenures(h) {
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
