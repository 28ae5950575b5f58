package why

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

// Corrections returns the requests that the JSV adds to a job, or puts in place of one of the same name, so that it gets what was meant.
func (c *Cell) Corrections(job sge.Job) (corrections []sge.Resource) {
	if count, missing := c.missingCount(job); missing {
		corrections = append(corrections, count)
	}
	for _, r := range job.Resources {
		if r.Name == modelName && r.Scope == sge.GlobalScope {
			if pattern := c.forMixedHosts(r.Text); pattern != r.Text {
				corrections = append(corrections, c.Complexes.Resource(modelName, pattern))
			}
		}
	}
	return corrections
}

// Corrected returns the requests with those changes.
func Corrected(resources, corrections []sge.Resource) []sge.Resource {
	return append(slices.DeleteFunc(slices.Clone(resources), func(r sge.Resource) bool {
		return r.Scope == sge.GlobalScope && slices.ContainsFunc(corrections, func(other sge.Resource) bool { return other.Name == r.Name })
	}), corrections...)
}

// missingCount returns the count of cards to add to a job that says only which kind it wants, if one would do.
func (c *Cell) missingCount(job sge.Job) (count sge.Resource, missing bool) {
	slots, booked, namesKind, wantsNone := float64(max(job.Slots, 1)), 0.0, false, false
	for _, r := range c.Ours(c.withDefaults(job.Resources)) {
		switch {
		case r.Consumable != 0 && r.Number == 0:
			wantsNone = true
		case request.IsWay(r.Name, c.names), r.Scope != sge.GlobalScope:
			return count, false
		case slices.Contains(request.KindNames(), r.Name):
			namesKind = true
		case r.Consumable != 0 && !r.Default:
			booked += r.Amount(int(slots), false)
		}
	}
	if booked == 0 && namesKind && !wantsNone {
		booked = 1
		// A queue with no GPUs may be for jobs that only want such a host.
		if one := c.resource(c.names.Consumable, 1); len(job.Queues) > 0 {
			if queues, err := c.scheduler.Select(sge.Job{Queues: job.Queues, Resources: []sge.Resource{one}}); err == nil && len(queues) == 0 {
				return count, false
			}
		}
	}
	if c.Complexes.Resource(c.names.Consumable, "").PerSlot() {
		booked /= slots
		if job.MostSlots > job.Slots {
			return count, false
		}
	}
	return c.resource(c.names.Consumable, booked), c.names.Consumable != "" && booked > 0
}

const inList = "%s|%[1]s+*|*+%[1]s|*+%[1]s+*"

// asTyped takes back what forMixedHosts has added.
func asTyped(pattern string) string {
	for model := range strings.SplitSeq(pattern, "|") {
		pattern = strings.Replace(pattern, fmt.Sprintf(inList, model), model, 1)
	}
	return pattern
}

// forMixedHosts lets each alternative of a pattern match one of the models in a list such as a100+t4, if some host has it in one.
func (c *Cell) forMixedHosts(pattern string) string {
	if strings.ContainsAny(pattern, "!&()+") {
		return pattern
	}
	alternatives := strings.Split(pattern, "|")
	for i, model := range alternatives {
		listed := slices.ContainsFunc(c.hosts, func(h *host) bool {
			return len(h.idle.Offer.ByModel) > 1 && slices.ContainsFunc(h.idle.Cards, func(card sensor.Card) bool {
				return c.accepts(c.Complexes.Resource(modelName, model), card)
			})
		})
		if listed && (!strings.HasPrefix(model, "*") || !strings.HasSuffix(model, "*")) {
			alternatives[i] = fmt.Sprintf(inList, model)
		}
	}
	return strings.Join(alternatives, "|")
}
