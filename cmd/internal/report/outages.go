package report

import (
	"cmp"
	"slices"
	"time"

	"gpusensor/cmd/internal/records"
)

// outage is a stretch in which a card was failed or drained.
type outage struct {
	from, to time.Time
	event    records.Event // that began it
	model    string
	open     bool    // no event has ended it
	held     float64 // the seconds of it that count for jobs
}

// outages follows each card by its bus id, since its index can change while it is lost.
func outages(events []records.Event, until time.Time) map[slot][]outage {
	type card struct{ host, busID string }
	all, current, models := map[slot][]outage{}, map[card]slot{}, map[card]string{}
	for _, e := range events {
		key := card{e.Host, cmp.Or(e.BusID, e.UUID)}
		at, isOut := current[key]
		if models[key] = cmp.Or(e.Model, models[key]); isOut {
			o := &all[at][slices.IndexFunc(all[at], func(o outage) bool { return o.open })]
			o.to, o.open, o.model = e.Time, false, cmp.Or(o.model, models[key])
			delete(current, key)
		}
		if e.Change == records.Back {
			continue
		}
		if !isOut {
			at = slot{e.Host, e.Index}
		}
		// Two cards that come to share an index must not share an outage.
		for slices.ContainsFunc(all[at], func(o outage) bool { return o.open }) {
			at.index++
		}
		current[key], all[at] = at, append(all[at], outage{from: e.Time, to: until, event: e, model: models[key], open: true})
	}
	return all
}

// addOutages leaves out the time in which a job still had the card, and the lasting outages of cards that went at an unknown time.
func (g *gathering) addOutages(cellRead bool) {
	for at, stretches := range g.outages {
		h := g.fleet.host(at.host)
		for _, o := range stretches {
			seconds := g.lost(o)
			if seconds == 0 || o.open && o.from.Before(g.since) && h.wentUnseen(o, cellRead) {
				continue
			}
			if !h.isNew() && h.unlisted(later(o.from, g.since)) {
				h.named[indexed{at.index, o.model}] = true
			}
			if m := g.model(o.model); o.event.Change == records.Failed {
				m.failed += max(seconds-o.held, 0)
			} else {
				m.drained += max(seconds-o.held, 0)
			}
		}
	}
}

// Flaky is a card that has failed more than once in the period.
type Flaky struct {
	records.Repeater
	Model  string    `json:"model,omitempty"`
	Hours  float64   `json:"failed_hours"`
	Last   time.Time `json:"last_failure"`
	Reason string    `json:"last_reason"`
}

func (g *gathering) failing(events []records.Event) []Flaky {
	events = slices.DeleteFunc(slices.Clone(events), func(e records.Event) bool { return e.Time.Before(g.since) || !e.Time.Before(g.until) })
	cards := []Flaky{}
	for _, r := range records.Repeaters(events) {
		card := Flaky{Repeater: r}
		itsFailure := func(e records.Event) bool {
			return e.Change == records.Failed && !e.DriverDown && e.UUID == r.UUID && (r.UUID != "" || e.Host == r.Host && e.Index == r.Index)
		}
		for _, e := range events {
			if itsFailure(e) {
				card.Model, card.Last, card.Reason = e.Model, e.Time, e.Reason
			}
		}
		for _, stretches := range g.outages {
			for _, o := range stretches {
				if itsFailure(o.event) {
					card.Hours += g.lost(o) / 3600
				}
			}
		}
		card.Hours = records.Round(card.Hours, 2)
		if cards = append(cards, card); len(cards) == listed {
			break
		}
	}
	return cards
}
