package sensor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Request is what a job asks for: whole cards or one slice.
type Request struct {
	Cards      int
	ShareBytes uint64
	// Booked is how many of the cards must be of each model. For a slice it names the model.
	Booked map[string]int
	// Accepts, if not nil, tells which models will do.
	Accepts func(model string) bool
	Least   Figures
}

// Choose picks what to grant so as to keep the most room for later jobs, or says why it cannot.
func (s *Snapshot) Choose(r Request) (Grant, error) {
	suitable := s.cards(func(c *Card) bool {
		return (r.Accepts == nil || r.Accepts(c.Model)) && c.Figures().meets(r.Least)
	})
	slices.SortStableFunc(suitable, weakerFirst)
	if r.ShareBytes > 0 {
		return chooseSlice(suitable, r)
	}

	free := slices.DeleteFunc(suitable, func(c *Card) bool { return !c.grantable() })
	var chosen []*Card
	take := func(n int, from []*Card) {
		picked := pick(n, from)
		chosen = append(chosen, picked...)
		free = slices.DeleteFunc(free, func(c *Card) bool { return slices.Contains(picked, c) })
	}
	if len(free) < r.Cards {
		return Grant{}, fmt.Errorf("the job needs %d of this host's cards, and the number that are free and suit it is %d", r.Cards, len(free))
	}
	for _, model := range slices.Sorted(maps.Keys(r.Booked)) {
		n := r.Booked[model]
		same := slices.DeleteFunc(slices.Clone(free), func(c *Card) bool { return c.Model != model })
		if len(same) < n {
			return Grant{}, fmt.Errorf("the job needs %d of model %s, and the number that are free and suit it is %d", n, model, len(same))
		}
		if len(r.Booked) == 1 && len(same) >= r.Cards {
			n = r.Cards
		}
		take(n, same)
	}
	take(r.Cards-len(chosen), free)

	slices.SortFunc(chosen, func(a, b *Card) int { return a.Index - b.Index })
	grant := Grant{Booked: r.Booked}
	for _, c := range chosen {
		grant.Devices = append(grant.Devices, c.UUID)
	}
	return grant, nil
}

func weakerFirst(a, b *Card) int {
	score := func(c *Card) float64 { return *cmp.Or(c.Score, new(0.0)) }
	return cmp.Or(cmp.Compare(score(a), score(b)), cmp.Compare(a.size(), b.size()))
}

// pick takes n of the cards, which come weakest first: of one model if it can, and then from
// the NUMA node with the fewest that is enough.
func pick(n int, cards []*Card) []*Card {
	if n <= 0 {
		return nil
	}
	type kind struct {
		model string
		size  uint64
	}
	for _, alike := range group(cards, func(c *Card) kind { return kind{c.Model, c.size()} }) {
		if len(alike) < n {
			continue
		}
		best := alike
		for _, near := range group(alike, func(c *Card) int { return *cmp.Or(c.NUMA, new(-1)) }) {
			if len(near) >= n && len(near) < len(best) {
				best = near
			}
		}
		return best[:n]
	}
	return slices.Clone(cards[:n])
}

// group keeps the order of the cards, within and among the groups.
func group[K comparable](cards []*Card, key func(*Card) K) (groups [][]*Card) {
	position := map[K]int{}
	for _, c := range cards {
		at, seen := position[key(c)]
		if !seen {
			at, position[key(c)] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], c)
	}
	return groups
}

// chooseSlice prefers a MIG instance, then a card that is already shared, and breaks into a whole card last.
func chooseSlice(suitable []*Card, r Request) (Grant, error) {
	var instance *Instance
	var shared, whole *Card
	for _, c := range suitable {
		if len(r.Booked) > 0 && r.Booked[c.Model] == 0 {
			continue
		}
		for i := range c.Instances {
			if in := &c.Instances[i]; in.grantable() && in.size() >= r.ShareBytes && (instance == nil || in.size() < instance.size()) {
				instance = in
			}
		}
		switch {
		case c.Room < r.ShareBytes:
		case c.State == Free:
			whole = cmp.Or(whole, c)
		case shared == nil || c.Room < shared.Room:
			shared = c
		}
	}
	if instance != nil {
		return Grant{Devices: []string{instance.UUID}, ShareBytes: instance.size()}, nil
	}
	if c := cmp.Or(shared, whole); c != nil {
		return Grant{Devices: []string{c.UUID}, ShareBytes: r.ShareBytes}, nil
	}
	return Grant{}, fmt.Errorf("no slice of %d MiB is free on a card that suits the job", r.ShareBytes/mebibyte)
}
