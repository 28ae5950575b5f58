package sensor

import (
	"cmp"
	"math"
	"slices"
)

// Offer is what the scheduler is told that it may hand out.
//
// Grid Engine books consumables at once but hears from the sensor later, and takes the smaller of
// the two. A count that dipped with every job would idle cards after each one and block
// reservations, so cards in jobs stay in the offer for as long as the books are right.
type Offer struct {
	Cards      int
	PerSlot    int            `json:",omitempty"` // the same for jobs that ask for each slot, which are booked apart
	Part       float64        `json:",omitempty"` // the most that is left of a card that jobs hold parts of
	ByModel    map[string]int `json:",omitempty"` // every installed model, 0 if it is not on offer
	ByProfile  map[string]int `json:",omitempty"` // likewise for MIG instances
	Models     []string       `json:",omitempty"` // those on offer, sorted
	ShareBytes uint64
	Figures
	Waiting  string `json:",omitempty"` // as in Terms
	Keeping  bool   `json:",omitempty"` // whole cards too are kept for that job
	Cautious bool   `json:",omitempty"` // it is narrowed, since a job was refused a short while ago
}

// Turn says how a card that could serve whole or in shares is offered. The scheduler books the
// two apart, so a report that offered it both ways could promise it twice.
type Turn int

// The turns. AnyTurn tells what could be had, and is not for a scheduler.
const (
	AnyTurn Turn = iota
	WholeTurn
	ShareTurn
)

// Terms are what shapes an offer besides the cards.
type Terms struct {
	Turn Turn
	// Waiting names a job that waits for whole cards, for which the shared ones are to run empty.
	Waiting string
	// KeepFor is that job's request, if no whole card is to be offered either until it can be met.
	KeepFor *Request
	// Refused holds the requests that were turned away a short while ago.
	Refused []Request
	// Trouble says why jobs cannot be admitted, if they cannot.
	Trouble string
}

// Offering returns s with the offer that the terms call for.
func (s *Snapshot) Offering(t Terms) *Snapshot {
	offering := *s
	offering.Offer = s.offer(t)
	if t.Trouble != "" {
		offering.Warning = cmp.Or(s.Warning, "no GPU is offered for a few scheduling runs: "+t.Trouble)
	}
	return &offering
}

func (s *Snapshot) offer(t Terms) Offer {
	whole := s.cards(func(c *Card) bool { return !c.MIG })
	uniform := alike(whole)
	offered := s.cards(func(c *Card) bool { return c.State == Free || uniform && c.State == InJob })
	o := Offer{Waiting: t.Waiting, ByModel: s.countModels(offered), Models: models(offered), Figures: largest(offered)}
	o.FreeMemory = largest(s.cards(func(c *Card) bool { return c.State != Failed })).FreeMemory

	count := func(in Count) int {
		inBooks := func(c *Card) bool { return c.State == Free || c.State == InJob && c.bookedIn() == in }
		if len(s.cards(inBooks)) == len(whole) {
			return len(whole)
		}
		return s.Count(Free)
	}
	o.Cards, o.PerSlot = count(MainCount), count(SlotCount)
	if !uniform {
		o.ByModel = countBookable(o.ByModel, whole)
	}
	o.ByProfile = countBookable(s.noInstances(), s.cards(func(c *Card) bool { return c.MIG }))
	s.offerSlices(&o, t)

	o.Keeping = t.KeepFor != nil
	if o.Keeping {
		if _, err := s.Choose(*t.KeepFor); err != nil {
			o.Cards, o.PerSlot = 0, 0
		}
	}
	for _, r := range t.Refused {
		s.narrow(&o, r)
	}
	if t.Trouble != "" {
		o.withdraw()
	}
	return o
}

func (c *Card) bookedIn() Count {
	if len(c.Holders) == 0 {
		return MainCount
	}
	return c.Holders[0].Count
}

// countBookable sets the count of each model or profile. That is all its units while the scheduler
// has booked, under that name, each one that is not free. Otherwise it is the free ones.
func countBookable(counts map[string]int, cards []*Card) map[string]int {
	all, free, booked := map[string]int{}, map[string]int{}, map[string]int{}
	for _, c := range cards {
		for _, u := range c.units() {
			all[u.kind]++
			if u.State == Free {
				free[u.kind]++
			} else if u.State == InJob && len(u.Holders) > 0 && u.Holders[0].Booked {
				booked[u.kind]++
			}
		}
	}
	for kind := range counts {
		counts[kind] = free[kind]
		if free[kind]+booked[kind] == all[kind] {
			counts[kind] = all[kind]
		}
	}
	return counts
}

func (s *Snapshot) offerSlices(o *Offer, t Terms) {
	var spare *Card // the free card that shares may break into
	for i := range s.Cards {
		c := &s.Cards[i]
		for _, in := range c.Instances {
			if in.grantable() {
				o.ShareBytes = max(o.ShareBytes, in.Holds())
			}
		}
		switch {
		case c.Room == 0, t.Waiting != "":
		case c.State == Free:
			if spare == nil || c.Room > spare.Room {
				spare = c
			}
		default:
			if c.holdsParts() && t.Turn != ShareTurn {
				o.Part = max(o.Part, c.partLeft())
			}
			if !c.holdsParts() || t.Turn != WholeTurn {
				o.ShareBytes = max(o.ShareBytes, c.Room)
			}
		}
	}
	if spare == nil || t.Turn == WholeTurn || spare.Room <= o.ShareBytes {
		return
	}
	o.ShareBytes = spare.Room
	if t.Turn == ShareTurn {
		// A share breaks into the weakest card that holds it, so the smaller ones may go too.
		left := s.cards(func(c *Card) bool { return c.State == Free && c != spare && (c.Room == 0 || c.Room == spare.Room) })
		o.Cards, o.PerSlot, o.ByModel = len(left), len(left), s.countModels(left)
	}
}

// partLeft rounds down to a thousandth, so that what it says does fit.
func (c *Card) partLeft() float64 {
	return math.Floor(1000*float64(c.Room)/float64(c.Memory.Total)+1e-6) / 1000
}

// capacity is the same whatever runs on the host, so that it can be written into the scheduler's books.
func (s *Snapshot) capacity() *Offer {
	working := s.cards(func(c *Card) bool { return c.State != Failed })
	whole := s.cards(func(c *Card) bool { return c.State != Failed && !c.MIG })
	o := &Offer{Cards: len(whole), PerSlot: len(whole), ByModel: s.countModels(whole), ByProfile: s.noInstances(), Figures: largest(working)}
	o.FreeMemory = o.Memory
	if alike(working) {
		o.Models = models(working)
	}
	for _, c := range working {
		if c.Shareable {
			o.ShareBytes += c.Memory.Total
		}
		for _, in := range c.Instances {
			o.ShareBytes += in.Holds()
			if in.Profile != "" {
				o.ByProfile[in.Kind()]++
			}
		}
	}
	return o
}

func (s *Snapshot) cards(keep func(*Card) bool) []*Card {
	var kept []*Card
	for i := range s.Cards {
		if keep(&s.Cards[i]) {
			kept = append(kept, &s.Cards[i])
		}
	}
	return kept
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

func (s Standing) grantable() bool { return s.State == Free && !s.Stranger }

func (u Usage) size() uint64 {
	if u.Memory == nil {
		return 0
	}
	return u.Memory.Total
}
