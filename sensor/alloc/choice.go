package alloc

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpusensor/sensor"
)

// Need is what a job asks for: whole cards, one slice by its size or as a part of a card, or MIG instances.
type Need struct {
	Cards int
	// Counted is what the scheduler has booked for the cards or the part, in all its counts together.
	Counted    float64
	ShareBytes uint64
	Part       float64
	Instances  map[string]int // by profile, as in its complex's name
	// Booked is how many of the cards must be of each model. For a slice it names the model.
	Booked map[string]int
	// Accepts, if not nil, tells which models will do.
	Accepts func(model string) bool
	Least   sensor.Figures
	// Named has the UUIDs of the cards that the scheduler has picked. Others stand in for those that are not free or do not suit.
	Named []string
	// Taken has the UUIDs of cards and instances that are free, but are to stay so for an advance reservation.
	Taken []string
	// Strongest asks for the most powerful cards that suit, and not the weakest.
	Strongest bool
}

// Empty reports whether the need is for no GPU.
func (need Need) Empty() bool { return need.Cards == 0 && !need.IsSlice() && len(need.Instances) == 0 }

// IsSlice reports whether the need is for one slice.
func (need Need) IsSlice() bool { return need.ShareBytes > 0 || need.Part > 0 }

// ByModel reports whether each of the cards is booked by its model.
func (need Need) ByModel() bool {
	booked := 0
	for _, n := range need.Booked {
		booked += n
	}
	return need.Cards > 0 && booked >= need.Cards
}

// Suits reports whether a card is of the kind that the need wants, whatever its state.
func (need Need) Suits(c *sensor.Card) bool {
	return (need.Accepts == nil || need.Accepts(c.Model)) && c.Figures().Meets(need.Least)
}

// Choose picks what to grant so as to keep the most room for later jobs, or says why it cannot.
func Choose(s *sensor.Snapshot, need Need) (sensor.Grant, error) {
	suitable := s.Select(func(c *sensor.Card) bool { return need.Suits(c) && !slices.Contains(need.Taken, c.UUID) })
	slices.SortStableFunc(suitable, need.preferred)
	switch {
	case need.IsSlice():
		return chooseSlice(suitable, need)
	case len(need.Instances) > 0:
		return chooseInstances(suitable, need)
	}

	free := slices.DeleteFunc(suitable, func(c *sensor.Card) bool { return !c.Grantable() })
	var chosen []*sensor.Card
	take := func(n int, from []*sensor.Card) {
		picked := need.pickNamed(n, from)
		chosen = append(chosen, picked...)
		free = slices.DeleteFunc(free, func(c *sensor.Card) bool { return slices.Contains(picked, c) })
	}
	if len(free) < need.Cards {
		return sensor.Grant{}, fmt.Errorf("the job needs %d of this host's cards, and the number that are free and suit it is %d", need.Cards, len(free))
	}
	for _, model := range slices.Sorted(maps.Keys(need.Booked)) {
		n := need.Booked[model]
		same := slices.DeleteFunc(slices.Clone(free), func(c *sensor.Card) bool { return c.Model != model })
		if len(same) < n {
			return sensor.Grant{}, fmt.Errorf("the job needs %d of model %s, and the number that are free and suit it is %d", n, model, len(same))
		}
		if len(need.Booked) == 1 && len(same) >= need.Cards && len(need.Named) == 0 {
			n = need.Cards
		}
		take(n, same)
	}
	take(need.Cards-len(chosen), free)

	slices.SortFunc(chosen, func(a, b *sensor.Card) int { return a.Index - b.Index })
	grant := sensor.Grant{Booked: need.Booked, BookedCards: need.Counted}
	for _, c := range chosen {
		grant.Devices = append(grant.Devices, c.UUID)
	}
	return grant, nil
}

func (need Need) preferred(a, b *sensor.Card) int {
	if need.Strongest {
		a, b = b, a
	}
	score := func(c *sensor.Card) float64 { return *cmp.Or(c.Score, new(0.0)) }
	return cmp.Or(cmp.Compare(score(a), score(b)), cmp.Compare(a.Size(), b.Size()))
}

