package alloc

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpusensor/sensor"
)

// narrow keeps a refused job from coming back, for as long as the offer matches its need and the
// cards do not. It takes away as little as will do that, and does not count on the cell's quota.
func narrow(s *sensor.Snapshot, o *sensor.Offer, n Need) {
	if _, err := Choose(s, n); err == nil || !matches(o, n) {
		return
	}
	o.Narrowed = true
	lower := func(offered, asked map[string]int) {
		name := slices.Min(slices.Collect(maps.Keys(asked)))
		offered[name] = asked[name] - 1
	}
	switch {
	case n.Cards <= 1 && narrowKind(s, o, n):
	case len(n.Instances) > 0:
		lower(o.ByProfile, n.Instances)
	case n.ShareBytes > 0:
		o.ShareTotal = (n.ShareBytes - 1) / sensor.Mebibyte * sensor.Mebibyte
		o.ShareBytes = min(o.ShareBytes, o.ShareTotal)
	case len(n.Booked) > 0:
		lower(o.ByModel, n.Booked)
	default:
		o.Cards, o.Part = max(n.Cards-1, 0), 0
	}
}

// narrowKind is for a need of one card or less, which no lower count would stop but one that stops all.
// It reports whether the kind of card is what stands in the way, and it has withdrawn that.
func narrowKind(s *sensor.Snapshot, o *sensor.Offer, n Need) bool {
	anyKind := n
	anyKind.Least, anyKind.Accepts = sensor.Figures{}, nil
	if _, err := Choose(s, anyKind); err != nil {
		return false
	}
	free := s.Select(func(c *sensor.Card) bool { return c.State == sensor.Free || c.State == sensor.MIG || c.Room > 0 })
	for i, wanted := range n.Least.Fields() {
		weaker := slices.DeleteFunc(slices.Clone(free), func(c *sensor.Card) bool {
			figures := c.Figures()
			return *wanted == nil || *cmp.Or(*figures.Fields()[i], new(0.0)) >= **wanted
		})
		if best := sensor.Largest(weaker); len(weaker) > 0 {
			*o.Fields()[i] = cmp.Or(*best.Fields()[i], new(0.0))
			return true
		}
	}
	if len(o.Models) < 2 {
		return false
	}
	o.Models = nil
	return true
}

// matches reports whether the scheduler could take the offer to meet a need. For a value that
// is not reported, it may have a fixed one.
func matches(o *sensor.Offer, n Need) bool {
	covers := func(offered, asked map[string]int) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Keys(asked)), func(name string) bool {
			count, reported := offered[name]
			return reported && count < asked[name]
		})
	}
	have := o.Fields()
	for i, wanted := range n.Least.Fields() {
		if *wanted != nil && *have[i] != nil && **have[i] < **wanted {
			return false
		}
	}
	return float64(n.Cards)+n.Part <= float64(o.Cards) && n.ShareBytes <= o.ShareTotal &&
		covers(o.ByModel, n.Booked) && covers(o.ByProfile, n.Instances) &&
		(n.Accepts == nil || len(o.Models) == 0 || n.Accepts(strings.Join(o.Models, "+")))
}
