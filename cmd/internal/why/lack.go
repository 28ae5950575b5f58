package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

func (c *Cell) isSliceOrModel(r sge.Resource) bool {
	return r.Name == loadvalue.ShareName || c.modelOf(r) != "" || profileOf(r) != ""
}

// known returns the cell's models and MIG profiles. Those of a host that is down are in its complex_values.
func (c *Cell) known() (models, profiles []string) {
	for _, h := range c.hosts {
		for _, card := range h.idle.Cards {
			models = append(models, card.Model)
			for _, in := range card.Instances {
				profiles = append(profiles, in.Kind())
			}
		}
		for _, name := range h.Booked {
			r := sge.Resource{Name: name}
			profiles = append(profiles, profileOf(r))
			if loadvalue.SurelyModel(name) {
				models = append(models, c.modelOf(r))
			}
		}
	}
	tidy := func(names []string) []string {
		return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return name == "" })
	}
	return tidy(models), tidy(profiles)
}

func (c *Cell) unknownName(r sge.Resource) string {
	models, profiles := c.known()
	if profileOf(r) != "" {
		return fmt.Sprintf("no host has the MIG profile of %s (known: %s)", r.Name, cmp.Or(strings.Join(profiles, ", "), "none"))
	}
	return fmt.Sprintf("no host has the model of %s (known: %s)", r, cmp.Or(strings.Join(models, ", "), "none"))
}

// lack names the first request that no host meets even alone.
func (c *Cell) lack(a ask) string {
	var cards []sensor.Card
	largest := 0
	for _, h := range c.hosts {
		cards = append(cards, h.idle.Cards...)
		total, _ := h.Number(totalName)
		largest = max(largest, int(total))
	}
	if largest == 0 {
		return "no host reports a GPU"
	}
	for _, r := range a.Resources {
		byHand := slices.ContainsFunc(c.hosts, func(h *host) bool { return h.policy.Own.Get(r.Name) != "" && c.suitsHost(r, h) })
		if why := c.lackOf(r, cards); why != "" && !byHand {
			return why
		}
	}
	w, _ := c.interpret(c.placements(a)[0], sensor.Offer{})
	switch {
	case w.Cards > largest:
		return fmt.Sprintf("the largest host has %d cards", largest)
	case w.Part > 0 && !slices.ContainsFunc(cards, func(card sensor.Card) bool { return card.Shareable }):
		return "no host shares its cards"
	case w.Cards > 1:
		return fmt.Sprintf("no one host has %d such cards", w.Cards)
	case len(w.Instances) > 0:
		return "no one host has that many such MIG instances"
	}
	return "no card meets all of that"
}

func (c *Cell) lackOf(r sge.Resource, cards []sensor.Card) string {
	some := func(property func(sensor.Card) bool) bool { return slices.ContainsFunc(cards, property) }
	most, isFigure := 0.0, r.Name == loadvalue.ShareName
	for _, card := range cards {
		figure, is := request.Figure(r.Name, card.Figures())
		isFigure = isFigure || is
		if r.Name == loadvalue.ShareName {
			figure = new(largestSlice(card))
		}
		most = max(most, *cmp.Or(figure, new(0.0)))
	}
	switch model, profile := c.modelOf(r), profileOf(r); {
	case r.Name == modelName && !some(func(card sensor.Card) bool { return c.accepts(r, card) }),
		model != "" && r.Number > 0 && !some(func(card sensor.Card) bool { return card.Model == model }),
		profile != "" && r.Number > 0 && !some(func(card sensor.Card) bool { return hasProfile(card, profile) }):
		return c.unknownName(r)
	case r.Name == cudaName && !slices.ContainsFunc(c.hosts, func(h *host) bool { cuda, _ := h.Number(cudaName); return cuda >= r.Number }):
		return "no host's driver runs CUDA " + r.Text
	case slices.Contains(hostWide, r.Name) && !slices.ContainsFunc(c.hosts, func(h *host) bool { return len(h.Hardware) > 0 && c.suitsHost(r, h) }):
		return "no host has " + r.String()
	case !isFigure || r.Number <= most:
		return ""
	case r.Name == loadvalue.ShareName && most == 0:
		return "no host offers slices"
	}
	return fmt.Sprintf("the most for %s is %s", r.Name, c.lower(r, most).Text)
}

func (c *Cell) accepts(pattern sge.Resource, card sensor.Card) bool {
	w, err := c.interpret(c.placements(ask{Job: sge.Job{Resources: []sge.Resource{pattern}}})[0], sensor.Offer{})
	return err == nil && w.Suits(&card)
}

func hasProfile(card sensor.Card, profile string) bool {
	return slices.ContainsFunc(card.Instances, func(in sensor.Instance) bool { return in.Kind() == profile })
}

func largestSlice(card sensor.Card) float64 {
	largest := card.Room
	for _, in := range card.Instances {
		largest = max(largest, in.Holds())
	}
	return float64(largest)
}