// pickNamed is pick, but takes the named cards first.
func (need Need) pickNamed(n int, cards []*sensor.Card) []*sensor.Card {
	if len(need.Named) == 0 || n <= 0 {
		return pick(n, cards)
	}
	var named, others []*sensor.Card
	for _, c := range cards {
		if len(named) < n && slices.Contains(need.Named, c.UUID) {
			named = append(named, c)
		} else {
			others = append(others, c)
		}
	}
	// The scheduler grants the first free id, so the last card is the least likely to be named next.
	slices.Reverse(others)
	slices.SortStableFunc(others, need.preferred)
	return append(named, others[:n-len(named)]...)
}

// pick takes n of the cards, which come in the order of preference: of one model if it can, and then the closest.
func pick(n int, cards []*sensor.Card) []*sensor.Card {
	if n <= 0 {
		return nil
	}
	type kind struct {
		model string
		size  uint64
	}
	for _, alike := range group(cards, func(c *sensor.Card) kind { return kind{c.Model, c.Size()} }) {
		if len(alike) >= n {
			return closest(n, alike)
		}
	}
	return slices.Clone(cards[:n])
}

// group keeps the order of the cards, within and among the groups.
func group[K comparable](cards []*sensor.Card, key func(*sensor.Card) K) (groups [][]*sensor.Card) {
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

func partOf(c *sensor.Card, part float64) uint64 { return max(uint64(part*float64(c.Size())), 1) }

// chooseSlice prefers a MIG instance, then a card that is already shared, and breaks into a whole card last.
func chooseSlice(suitable []*sensor.Card, need Need) (sensor.Grant, error) {
	bytesOf := func(c *sensor.Card) uint64 { return max(need.ShareBytes, partOf(c, need.Part)) }
	var instance *sensor.Instance
	var shared *sensor.Card
	var whole []*sensor.Card
	for _, c := range suitable {
		if len(need.Booked) > 0 && need.Booked[c.Model] == 0 {
			continue
		}
		for i := range c.Instances {
			if in := &c.Instances[i]; need.Part == 0 && in.Grantable() && !slices.Contains(need.Taken, in.UUID) && in.Holds() >= need.ShareBytes && (instance == nil || in.Size() < instance.Size()) {
				instance = in
			}
		}
		switch {
		case need.Part > 0 && !c.Shareable && c.Grantable() && c.Memory != nil: // the job has this one to itself
			whole = append(whole, c)
		case c.Room < bytesOf(c):
		case c.State == sensor.Free:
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
		return sensor.Grant{Devices: []string{instance.UUID}, ShareBytes: instance.Size(), BookedBytes: need.ShareBytes}, nil
	case c != nil:
		return sensor.Grant{Devices: []string{c.UUID}, ShareBytes: bytesOf(c), Part: need.Part, BookedCards: need.Counted, BookedBytes: need.ShareBytes}, nil
	case need.Part > 0:
		return sensor.Grant{}, fmt.Errorf("no card that suits the job has %g of its memory left", need.Part)
	}
	return sensor.Grant{}, fmt.Errorf("no slice of %d MiB is free on a card that suits the job", need.ShareBytes/sensor.Mebibyte)
}

func chooseInstances(suitable []*sensor.Card, need Need) (sensor.Grant, error) {
	grant, missing := sensor.Grant{Booked: need.Instances}, maps.Clone(need.Instances)
	for _, c := range suitable {
		for _, u := range c.Units() {
			if c.MIG && u.Grantable() && !slices.Contains(need.Taken, u.UUID) && missing[u.Kind] > 0 {
				missing[u.Kind]--
				grant.Devices, grant.ShareBytes = append(grant.Devices, u.UUID), min(cmp.Or(grant.ShareBytes, u.Size()), u.Size())
			}
		}
	}
	for _, profile := range slices.Sorted(maps.Keys(missing)) {
		if n := need.Instances[profile]; missing[profile] > 0 {
			return sensor.Grant{}, fmt.Errorf("the job needs %d of MIG profile %s, and the number that are free and suit it is %d", n, profile, n-missing[profile])
		}
	}
	return grant, nil
}
