package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// CountIsMap reports whether the site counts its cards in an RSMAP.
func (p *Planner) CountIsMap() bool { return p.Site.Complexes.IsMap(p.Names.Consumable) }

// Card is a whole card. It has no UUID where per_device is off.
type Card struct {
	Index  int
	UUID   string
	Failed bool
}

func (h *Host) cards() []sensor.Card { return loadvalue.ParseCards(h.Load.Get(loadvalue.CardsName)) }

// WholeCards returns those that are not in MIG mode.
func (h *Host) WholeCards() (cards []Card) {
	for _, c := range h.cards() {
		value := func(name string) string { return h.Load.Get(fmt.Sprintf("gpu.%d.%s", c.Index, name)) }
		if !c.MIG {
			cards = append(cards, Card{c.Index, value("uuid"), c.Reported == nil || value("state") == string(sensor.Failed)})
		}
	}
	return cards
}

// ownMap returns an id for each card: its UUID, which outlasts a renumbering, if that is known.
// A failed card gets one only where the sensor can serve its jobs with another.
func (h *Host) ownMap(assigns bool) (ids sge.Map) {
	for _, c := range h.WholeCards() {
		if assigns || !c.Failed {
			ids = append(ids, sge.ID(cmp.Or(c.UUID, strconv.Itoa(c.Index))))
		}
	}
	return ids
}

// DueMap leaves ids that the site has written as they are.
func (p *Planner) DueMap(h *Host) string {
	at := HostAt(h.Name, p.Names.Consumable)
	if value := p.Site.Values[at]; value != "" && !p.Log.owns(at, p.Site.Values) {
		return value
	}
	return h.ownMap(p.assigns(h)).String()
}

// Mended keeps the site's first id for each card, since it may have left cards out on purpose.
func (h *Host) Mended(ids sge.Map) (kept sge.Map) {
	for _, c := range h.WholeCards() {
		if at := slices.IndexFunc(ids, func(id sge.ID) bool { return id.Names(c.Index, c.UUID) }); at >= 0 {
			kept = append(kept, ids[at])
		}
	}
	if len(kept) == 0 {
		return h.ownMap(false)
	}
	return kept
}

// MapAdvice is for a site that has an RSMAP but has told the sensor to leave it alone.
func (p *Planner) MapAdvice() []string {
	if p.Names.Consumable != "" || !p.Site.Complexes.IsMap("gpu") {
		return nil
	}
	return []string{`gpu is an RSMAP, and with consumable = "" a failed card is still handed out: remove that setting, and run ` + ApplyCommand + " --assign"}
}
