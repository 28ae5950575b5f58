package sensor

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// narrow keeps a refused request from coming back, for as long as the offer matches it and the
// cards do not. It takes away as little as will do that.
func (s *Snapshot) narrow(o *Offer, r Request) {
	if _, err := s.Choose(r); err == nil || !o.matches(r) {
		return
	}
	o.Cautious = true
	lower := func(offered, asked map[string]int) {
		name := slices.Min(slices.Collect(maps.Keys(asked)))
		offered[name] = asked[name] - 1
	}
	switch {
	case r.Cards <= 1 && s.narrowKind(o, r):
	case len(r.Instances) > 0:
		lower(o.ByProfile, r.Instances)
	case r.ShareBytes > 0:
		o.ShareBytes = (r.ShareBytes - 1) / mebibyte * mebibyte
	case len(r.Booked) > 0:
		lower(o.ByModel, r.Booked)
	default:
		o.lowerCount(r.Count, max(r.Cards-1, 0))
	}
}

// narrowKind is for a request of one card or less, which no lower count would stop but one that stops all.
// It reports whether the kind of card is what stands in the way, and it has withdrawn that.
func (s *Snapshot) narrowKind(o *Offer, r Request) bool {
	anyKind := r
	anyKind.Least, anyKind.Accepts = Figures{}, nil
	if _, err := s.Choose(anyKind); err != nil {
		return false
	}
	free := s.cards(func(c *Card) bool { return c.State == Free || c.State == MIG || c.Room > 0 })
	for i, wanted := range r.Least.fields() {
		weaker := slices.DeleteFunc(slices.Clone(free), func(c *Card) bool {
			figures := c.Figures()
			return *wanted == nil || *cmp.Or(*figures.fields()[i], new(0.0)) >= **wanted
		})
		if best := largest(weaker); len(weaker) > 0 {
			*o.fields()[i] = cmp.Or(*best.fields()[i], new(0.0))
			return true
		}
	}
	if len(o.Models) < 2 {
		return false
	}
	o.Models = nil
	return true
}

func (o *Offer) lowerCount(in Count, to int) {
	if in != SlotCount {
		o.Cards, o.Part = min(o.Cards, to), 0
	}
	if in != MainCount {
		o.PerSlot = min(o.PerSlot, to)
	}
}

// matches reports whether the scheduler could take the offer to meet a request. For a value that
// is not reported, it may have a fixed one.
func (o *Offer) matches(r Request) bool {
	covers := func(offered, asked map[string]int) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Keys(asked)), func(name string) bool {
			n, reported := offered[name]
			return reported && n < asked[name]
		})
	}
	have := o.fields()
	for i, wanted := range r.Least.fields() {
		if *wanted != nil && *have[i] != nil && **have[i] < **wanted {
			return false
		}
	}
	enough := r.Count != SlotCount && float64(r.Cards)+r.Part <= float64(o.Cards)+o.Part || r.Count != MainCount && r.Cards <= o.PerSlot
	return enough && r.ShareBytes <= o.ShareBytes &&
		covers(o.ByModel, r.Booked) && covers(o.ByProfile, r.Instances) &&
		(r.Accepts == nil || len(o.Models) == 0 || r.Accepts(strings.Join(o.Models, "+")))
}

func (o *Offer) withdraw() {
	o.Cards, o.PerSlot, o.Part, o.ShareBytes, o.Cautious = 0, 0, 0, 0, true
	for _, counts := range []map[string]int{o.ByModel, o.ByProfile} {
		for name := range counts {
			counts[name] = 0
		}
	}
}
