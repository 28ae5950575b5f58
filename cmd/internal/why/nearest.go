package why

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

type requests = []sge.Resource

// options returns the ask as qsub takes it.
func (a ask) options() string {
	var words []string
	if a.PE != "" && (sge.Scoped(a.Resources) || slices.ContainsFunc(a.Resources, sge.Resource.PerSlot)) {
		words = append(words, fmt.Sprintf("-pe %s %d", a.PE, a.Slots))
	}
	for _, scope := range []sge.Scope{sge.GlobalScope, sge.MasterScope, sge.SlaveScope} {
		named := slices.DeleteFunc(slices.Clone(a.Resources), func(r sge.Resource) bool { return r.Default || r.Scope != scope })
		text := Text(sge.GlobalScope.Of(named))
		if strings.ContainsAny(text, "*?[]|&!()") {
			text = "'" + text + "'"
		}
		switch {
		case text == "":
		case scope == sge.GlobalScope:
			words = append(words, "-l", text)
		default:
			words = append(words, "-scope", scope.String(), "-l", text)
		}
	}
	return cmp.Or(strings.Join(words, " "), "-l "+Text(a.Resources))
}

// nearest fits the request to each kind of card in the cell, and returns the result that differs least.
func (c *Cell) nearest(a ask) string {
	if sge.Scoped(a.Resources) {
		return "" // only the submitter knows which part of the job can do with less
	}
	var best ask
	least, seen := math.Inf(1), map[string]bool{}
	for _, h := range c.hosts {
		if hardware := h.Values.Get(loadvalue.CardsName) + h.Values.Get(cudaName); !seen[hardware] {
			seen[hardware] = true
			for _, card := range h.idle.Cards {
				for _, resources := range c.forms(c.fit(a.Resources, h, card), card) {
					// Among equals the stronger card is the safer advice.
					near, served := c.shrink(a, resources, h)
					if d := c.distance(a, near) - *cmp.Or(card.Score, new(0.0))/1e9; served && d < least {
						best, least = near, d
					}
				}
			}
		}
	}
	if best.Resources == nil {
		return ""
	}
	return best.options()
}

// fit changes each request that says which kind of card will do, so that this one does.
func (c *Cell) fit(resources requests, h *host, card sensor.Card) (fitted requests) {
	for _, r := range resources {
		figure, isFigure := request.Figure(r.Name, card.Figures())
		if cuda, known := h.Number(cudaName); r.Name == cudaName && known {
			figure, isFigure = &cuda, true
		}
		switch model := c.modelOf(r); {
		case h.policy.Own.Get(r.Name) != "" && c.suitsHost(r, h):
		case h.policy.Own.Get(r.Name) != "", isFigure && figure == nil, !isFigure && slices.Contains(hostWide, r.Name) && !c.suitsHost(r, h):
			continue
		case isFigure:
			r = c.lower(r, *figure)
		case r.Name == modelName && !c.accepts(r, card):
			r.Text = card.Model
			if len(h.idle.Offer.ByModel) > 1 {
				r.Text = "*" + card.Model + "*"
			}
		case model != "" && !r.Default:
			if h.idle.Offer.ByModel[model] == 0 {
				model = card.Model
			}
			r = c.resource("gpu."+model, max(r.Number, 1))
		}
		if !slices.ContainsFunc(fitted, func(other sge.Resource) bool { return other.Name == r.Name }) {
			fitted = append(fitted, r)
		}
	}
	return fitted
}

// forms returns the ways to ask for the card: whole, by size, and by each profile.
func (c *Cell) forms(resources requests, card sensor.Card) (forms []requests) {
	var kind, counts, models requests
	var share *sge.Resource
	booked, instances := 0.0, 1.0
	for _, r := range resources {
		switch {
		case r.Name == loadvalue.ShareName:
			share = &r
		case profileOf(r) != "":
			instances = max(math.Ceil(r.Number), 1)
		case c.modelOf(r) != "":
			models, booked = append(models, r), booked+r.Number
		case request.IsCount(r.Name, c.names):
			counts = append(counts, r)
		default:
			kind = append(kind, r)
		}
	}
	if share != nil && largestSlice(card) > 0 {
		forms = append(forms, append(requests{c.lower(*share, largestSlice(card))}, kind...))
	}
	for _, p := range loadvalue.Profiles(&card) {
		forms = append(forms, append(requests{c.resource(loadvalue.ProfileComplex(p.Name).Name, instances)}, kind...))
	}
	if len(counts)+len(models) == 0 && share != nil && card.Memory != nil && !slices.ContainsFunc(kind, c.isSize) {
		kind = append(kind, c.lower(c.Complexes.Resource("gpu_mem", share.Text), *card.Figures().Memory))
	}
	forms = append(forms, slices.Concat(counts, models, kind))
	if len(counts) > 0 {
		booked = max(booked, math.Ceil(counts[0].Number))
	}
	if name := c.names.Consumable; name != "" {
		count := requests{c.resource(name, max(booked, 1))}
		forms = append(forms, slices.Concat(count, models, kind), slices.Concat(count, kind))
	}
	return forms
}

