package alloc

import (
	"cmp"
	"slices"

	"gpusensor/sensor"
)

// Book holds the host's side of the quota that ties the ways of booking a card together.
//
// The scheduler knows what is booked now. These figures say what was booked, and what was free,
// when the host last looked. The quota takes the difference out of what was free.
type Book struct {
	// Cards is the most that all counts of cards together may have booked. Part is what a fraction may have on top.
	Cards, Part float64
	// Bytes is the same for slices, and Instances for each MIG profile.
	Bytes     uint64
	Instances map[string]int
	// Slice is the most for one job, and Room the most that is left on one shared card.
	Slice, Room uint64

	// The bookings that the host has granted, as far as the offer lets the quota see them.
	SeenCards     float64
	SeenBytes     float64
	SeenInstances map[string]int

	// A sum does not tell how many slices fit. A further one may be booked only while the new ones come to no more than this.
	BurstBytes, BurstCards float64
}

// NewBook returns the book that goes with a snapshot's offer.
func NewBook(s *sensor.Snapshot) Book {
	granted := grantedIn(s)
	b := Book{Part: s.Offer.Part, Instances: map[string]int{}, SeenInstances: map[string]int{}}
	whole := s.Select(func(c *sensor.Card) bool { return !c.MIG })

	b.Cards, b.SeenCards = granted.cards+float64(s.Count(sensor.Free)), seen(granted.cards, len(whole), s.Offer.Cards)
	if s.Offer.Cards == 0 {
		b.Cards = sensor.MaxCards // the offer stops every GPU job, and a limit below the bookings would stop gpu=0 too
	}
	var capacity uint64
	if s.Capacity != nil {
		capacity = s.Capacity.ShareTotal
	}
	b.SeenBytes = seen(float64(granted.bytes), capacity, s.Offer.ShareTotal)

	open := s.Select(func(c *sensor.Card) bool { return c.Shareable && s.Offer.KeptFor == "" })
	b.Bytes = granted.bytes
	b.addCards(open)
	b.Slice = s.Offer.ShareBytes
	if freeInstances := b.addInstances(s); freeInstances == 0 {
		b.Slice = max(b.Slice, nextCard(open))
	}
	b.BurstBytes, b.BurstCards = burstBytes(s, open, granted.leastBytes), burstCards(whole, granted.leastPart)
	return b
}

// granted sums up what the scheduler has booked for the jobs that are here.
type granted struct {
	cards, leastPart  float64
	bytes, leastBytes uint64
}

func grantedIn(s *sensor.Snapshot) (g granted) {
	for i := range s.Cards {
		c := &s.Cards[i]
		if c.State == sensor.InJob && len(c.Holders) == 0 {
			g.cards++ // for a job with no grant
		}
		for _, u := range c.Units() {
			for _, h := range u.Holders {
				if h.Survivor != 0 {
					continue
				}
				bytes := h.BookedBytes
				if h.ShareBytes > 0 && h.Part == 0 && (!c.MIG || !h.Booked) {
					bytes = cmp.Or(bytes, h.ShareBytes) // an earlier sensor's grant has only the size of the slice
				}
				g.bytes, g.leastBytes = g.bytes+bytes, least(g.leastBytes, bytes)
				g.cards, g.leastPart = g.cards+h.BookedCards, least(g.leastPart, h.Part)
			}
		}
	}
	return g
}

// least leaves out a zero.
func least[T float64 | uint64](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// seen allows for an offer that is below the capacity, which hides that much of what is booked.
func seen[T int | uint64](booked float64, capacity, offered T) float64 {
	return max(booked-float64(capacity-min(offered, capacity)), 0)
}

// addCards counts the room on one shared card only, since a job cannot add up that on several.
func (b *Book) addCards(open []*sensor.Card) {
	for _, c := range open {
		if c.State == sensor.Shared {
			b.Room = max(b.Room, c.Room)
		} else {
			b.Bytes += c.Room
		}
	}
	b.Bytes += b.Room
}

func (b *Book) addInstances(s *sensor.Snapshot) (free int) {
	unbooked := map[string]int{}
	for i := range s.Cards {
		for _, in := range s.Cards[i].Instances {
			ungranted := in.State == sensor.InJob && len(in.Holders) == 0
			booked := ungranted || slices.ContainsFunc(in.Holders, func(h sensor.Holder) bool { return h.Booked && h.Survivor == 0 })
			if in.Grantable() {
				free++
			}
			if in.Grantable() || ungranted {
				b.Bytes += in.Holds()
			}
			if in.State == sensor.Free || booked {
				b.Instances[in.Kind()]++
			}
			if !booked {
				unbooked[in.Kind()]++
			}
		}
	}
	delete(b.Instances, "")
	for profile, offered := range s.Offer.ByProfile {
		b.SeenInstances[profile] = b.Instances[profile] - min(unbooked[profile], offered)
	}
	return free
}

// nextCard returns the least that the end of a job would free. The scheduler may hear of that before the host's next report.
func nextCard(open []*sensor.Card) (bytes uint64) {
	for _, c := range open {
		if c.State == sensor.InJob {
			bytes = least(bytes, c.Size())
		}
	}
	return bytes
}

// burstBytes admits as many slices as would fit if all were the size of the smallest one here.
func burstBytes(s *sensor.Snapshot, open []*sensor.Card, size uint64) float64 {
	if size == 0 {
		return firstBurst(open)
	}
	fit := 0
	for _, c := range open {
		fit += min(int(c.Room/size), c.Spots)
	}
	for i := range s.Cards {
		for _, in := range s.Cards[i].Instances {
			if in.Grantable() && in.Holds() >= size {
				fit++
			}
		}
	}
	return burst(fit, float64(size))
}

// firstBurst is for a host with no slice. Shares of any size leave a card free while they come to half
// of the free ones, and on a single card their sum is exact. An instance may go to a request of any size.
func firstBurst(open []*sensor.Card) float64 {
	var largest, count uint64
	for _, c := range open {
		switch {
		case c.Size() > largest && c.InService():
			largest, count = c.Size(), 0
			fallthrough
		case c.Size() == largest:
			count += c.Room / largest
		}
	}
	return float64(max(count, 2) * largest / 2)
}

// burstCards does as burstBytes for fractions. A card that is not shared takes one.
func burstCards(whole []*sensor.Card, part float64) float64 {
	if part == 0 {
		return sensor.MaxCards
	}
	fit := 0
	for _, c := range whole {
		if c.Room > 0 {
			fit += min(int(c.Room/partOf(c, part)), c.Spots)
		} else if c.Grantable() {
			fit++
		}
	}
	return burst(fit, part)
}

// burst lies halfway between what admits the last that fits and one more, so that no rounding decides.
func burst(fit int, size float64) float64 { return (float64(max(fit, 1)) - 0.5) * size }
