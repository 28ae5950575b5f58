package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
	"gpusensor/sensor"
)

// countIsMap reports whether the site counts its cards in an RSMAP.
func (p *planner) countIsMap() bool { return p.site.complexes.IsMap(p.names.Consumable) }

// card is a whole card. It has no UUID where per_device is off.
type card struct {
	index  int
	uuid   string
	failed bool
}

func (h *host) wholeCards() (cards []card) {
	for _, c := range format.ParseCards(h.load.Get(format.CardsName)) {
		value := func(name string) string { return h.load.Get(fmt.Sprintf("gpu.%d.%s", c.Index, name)) }
		if !c.MIG {
			cards = append(cards, card{c.Index, value("uuid"), c.Reported == nil || value("state") == string(sensor.Failed)})
		}
	}
	slices.SortFunc(cards, func(a, b card) int { return a.index - b.index })
	return cards
}

// workingMap returns an id for each card that works: its UUID, which outlasts a renumbering, if that is known.
func (h *host) workingMap() (ids gridengine.Map) {
	for _, c := range h.wholeCards() {
		if !c.failed {
			ids = append(ids, gridengine.ID(cmp.Or(c.uuid, strconv.Itoa(c.index))))
		}
	}
	return ids
}

// dueMap leaves ids that the site has written as they are.
func (p *planner) dueMap(h *host) string {
	at := address{kindHost, h.name, p.names.Consumable}
	if value := p.site.values[at]; value != "" && !p.record.owns(at, p.site.values) {
		return value
	}
	return h.workingMap().String()
}

// mended keeps the site's first id for each card, since it may have left cards out on purpose.
func (h *host) mended(ids gridengine.Map) (kept gridengine.Map) {
	for _, c := range h.wholeCards() {
		if at := slices.IndexFunc(ids, func(id gridengine.ID) bool { return id.Names(c.index, c.uuid) }); at >= 0 {
			kept = append(kept, ids[at])
		}
	}
	if len(kept) == 0 {
		return h.workingMap()
	}
	return kept
}

// mapAdvice is for a site that has an RSMAP but has told the sensor to leave it alone.
func (p *planner) mapAdvice() []string {
	if p.names.Consumable != "" || !p.site.complexes.IsMap("gpu") {
		return nil
	}
	return []string{`gpu is an RSMAP, and with consumable = "" a failed card is still handed out: remove that setting, and run ` + applyCommand + " --assign"}
}

func (d *doctor) checkMap(h *host) {
	name, cards := d.names.Consumable, h.wholeCards()
	ids := gridengine.ParseMap(h.fixed.Get(name))
	if !d.countIsMap() || len(ids) == 0 || len(h.capacity()) == 0 && h.status() != sensor.NoGPU {
		return
	}
	if !d.assigns(h) {
		d.remarks = append(d.remarks, "without assignment, the scheduler still grants the id of a card that has failed on "+h.name+"; "+applyCommand+" --assign serves such a job with another")
	}
	if slices.ContainsFunc(cards, func(c card) bool { return c.uuid == "" && !c.failed }) && slices.ContainsFunc(ids, func(id gridengine.ID) bool { return !id.ByIndex() }) {
		d.remarks = append(d.remarks, fmt.Sprintf("the ids of %s on %s cannot be checked, since it has per_device = false", name, h.name))
		return
	}
	if due := d.dueMap(h); due != h.fixed.Get(name) {
		d.found(applyCommand, fmt.Sprintf("the ids of %s that setup gave %s are no longer those of its working cards", name, h.name))
		return
	}
	mend := commandLine("qconf", "-mattr", "exechost", "complex_values", name+"="+h.mended(ids).String(), h.name)
	strays := slices.Clone(ids)
	for _, c := range cards {
		names := func(id gridengine.ID) bool { return id.Names(c.index, c.uuid) }
		before := len(strays)
		strays = slices.DeleteFunc(strays, names)
		switch {
		case before-len(strays) > 1:
			d.found(mend, fmt.Sprintf("%s has %d ids of %s for its card %d, which is granted to one job at a time (to share cards, set share = true)", h.name, before-len(strays), name, c.index))
		case before == len(strays) && !c.failed:
			d.remarks = append(d.remarks, fmt.Sprintf("%s has no id of %s for its card %d, which can still stand in for another; to keep jobs off it, use exclude", h.name, name, c.index))
		}
	}
	if len(strays) > 0 {
		d.found(mend, fmt.Sprintf("%s has ids of %s that match no whole card: %s", h.name, name, strings.Join(strays.Words(), " ")))
	}
}
