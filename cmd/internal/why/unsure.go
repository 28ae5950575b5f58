package why

import (
	"slices"

	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

// unsure returns the hosts whose reports may lack cards, and that might serve the job with those.
func (c *Cell) unsure(v Verdict) (unsure []*host, err error) {
	deciding := slices.DeleteFunc(sge.GlobalScope.Of(v.ask.Resources), func(r sge.Resource) bool { return !c.decides(r) })
	// The books have no driver, and no gpu_model for a host with several models.
	booked := slices.DeleteFunc(slices.Clone(deciding), func(r sge.Resource) bool { return r.Name == modelName || r.Name == driverName })
	selected := map[int][]string{}
	// allowed reports whether the books admit the job on a host, and give that at least so many cards.
	allowed := func(h *host, cards int) bool {
		if _, asked := selected[cards]; !asked && err == nil {
			job := sge.Job{Resources: booked}
			if cards > 0 {
				job.Resources = append(slices.Clone(booked), c.resource(totalName, float64(cards)))
			}
			selected[cards], err = c.scheduler.Select(job)
		}
		return slices.ContainsFunc(selected[cards], func(queue string) bool { return sge.HostOf(queue) == h.Name })
	}
	for _, h := range c.hosts {
		// Another sensor's load values are not in the books.
		foreign := h.Values.Get("gpu_status") == "" && !slices.ContainsFunc(deciding, func(r sge.Resource) bool { return !slices.Contains(h.Loads, r.Name) })
		more := len(h.Hardware) + 1 // a card that has left the bus is known only from the total that setup saw
		if len(h.Hardware) == 0 || slices.ContainsFunc(h.Hardware, func(card sensor.Card) bool { return card.Reported == nil }) {
			more = 0
		}
		if foreign || c.instancesMayServe(v.ask, h) || c.lostCardMayServe(v.ask, h) || c.mayHaveModel(deciding, h) && allowed(h, more) {
			unsure = append(unsure, h)
		}
	}
	return unsure, err
}

// mayHaveModel matches a request for gpu_model against all that names a model of the host.
func (c *Cell) mayHaveModel(resources []sge.Resource, h *host) bool {
	at := slices.IndexFunc(resources, func(r sge.Resource) bool { return r.Name == modelName })
	return at < 0 || slices.ContainsFunc(h.Values, func(v sge.Attribute) bool {
		model := c.modelOf(sge.Resource{Name: v.Name})
		if v.Name == modelName {
			model = v.Value
		}
		return model != "" && c.accepts(resources[at], sensor.Card{Model: model})
	})
}

// instancesMayServe is for a card whose MIG instances have yet to be created again.
func (c *Cell) instancesMayServe(a ask, h *host) bool {
	w, _ := c.interpret(c.placements(a)[0], h.idle.Offer)
	return slices.ContainsFunc(h.Hardware, func(card sensor.Card) bool {
		return card.LacksInstances() && w.Suits(&card) && (len(w.Instances) > 0 || w.ShareBytes > 0 && w.ShareBytes <= card.Size())
	})
}

// lostCardMayServe is for a card whose figures neither the host knows nor, after a run of setup, the books.
func (c *Cell) lostCardMayServe(a ask, h *host) bool {
	w, _ := c.interpret(c.placements(a)[0], h.idle.Offer)
	return h.Status == string(sensor.Degraded) && w.Cards <= len(h.Hardware) && slices.ContainsFunc(h.Hardware, func(card sensor.Card) bool {
		if card.Reported != nil || card.Model == "" {
			return card.Reported == nil
		}
		named := (len(w.Booked) == 0 || w.Booked[card.Model] > 0) && (w.Accepts == nil || w.Accepts(card.Model))
		return named && h.idle.Offer.ByModel[card.Model] == 0 // if the host shows a card of that model, that card has been judged already
	})
}
