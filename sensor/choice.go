package sensor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Request is what a job asks for: whole cards, one slice by its size or as a part of a card, or MIG instances.
type Request struct {
	Cards      int
	Count      Count // under which the scheduler has booked them
	ShareBytes uint64
	Part       float64
	Instances  map[string]int // by profile, as in its complex's name
	// Booked is how many of the cards must be of each model. For a slice it names the model.
	Booked map[string]int
	// Accepts, if not nil, tells which models will do.
	Accepts func(model string) bool
	Least   Figures
	// Named has the UUIDs of the cards that the scheduler has picked. Others stand in for those that are not free or do not suit.
	Named []string
	// Taken has the UUIDs of cards that look free, but that the scheduler has picked for a job with no grant.
	Taken []string
}

// Empty reports whether the request is for no GPU.
func (r Request) Empty() bool { return r.Cards == 0 && !r.slice() && len(r.Instances) == 0 }

func (r Request) slice() bool { return r.ShareBytes > 0 || r.Part > 0 }

// Suits reports whether a card is of the kind that the request wants, whatever its state.
func (r Request) Suits(c *Card) bool {
	return (r.Accepts == nil || r.Accepts(c.Model)) && c.Figures().meets(r.Least)
}

// Choose picks what to grant so as to keep the most room for later jobs, or says why it cannot.
func (s *Snapshot) Choose(r Request) (Grant, error) {
	suitable := s.cards(func(c *Card) bool { return r.Suits(c) && !slices.Contains(r.Taken, c.UUID) })
	slices.SortStableFunc(suitable, weakerFirst)
	switch {
	case r.slice():
		return chooseSlice(suitable, r)
	case len(r.Instances) > 0:
		return chooseInstances(suitable, r)
	}

	free := slices.DeleteFunc(suitable, func(c *Card) bool { return !c.grantable() })
	var chosen []*Card
	take := func(n int, from []*Card) {
		picked := r.pickNamed(n, from)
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
		if len(r.Booked) == 1 && len(same) >= r.Cards && len(r.Named) == 0 {
			n = r.Cards
		}
		take(n, same)
	}
	take(r.Cards-len(chosen), free)

	slices.SortFunc(chosen, func(a, b *Card) int { return a.Index - b.Index })
	grant := Grant{Booked: r.Booked, Count: r.Count}
	for _, c := range chosen {
		grant.Devices = append(grant.Devices, c.UUID)
	}
	return grant, nil
}

func weakerFirst(a, b *Card) int {
	score := func(c *Card) float64 { return *cmp.Or(c.Score, new(0.0)) }
	return cmp.Or(cmp.Compare(score(a), score(b)), cmp.Compare(a.size(), b.size()))
}

// pickNamed is pick, but takes the named cards first.
func (r Request) pickNamed(n int, cards []*Card) []*Card {
	if len(r.Named) == 0 || n <= 0 {
		return pick(n, cards)
	}
	var named, others []*Card
	for _, c := range cards {
		if len(named) < n && slices.Contains(r.Named, c.UUID) {
			named = append(named, c)
		} else {
			others = append(others, c)
		}
	}
	// The scheduler grants the first free id, so the last card is the least likely to be named next.
	slices.Reverse(others)
	slices.SortStableFunc(others, weakerFirst)
	return append(named, others[:n-len(named)]...)
}

// pick takes n of the cards, which come weakest first: of one model if it can, and then the closest.
func pick(n int, cards []*Card) []*Card {
	if n <= 0 {
		return nil
	}
	type kind struct {
		model string
		size  uint64
	}
	for _, alike := range group(cards, func(c *Card) kind { return kind{c.Model, c.size()} }) {
		if len(alike) >= n {
			return closest(n, alike)
		}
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
	bytesOf := func(c *Card) uint64 { return max(r.ShareBytes, uint64(r.Part*float64(c.size())), 1) }
	var instance *Instance
	var shared *Card
	var whole []*Card
	for _, c := range suitable {
		if len(r.Booked) > 0 && r.Booked[c.Model] == 0 {
			continue
		}
		for i := range c.Instances {
			if in := &c.Instances[i]; r.Part == 0 && in.grantable() && in.Holds() >= r.ShareBytes && (instance == nil || in.size() < instance.size()) {
				instance = in
			}
		}
		switch {
		case c.Room < bytesOf(c):
		case c.State == Free:
			whole = append(whole, c)
		case shared == nil || c.Room < shared.Room:
			shared = c
		}
	}
	if shared == nil && len(whole) > 0 {
		shared = pick(1, whole)[0]
	}
	switch c := shared; {
	case instance != nil:
		return Grant{Devices: []string{instance.UUID}, ShareBytes: instance.size()}, nil
	case c != nil:
		return Grant{Devices: []string{c.UUID}, ShareBytes: bytesOf(c), Part: r.Part}, nil
	case r.Part > 0:
		return Grant{}, fmt.Errorf("no card that suits the job has %g of its memory left", r.Part)
	}
	return Grant{}, fmt.Errorf("no slice of %d MiB is free on a card that suits the job", r.ShareBytes/mebibyte)
}

func chooseInstances(suitable []*Card, r Request) (Grant, error) {
	grant, missing := Grant{Booked: r.Instances}, maps.Clone(r.Instances)
	for _, c := range suitable {
		for _, u := range c.units() {
			if c.MIG && u.grantable() && missing[u.kind] > 0 {
				missing[u.kind]--
				grant.Devices, grant.ShareBytes = append(grant.Devices, u.uuid), min(cmp.Or(grant.ShareBytes, u.size()), u.size())
			}
		}
	}
	for _, profile := range slices.Sorted(maps.Keys(missing)) {
		if n := r.Instances[profile]; missing[profile] > 0 {
			return Grant{}, fmt.Errorf("the job needs %d of MIG profile %s, and the number that are free and suit it is %d", n, profile, n-missing[profile])
		}
	}
	return grant, nil
}
