package sensor

import (
	"maps"
	"slices"
	"time"
)

const (
	// cautionTime is how long after a refusal the offer claims only what every grantable card has.
	cautionTime = 10 * time.Minute
	// outageTime is how long nothing is offered after the prolog could not work. Only the next job can show that it does again.
	outageTime = 2 * time.Minute
)

// Offer is what the scheduler is told that it may hand out.
//
// Grid Engine books consumables at once but hears from the sensor rarely, and takes the smaller of
// the two. A count that dipped with every job would idle cards after each one and block
// reservations, so cards in jobs stay in the offer for as long as the books are right.
type Offer struct {
	Cards      int
	ByModel    map[string]int `json:",omitempty"` // every installed model, 0 if it is not on offer
	Models     []string       `json:",omitempty"` // those on offer, sorted
	ShareBytes uint64
	Figures
	Cautious bool `json:",omitempty"` // the prolog refused a job a short while ago
}

func (s *Snapshot) offer(jobs []Job, cautious bool) Offer {
	whole := s.cards(func(c *Card) bool { return !c.MIG })
	uniform := !cautious && alike(whole)
	offered := s.cards(func(c *Card) bool { return c.State == Free || uniform && c.State == InJob })

	o := Offer{Cards: s.Count(Free), ByModel: s.countModels(offered), Cautious: cautious}
	if !cautious && o.Cards+s.Count(InJob) == len(whole) {
		o.Cards = len(whole)
	}
	if !cautious && !uniform {
		s.addBooked(o.ByModel, jobs)
	}

	slicesByModel := map[string]uint64{}
	for i := range s.Cards {
		if size := s.Cards[i].largestSlice(); size > 0 {
			slicesByModel[s.Cards[i].Model] = max(slicesByModel[s.Cards[i].Model], size)
		}
	}
	sizes := slices.Sorted(maps.Values(slicesByModel))
	if len(sizes) > 0 {
		o.ShareBytes = sizes[len(sizes)-1]
	}

	o.Models, o.Figures = models(offered), largest(offered)
	o.FreeMemory = largest(s.cards(func(c *Card) bool { return c.State != Failed })).FreeMemory
	grantable := s.cards(func(c *Card) bool { return c.State == Free || c.largestSlice() > 0 })
	if cautious && len(grantable) > 0 {
		if o.Models, o.Figures = models(grantable), smallest(grantable); len(o.Models) > 1 {
			o.Models = nil
		}
		if len(sizes) > 0 {
			o.ShareBytes = sizes[0]
		}
	}
	return o
}

// addBooked counts the cards that the scheduler has already taken off gpu.<model>.
func (s *Snapshot) addBooked(byModel map[string]int, jobs []Job) {
	held := map[string]*Card{}
	for _, c := range s.cards(func(c *Card) bool { return c.State == InJob }) {
		held[c.UUID] = c
	}
	for _, job := range jobs {
		if job.Grant == nil {
			continue
		}
		booked := maps.Clone(job.Grant.Booked)
		for _, uuid := range job.Grant.Devices {
			if c := held[uuid]; c != nil && booked[c.Model] > 0 {
				booked[c.Model]--
				byModel[c.Model]++
			}
		}
	}
}

// capacity is the same whatever runs on the host, so that it can be written into the scheduler's books.
func (s *Snapshot) capacity(p Policy) *Offer {
	working := s.cards(func(c *Card) bool { return c.State != Failed })
	whole := s.cards(func(c *Card) bool { return c.State != Failed && !c.MIG })
	o := &Offer{Cards: len(whole), ByModel: s.countModels(whole), Figures: largest(working)}
	o.FreeMemory = o.Memory
	if alike(working) {
		o.Models = models(working)
	}
	for _, c := range working {
		if c.shareable(p) {
			o.ShareBytes += c.Memory.Total
		}
		for _, in := range c.Instances {
			o.ShareBytes += in.size()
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

func (c *Card) largestSlice() uint64 {
	size := c.Room
	for _, in := range c.Instances {
		if in.grantable() {
			size = max(size, in.size())
		}
	}
	return size
}

func (s Standing) grantable() bool { return s.State == Free && !s.Stranger }

func (u Usage) size() uint64 {
	if u.Memory == nil {
		return 0
	}
	return u.Memory.Total
}
