package sensor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// roster lists the cards that count, the driver's first, and the bus ids of those excluded.
func roster(r Reading, p Policy, previous *Snapshot) (cards []Card, excluded []string) {
	bus := make(map[string]BusCard, len(r.Bus))
	for _, b := range r.Bus {
		bus[b.BusID] = b
	}
	missing := missingCards(r, bus, previous)
	ordinals := ordinals(r.Devices)
	models := map[string]string{} // by name, as most hosts have one
	cards = make([]Card, 0, len(r.Devices)+len(missing))
	admit := func(d Device) bool {
		if models[d.Name] == "" {
			models[d.Name] = p.model(d.Name)
		}
		c := Card{Device: d, Model: models[d.Name], NUMA: bus[d.BusID].NUMA, Ordinal: ordinals[d.BusID]}
		switch {
		case bus[d.BusID].Foreign:
			return false
		case p.excludes(&c), d.Name == "" && len(p.Exclude) > 0 && slices.Contains(previous.Excluded, d.BusID):
			excluded = append(excluded, d.BusID)
			return false
		}
		cards = append(cards, c)
		return true
	}

	next, lastBusID := 0, ""
	for _, d := range r.Devices {
		// The driver cannot name a card that is lost or denied. It is one of the missing, not one more.
		if d.Key() == "" && len(missing) > 0 {
			i := slices.IndexFunc(missing, func(m Device) bool { return m.Index == d.Index })
			if i < 0 { // NVML counts in the order of the bus
				i = max(0, slices.IndexFunc(missing, func(m Device) bool { return m.BusID > lastBusID }))
			}
			d.Identity = missing[i].Identity
			missing = slices.Delete(missing, i, i+1)
		}
		lastBusID = d.BusID
		admit(d)
		next = d.Index + 1
	}
	for _, d := range missing {
		// While the driver names no card, as in a pause, each keeps the index by which people know it.
		if len(r.Devices) > 0 || d.Index < next {
			d.Index = next
		}
		if admit(d) {
			next = d.Index + 1
		}
	}
	for ; len(cards) < p.Expected; next++ {
		reason := fmt.Sprintf("missing: %d cards are expected", p.Expected)
		cards = append(cards, Card{Device: Device{Index: next, Lost: reason}})
	}
	return cards, excluded
}

// missingCards lists the cards that were seen earlier or are on the bus, but that the driver does not name.
func missingCards(r Reading, bus map[string]BusCard, previous *Snapshot) []Device {
	known := make(map[string]bool, 2*len(r.Devices))
	for i := range r.Devices {
		known[r.Devices[i].UUID], known[r.Devices[i].BusID] = true, true
	}
	delete(known, "")

	var missing []Device
	add := func(index int, id Identity) {
		b, present := bus[id.BusID]
		if id.Key() == "" || known[id.UUID] || known[id.BusID] || b.Foreign {
			return
		}
		known[cmp.Or(id.BusID, id.UUID)] = true
		reason := "seen earlier and now gone"
		if present {
			reason = "on the PCI bus but unknown to the driver"
		}
		missing = append(missing, Device{Index: index, Identity: id, Lost: reason})
	}
	for i := range previous.Cards {
		add(previous.Cards[i].Index, previous.Cards[i].Identity)
	}
	for _, b := range r.Bus {
		add(-1, Identity{BusID: b.BusID})
	}
	return missing
}

// ordinals numbers the devices in PCI order. With one unreadable there is no telling whether
// CUDA counts it, so none gets a number.
func ordinals(devices []Device) map[string]*int {
	ids := make([]string, len(devices))
	for i := range devices {
		if d := &devices[i]; d.BusID == "" || d.Lost != "" {
			return nil
		}
		ids[i] = devices[i].BusID
	}
	slices.SortFunc(ids, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	numbers := make(map[string]*int, len(ids))
	for i, id := range ids {
		numbers[id] = new(i)
	}
	return numbers
}

func (p Policy) excludes(c *Card) bool {
	return slices.ContainsFunc(p.Exclude, func(text string) bool {
		return c.Is(text) || text == c.Model || text == ModelOf(c.Name) || strings.EqualFold(text, c.Name)
	})
}
