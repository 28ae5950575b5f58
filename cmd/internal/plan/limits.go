package plan

import (
	"cmp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

const (
	// slack keeps rounding from stopping a job that fits exactly.
	slack = 0.0001
	// steep turns a formula into a switch: any excess takes a limit far below all bookings.
	steep = 1e6
)

// sliceTerms are those in the limits on gpu_share that have no capacity. qsub -w e ignores load values, and takes a limit
// that lacks a term for 9999 bytes. So each gets the fixed value noLimit, which a load value lowers.
var sliceTerms = []string{loadvalue.BookSlice, loadvalue.BookBytes, loadvalue.BookSeenBytes, loadvalue.BookSeenCards, loadvalue.BookBurstBytes}

const noLimit = "9000000000000000"

// ways are those in which one host's cards can be booked.
type ways struct {
	counts   []string // of whole cards; the first is the one that fractions book
	profiles []string
	slices   bool // by gpu_share
	// smallest and largest are the sizes of the cards that can be shared, if there are any.
	smallest, largest float64
	parts, assigns    bool
	capacity          sge.Object // the host's complex_values
	byQueues          string     // the count that the site books on its queues, so that no formula sees what is booked
}

// waysOf goes by the cell as it will be with what is wanted.
func (p *Planner) waysOf(h *Host, want Values) ways {
	w := ways{assigns: p.assigns(h)}
	if len(p.displacements(h)) > 0 {
		return w // its cards are meant to be booked twice
	}
	if p.BookedByQueues(h, p.Names.Consumable) {
		w.byQueues, w.counts = p.Names.Consumable, []string{p.Names.Consumable}
	}
	for _, v := range h.Capacity() {
		value, planned := want[HostAt(h.Name, v.Name)]
		if !planned {
			value = p.Site.Values[HostAt(h.Name, v.Name)]
		}
		w.capacity = append(w.capacity, sge.Attribute{Name: v.Name, Value: value})
	}
	reported := p.Reported(h)
	for _, v := range w.capacity {
		row := strings.Fields(cmp.Or(want[ComplexAt(v.Name)], p.Site.Values[ComplexAt(v.Name)]))
		ours := slices.ContainsFunc(reported, func(c loadvalue.Complex) bool { return c.Name == v.Name && c.Consumable })
		profile, isProfile := loadvalue.ProfileIn(v.Name)
		_, isModel := loadvalue.ModelIn(v.Name)
		switch {
		case !ours, len(row) == 0, row[sge.ColumnConsumable] == "NO", w.amount(v.Name) == 0, isModel && v.Name != p.Names.Consumable:
		case v.Name == loadvalue.ShareName:
			w.slices = true
		case isProfile:
			w.profiles = append(w.profiles, profile)
		default:
			w.counts = append(w.counts, v.Name)
		}
	}
	for _, c := range h.cards() {
		if size := float64(c.Size()); c.Shareable && w.slices {
			w.smallest, w.largest = min(cmp.Or(w.smallest, size), size), max(w.largest, size)
		}
	}
	return w
}

// amount takes an RSMAP for its count.
func (w ways) amount(name string) float64 {
	x, _ := sge.ParseNumber(countOf(w.capacity.Get(name)))
	return x
}

// booked is what the scheduler has booked of a consumable by now, this scheduling run included. The twin is the same but for that.
func (w ways) booked(name, twin string) formula {
	if !loadvalue.InFormula(name) || name == w.byQueues {
		return nil
	}
	booked := sum(value(twin), value(name).times(-1))
	if w.capacity.Get(twin) == "" { // gpu_capacity has had no room for it
		return booked
	}
	return sum(booked, constant(w.amount(name)-w.amount(twin))) // the site's own capacity may be the lower
}

func (w ways) bookedCards(except string) (cards formula) {
	for _, name := range w.counts {
		if name != except {
			cards = sum(cards, w.booked(name, loadvalue.BookCount))
		}
	}
	return cards
}

// The next two are what has gone, less what has been booked, since the host last looked.

func (w ways) cardsSince() formula {
	return sum(value(loadvalue.BookSeenCards), w.bookedCards("").times(-1))
}

func (w ways) bytesSince() formula {
	return sum(value(loadvalue.BookSeenBytes), w.booked(loadvalue.ShareName, loadvalue.BookTotal).times(-1))
}

// limit is one item of a quota's rule.
type limit struct {
	name string
	most formula
}

func (w ways) cardLimit(name string) formula {
	return sum(value(loadvalue.BookCards), w.bookedCards(name).times(-1), constant(slack))
}

// free holds the counts together to the cards that are free, and each slice to one that exists.
func (w ways) free() (limits []limit) {
	for _, name := range w.counts {
		if name != loadvalue.PerSlotName && w.smallest > 0 {
			limits = append(limits, limit{name, sum(w.cardLimit(name), value(loadvalue.BookPart))})
		} else if len(w.counts) > 1 || w.smallest > 0 || w.parts || w.byQueues != "" {
			limits = append(limits, limit{name, w.cardLimit(name)})
		}
	}
	if w.slices {
		// What is booked counts against a limit, so adding it makes this one hold for each job alone.
		limits = append(limits, limit{loadvalue.ShareName, sum(value(loadvalue.BookSlice), value(loadvalue.ShareName).times(-1), constant(w.amount(loadvalue.ShareName)))})
	}
	for _, profile := range w.profiles {
		limits = append(limits, limit{loadvalue.ProfileComplex(profile).Name, value(loadvalue.BookProfile(profile))})
	}
	return limits
}

// site holds all ways together to a capacity of the site's that is lower than the cards.
func (w ways) site() (limits []limit) {
	if len(w.counts) == 0 || w.byQueues != "" || w.amount(w.counts[0]) >= w.amount(loadvalue.BookCount) {
		return nil
	}
	left := func(except string) formula {
		return sum(w.bookedCards(except).times(-1), constant(w.amount(w.counts[0])+slack))
	}
	var shares formula
	if w.smallest > 0 {
		shares = w.booked(loadvalue.ShareName, loadvalue.BookTotal).times(-1 / w.largest)
		limits = append(limits, limit{loadvalue.ShareName, left("").times(w.largest)})
	}
	for _, name := range w.counts {
		if len(w.counts) > 1 || w.smallest > 0 {
			limits = append(limits, limit{name, sum(left(name), shares)})
		}
	}
	return limits
}

// total sets cards and bytes against each other.
func (w ways) total() (limits []limit) {
	if !w.slices {
		return nil
	}
	bytes := value(loadvalue.BookBytes)
	if w.smallest > 0 {
		bytes = sum(bytes, w.cardsSince().times(w.smallest), constant(1024))
		for _, name := range w.counts {
			limits = append(limits, limit{name, sum(w.cardLimit(name), sum(value(loadvalue.BookRoom), w.bytesSince()).times(1/w.smallest))})
		}
	}
	return append(limits, limit{loadvalue.ShareName, bytes})
}

// burst stops further slices once more have been booked than are sure to fit, until the host has said where they went.
func (w ways) burst() (limits []limit) {
	if !w.assigns {
		return nil // no grant would ever tell the host of a booking
	}
	unless := func(name string, spare formula) limit {
		return limit{name, sum(spare.times(steep), constant(w.amount(name)))}
	}
	if len(w.counts) > 0 && w.counts[0] != loadvalue.PerSlotName && (w.smallest > 0 || w.parts) {
		limits = append(limits, unless(w.counts[0], sum(value(loadvalue.BookBurstCards), w.cardsSince())))
	}
	if !w.slices {
		return limits
	}
	spare := sum(value(loadvalue.BookBurstBytes), w.bytesSince(), constant(1024))
	if w.largest > w.smallest { // a whole job may have taken the largest card
		spare = sum(spare, w.cardsSince().times(w.largest))
	}
	for _, profile := range w.profiles {
		name, twin := loadvalue.ProfileComplex(profile).Name, loadvalue.BookProfile(profile)
		spare = sum(spare, w.booked(name, twin).times(-loadvalue.InstanceWeight))
		limits = append(limits, limit{name, sum(value(twin), w.bytesSince().times(1.0/sensor.Gibibyte), constant(slack))})
	}
	return append(limits, unless(loadvalue.ShareName, spare))
}
