package alloc

import (
	"slices"

	"gpusensor/sensor"
)

// bond weighs what joins two cards, so that in a sum any NVLink outweighs all PCIe, and that all NUMA nodes.
func bond(a, b *sensor.Card) (weight int) {
	if b.Index < len(a.Nearness) {
		n := a.Nearness[b.Index]
		weight = int(n/sensor.NVLink)<<40 + int(n%sensor.NVLink)<<20
	}
	if a.NUMA != nil && b.NUMA != nil && *a.NUMA == *b.NUMA {
		weight++
	}
	return weight
}

func bonds(from, to []*sensor.Card) (sum int) {
	for _, a := range from {
		for _, b := range to {
			if a != b {
				sum += bond(a, b)
			}
		}
	}
	return sum
}

// closest returns the n cards that are best joined and, among equals, whose going parts the others least.
// It grows a set from each card in turn, since trying every set would take too long on a large host.
func closest(n int, cards []*sensor.Card) (best []*sensor.Card) {
	var bestKept, bestCut int
	for first := range cards {
		set, rest := []*sensor.Card{cards[first]}, slices.Delete(slices.Clone(cards), first, first+1)
		pull := make([]int, len(rest)) // how close each remaining card is to the chosen ones
		for len(set) < n {
			for i, c := range rest {
				pull[i] += bond(set[len(set)-1], c)
			}
			next := slices.Index(pull, slices.Max(pull))
			set = append(set, rest[next])
			rest, pull = slices.Delete(rest, next, next+1), slices.Delete(pull, next, next+1)
		}
		if kept, cut := bonds(set, set), bonds(set, rest); best == nil || kept > bestKept || kept == bestKept && cut < bestCut {
			best, bestKept, bestCut = set, kept, cut
		}
	}
	return best
}