// shrink lowers the counts, and then the slots, until the host serves the job.
func (c *Cell) shrink(a ask, resources requests, h *host) (near ask, served bool) {
	units := len(h.idle.Cards)
	for _, n := range h.idle.Offer.ByProfile {
		units = max(units, n)
	}
	wantsCard := func(resources requests) bool {
		return slices.ContainsFunc(resources, func(r sge.Resource) bool { return r.Consumable != 0 })
	}
	if len(resources) == 0 || wantsCard(a.Resources) && !wantsCard(resources) {
		return a, false
	}
	for n := float64(units); n >= 1; n-- {
		near = a
		near.Resources = slices.Clone(resources)
		for i, r := range resources {
			if r.Consumable == 0 || r.Name == loadvalue.ShareName {
				continue
			}
			near.Resources[i] = c.lower(r, n)
			if r.PerSlot() && r.Number > 0 && a.perHost == 0 {
				near.Slots = min(near.Slots, max(int(n/r.Number), 1))
			}
		}
		near.MostSlots = near.Slots
		if c.invalid(near) == nil && c.serves(near, h, h.idle) {
			return near, true
		}
	}
	return a, false
}

func (c *Cell) isSize(r sge.Resource) bool {
	return c.Complexes.Column(r.Name, sge.ColumnType) == "MEMORY"
}

// lower returns the request for no more than most.
func (c *Cell) lower(r sge.Resource, most float64) sge.Resource {
	switch {
	case r.Number <= most:
		return r
	case !c.isSize(r):
		return c.resource(r.Name, most)
	case most < sensor.Gibibyte:
		return c.Complexes.Resource(r.Name, fmt.Sprintf("%dM", int(most/sensor.Mebibyte)))
	}
	return c.Complexes.Resource(r.Name, fmt.Sprintf("%gG", math.Floor(10*most/sensor.Gibibyte)/10))
}

// distance counts 1 for a request that is given up, and less for one that is changed or added.
func (c *Cell) distance(from, to ask) float64 {
	d := 1 - float64(to.Slots)/float64(from.Slots) + float64(len(to.Resources))/100
	for _, old := range from.Resources {
		change := 1.0
		for _, r := range to.Resources {
			amount := math.Abs(r.Number-old.Number) / max(r.Number, old.Number, 1e-9)
			switch {
			case r.Name == modelName && old.Name == modelName:
				change = min(change, unlike(r.Text, old.Text))
			case r.Name == old.Name:
				change = min(change, amount*0.9)
			case c.modelOf(r) != "" && c.modelOf(old) != "":
				change = min(change, unlike(c.modelOf(r), c.modelOf(old))+amount/4)
			case profileOf(r) != "" && profileOf(old) != "":
				change = min(change, unlike(profileOf(r), profileOf(old))+amount/4)
			}
		}
		d += change
	}
	return d
}

// unlike is 0 for the same word, and up to 0.7 by how little two words share at their ends.
func unlike(a, b string) float64 {
	a, b = strings.ToLower(strings.Trim(a, "*")), strings.ToLower(strings.Trim(b, "*"))
	if a == b {
		return 0
	}
	front, back := 0, 0
	for front < min(len(a), len(b)) && a[front] == b[front] {
		front++
	}
	for front+back < min(len(a), len(b)) && a[len(a)-1-back] == b[len(b)-1-back] {
		back++
	}
	return 0.7 - 0.4*float64(front+back)/float64(max(len(a), len(b)))
}
