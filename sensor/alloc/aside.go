package alloc

import (
	"maps"
	"slices"

	"gpusensor/sensor"
)

// Units divides a need into one for each card or instance, the most particular first.
func (need Need) Units() (units []Need) {
	if need.IsSlice() {
		return []Need{need}
	}
	one := Need{Cards: 1, Accepts: need.Accepts, Least: need.Least}
	for _, model := range slices.Sorted(maps.Keys(need.Booked)) {
		ofModel := one
		ofModel.Booked = map[string]int{model: 1}
		units = append(units, slices.Repeat([]Need{ofModel}, min(need.Booked[model], sensor.MaxCards))...)
	}
	units = append(units, slices.Repeat([]Need{one}, min(max(need.Cards-len(units), 0), sensor.MaxCards))...)
	for _, profile := range slices.Sorted(maps.Keys(need.Instances)) {
		units = append(units, slices.Repeat([]Need{{Instances: map[string]int{profile: 1}}}, min(need.Instances[profile], sensor.MaxCards))...)
	}
	return units
}

// Without returns the units that are left once each of these cards and instances has served one.
func Without(units []Need, s *sensor.Snapshot, uuids []string) []Need {
	units = slices.Clone(units)
	for _, c := range s.Select(func(*sensor.Card) bool { return true }) {
		for _, u := range c.Units() {
			at := slices.IndexFunc(units, func(n Need) bool {
				return n.Suits(c) && len(n.Booked)+len(n.Instances) == n.Booked[u.Kind]+n.Instances[u.Kind]
			})
			if at >= 0 && slices.Contains(uuids, u.UUID) {
				units = slices.Delete(units, at, at+1)
			}
		}
	}
	return units
}

// SetAside returns the free cards and instances that would serve these units, as far as there are any. It spares what it can for another need.
func SetAside(s *sensor.Snapshot, units []Need, other Need) (uuids []string) {
	var useless []string
	for _, c := range s.Select(func(c *sensor.Card) bool { return !other.Suits(c) }) {
		useless = append(useless, c.UUID)
	}
	for _, unit := range units {
		unit.Named, unit.Taken = useless, uuids
		if g, err := Choose(s, unit); err == nil {
			uuids = append(uuids, g.Devices...)
		}
	}
	return uuids
}

// Vacated returns the cards as they would be if some jobs had gone. Only a card that those alone hold comes free.
func Vacated(s *sensor.Snapshot, goes func(job string) bool) *sensor.Snapshot {
	vacated := *s
	vacated.Cards = slices.Clone(s.Cards)
	for i := range vacated.Cards {
		c := &vacated.Cards[i]
		c.Instances = slices.Clone(c.Instances)
		for _, u := range c.Units() {
			jobs := slices.Clone(u.Ungranted)
			for _, h := range u.Holders {
				jobs = append(jobs, h.Job)
			}
			usable := u.InService() || u.State == sensor.Busy && !u.Stranger
			if usable && len(jobs) > 0 && !slices.ContainsFunc(jobs, func(job string) bool { return !goes(job) }) {
				u.State, u.Holders = sensor.Free, nil
			}
		}
		if c.State == sensor.Free && c.Shareable {
			c.Room = c.Size()
		}
	}
	return &vacated
}
