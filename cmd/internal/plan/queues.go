package plan

import (
	"regexp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
)

// queueValues returns a queue instance's complex_values.
func queueValues(queue sge.Object) sge.Object {
	return sge.ParseComplexValues(strings.ReplaceAll(queue.Get("complex_values"), ", ", ","))
}

// positive takes an RSMAP for its count.
func positive(capacity string) bool { return Less("0", countOf(capacity)) }

func countOf(capacity string) string {
	count, _, _ := strings.Cut(capacity, "(")
	return count
}

func (h *Host) queuesOffer(name string) bool {
	return slices.ContainsFunc(h.Queues, func(q sge.Object) bool { return positive(queueValues(q).Get(name)) })
}

// sitesValue returns what the site has at an address, or had before setup replaced it.
func (p *Planner) sitesValue(at Address) string {
	if e := p.Log.find(at); e != nil && e.ours(p.Site.Values) {
		return e.Before
	}
	return p.Site.Values[at]
}

// queueName finds those in a subordinate_list, whether it goes by queue or by slot.
var queueName = regexp.MustCompile(`(?:^|[ ,(])([^ ,(=:)]+)`)

// displacements returns the host's queues whose jobs the scheduler may send to cards that those of a subordinate hold.
// That takes a capacity on each of the two, and none on the host that would run out first.
func (p *Planner) displacements(h *Host) (all []sge.Displacement) {
	books := func(name string) bool {
		at := slices.IndexFunc(h.Queues, func(q sge.Object) bool { return q.Get("qname") == name })
		return at >= 0 && slices.ContainsFunc(queueValues(h.Queues[at]), func(v sge.Attribute) bool {
			if !request.IsWay(v.Name, p.Names) || !positive(v.Value) {
				return false
			}
			onHost := p.sitesValue(HostAt(h.Name, v.Name))
			return onHost == "" || Less(h.Capacity().Get(v.Name), countOf(onHost))
		})
	}
	for _, queue := range h.Queues {
		d := sge.Displacement{Queue: queue.Get("qname"), BySlots: strings.Contains(queue.Get("subordinate_list"), "(")}
		for _, match := range queueName.FindAllStringSubmatch(queue.Get("subordinate_list"), -1) {
			if books(match[1]) && books(d.Queue) {
				d.Guests = append(d.Guests, match[1])
			}
		}
		if len(d.Guests) > 0 {
			all = append(all, d)
		}
	}
	return all
}

// BookedByQueues reports whether the site counts a consumable on the host's queues, and the host is to get no capacity of setup's for it.
func (p *Planner) BookedByQueues(h *Host, name string) bool {
	return h.queuesOffer(name) && p.Site.Complexes.Resource(name, "").Consumable != 0 && (p.Site.Values[HostAt(h.Name, name)] == "" || len(p.displacements(h)) > 0)
}

// closedQueues names the host's queues that have no GPUs, where only others have. The sensor's report would open them.
func (p *Planner) closedQueues(h *Host) (names []string) {
	count := p.Names.Consumable
	if !p.BookedByQueues(h, count) || p.sitesValue(HostAt(h.Name, count)) != "" || p.Site.global.Get(count) != "" {
		return nil
	}
	for _, queue := range h.Queues {
		if queueValues(queue).Get(count) == "" {
			names = append(names, queue.Get("qname"))
		}
	}
	return names
}
