package sensor

import (
	"math"
	"slices"
)

// Offer is what the scheduler is told that it may hand out.
//
// Grid Engine books consumables at once but hears from the sensor later, and takes the smaller of
// the two. A count that dipped with every job would idle cards after each one and block
// reservations, so what jobs hold stays in the offer, and the cell's quota adds the bookings up.
type Offer struct {
	Cards      int
	Part       float64        `json:",omitempty"` // the most that is left of a shared card
	ByModel    map[string]int `json:",omitempty"` // every installed model, 0 if it is not on offer
	ByProfile  map[string]int `json:",omitempty"` // likewise for MIG instances
	Models     []string       `json:",omitempty"` // those on offer, sorted
	ShareBytes uint64         // the largest slice that is free
	ShareTotal uint64         `json:",omitempty"` // all memory that slices may book, or 0 if none can be had
	Figures
	KeptFor  string `json:",omitempty"` // the job for which the cards are to run empty
	Narrowed bool   `json:",omitempty"` // since a job was refused a short while ago
}

// InService reports whether jobs may hold the card or the instance.
func (s Standing) InService() bool { return s.State == Free || s.State == InJob || s.State == Shared }

// Grantable reports whether a job could have all of it now.
func (s Standing) Grantable() bool { return s.State == Free && !s.Stranger }

// Size returns the memory in bytes, or 0 if that is not known.
func (u Usage) Size() uint64 {
	if u.Memory == nil {
		return 0
	}
	return u.Memory.Total
}

// Select returns the cards for which keep is true.
func (s *Snapshot) Select(keep func(*Card) bool) (kept []*Card) {
	for i := range s.Cards {
		if keep(&s.Cards[i]) {
			kept = append(kept, &s.Cards[i])
		}
	}
	return kept
}

// NewOffer returns the one that goes with the cards' states.
func (s *Snapshot) NewOffer() Offer {
	whole := s.Select(func(c *Card) bool { return !c.MIG })
	uniform := alike(whole)
	offered := s.Select(func(c *Card) bool { return c.State == Free || uniform && c.InService() })
	o := Offer{Cards: len(whole), ByModel: s.countModels(offered), Models: models(offered), Figures: Largest(offered)}
	o.FreeMemory = Largest(s.Select(func(c *Card) bool { return c.State != Failed })).FreeMemory

	// The scheduler does not know of a withheld card. That leaves those which no job has booked whole.
	if slices.ContainsFunc(whole, func(c *Card) bool { return !c.InService() }) {
		o.Cards = s.Count(Free) + s.Count(Shared)
	}
	if !uniform {
		o.ByModel = countBookable(o.ByModel, whole)
	}
	o.ByProfile = countBookable(s.noInstances(), s.Select(func(c *Card) bool { return c.MIG }))
	s.offerSlices(&o)
	return o
}

// countBookable sets the count of each model or profile. That is all its units while the scheduler
// knows of each one that is not free. Otherwise it leaves out those booked under that name too.
func countBookable(counts map[string]int, cards []*Card) map[string]int {
	all, unbooked, booked := map[string]int{}, map[string]int{}, map[string]int{}
	for _, c := range cards {
		for _, u := range c.Units() {
			all[u.Kind]++
			switch granted := u.State == InJob && len(u.Holders) > 0; {
			case granted && u.Holders[0].Booked:
				booked[u.Kind]++
			case u.State == Free, granted && c.MIG: // the quota allows for an instance that was taken by its size
				unbooked[u.Kind]++
			}
		}
	}
	for kind := range counts {
		counts[kind] = unbooked[kind]
		if unbooked[kind]+booked[kind] == all[kind] {
			counts[kind] = all[kind]
		}
	}
	return counts
}

func (s *Snapshot) offerSlices(o *Offer) {
	var largest uint64
	for i := range s.Cards {
		c := &s.Cards[i]
		o.ShareBytes, largest = max(o.ShareBytes, c.Room, c.LargestFreeInstance()), max(largest, c.Size())
		if c.State == Shared && c.Room > 0 {
			// Rounded down, so that what it says does fit.
			o.Part = max(o.Part, math.Floor(1000*float64(c.Room)/float64(c.Size())+1e-6)/1000)
		}
	}
	if o.ShareBytes > 0 || slices.ContainsFunc(s.Cards, func(c Card) bool { return c.Shareable && c.State == InJob }) {
		// The host's capacity may be from before a card was lost, and the quota needs this to be no less.
		lost := s.Select(func(c *Card) bool { return c.Memory == nil || c.MIG && c.State == Failed && len(c.Instances) == 0 })
		o.ShareTotal = s.capacity().ShareTotal + uint64(len(lost))*largest
	}
}

// LargestFreeInstance returns the largest request that one of the card's MIG instances would serve now.
func (c *Card) LargestFreeInstance() (bytes uint64) {
	for _, in := range c.Instances {
		if in.Grantable() {
			bytes = max(bytes, in.Holds())
		}
	}
	return bytes
}

// installed returns the cards, with a neighbour in the place of one that cannot be read: one of its model, or if all are alike, any.
func (s *Snapshot) installed() (cards []*Card) {
	readable := s.Select(func(c *Card) bool { return c.Memory != nil })
	for i := range s.Cards {
		c := &s.Cards[i]
		if at := slices.IndexFunc(readable, func(like *Card) bool {
			return c.Model == like.Model && c.MIG == like.MIG || c.Model == "" && alike(readable)
		}); c.Memory == nil && c.State == Failed && at >= 0 {
			c = readable[at]
		}
		cards = append(cards, c)
	}
	return cards
}

// capacity is the same whatever runs on the host and whichever cards have failed, so that it can be written into the scheduler's books.
func (s *Snapshot) capacity() *Offer {
	cards := s.installed()
	whole := slices.DeleteFunc(slices.Clone(cards), func(c *Card) bool { return c.MIG })
	o := &Offer{Cards: len(whole), ByModel: s.countModels(whole), ByProfile: s.noInstances(), Figures: Largest(cards)}
	o.FreeMemory = o.Memory
	if alike(cards) {
		o.Models = models(cards)
	}
	for _, c := range cards {
		if c.Shareable {
			o.ShareTotal += c.Memory.Total
		}
		for _, in := range c.Instances {
			o.ShareTotal += in.Holds()
			if in.Profile != "" {
				o.ByProfile[in.Kind()]++
			}
		}
	}
	return o
}

func (s *Snapshot) countModels(counted []*Card) map[string]int {
	counts := map[string]int{}
	for i := range s.Cards {
		counts[s.Cards[i].Model] = 0
	}
	for _, c := range counted {
		counts[c.Model]++
	}
	delete(counts, "")
	return counts
}

func models(cards []*Card) []string {
	var names []string
	for _, c := range cards {
		if c.Model != "" && !slices.Contains(names, c.Model) {
			names = append(names, c.Model)
		}
	}
	slices.Sort(names)
	return names
}

// alike reports whether the cards are of one model and size, as far as that is known.
func alike(cards []*Card) bool {
	sizes := map[uint64]bool{}
	for _, c := range cards {
		if c.Memory != nil {
			sizes[c.Memory.Total] = true
		}
	}
	return len(models(cards)) <= 1 && len(sizes) <= 1
}
