package cluster

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

// Scheduler is what ReadLimits needs of Grid Engine.
type Scheduler interface {
	Run(name string, args ...string) (string, error)
	Reservations(sge.Complexes) ([]sge.Reservation, error)
	Policy() (sge.Policy, error)
}

// Reserved is one host's part of an advance reservation.
type Reserved struct {
	sge.Reservation
	Unused map[string]float64 // by consumable: what its own jobs have not taken
	jobs   []string
}

// ReadLimits adds what qhost does not tell: each queue's own consumables, and the advance reservations.
// It returns the listing for which it has passed these options to qstat.
func ReadLimits(ge Scheduler, complexes sge.Complexes, hosts []*Host, options ...string) (sge.Listing, error) {
	names := []string{sge.RunTimeName}
	for _, h := range hosts {
		for _, v := range sge.Capacity(h.Values) {
			if complexes.Resource(v.Name, "").Consumable != 0 && !slices.Contains(names, v.Name) {
				names = append(names, v.Name)
			}
		}
	}
	out, err := ge.Run("qstat", sge.ListArguments(append([]string{"-F", strings.Join(names, ",")}, options...)...)...)
	if err != nil {
		return sge.Listing{}, err
	}
	listing, err := sge.ParseListing(out, complexes)
	if err != nil {
		return listing, err
	}
	policy, _ := ge.Policy() // doctor finds a file that cannot be read
	reservations, err := ge.Reservations(complexes)
	for _, h := range hosts {
		closed := policy.For(h.Name).Closed
		for i := range h.Queues {
			q := &h.Queues[i]
			if q.Values = listing.Values[q.Name+"@"+h.Name]; slices.Contains(closed, q.Name) {
				q.Values = q.Values.With(h.consumable(), "0")
			}
		}
		h.reserve(ge, reservations)
	}
	return listing, err
}

func (h *Host) reserve(ge Scheduler, reservations []sge.Reservation) {
	for _, r := range reservations {
		if here := r.On(h.Name); here.Slots > 0 {
			unused := map[string]float64{}
			for _, resource := range r.Resources {
				if resource.Consumable != 0 {
					unused[resource.Name] = resource.Amount(here.Slots, !here.Master)
				}
			}
			h.Reserved = append(h.Reserved, Reserved{Reservation: r, Unused: unused})
		}
	}
	if !slices.ContainsFunc(h.Reserved, func(r Reserved) bool { return r.Start.Before(time.Now()) }) {
		return
	}
	cards := map[string]int{} // by job
	for _, c := range h.Cards {
		for _, job := range c.Jobs {
			cards[job]++
		}
	}
	for job, n := range cards {
		number, _, _ := strings.Cut(job, ".")
		details, _ := ge.Run("qstat", "-j", number, "-xml") // one that has just ended holds nothing
		resources, _ := sge.ParseHardRequests(details)
		if at := slices.IndexFunc(h.Reserved, func(r Reserved) bool { return r.ID == sge.ParseReservationID(details) }); at >= 0 {
			h.Reserved[at].jobs = append(h.Reserved[at].jobs, job)
			for _, r := range resources {
				if r.PerSlot() && r.Name != loadvalue.ShareName {
					r.Number = max(r.Number, float64(n))
				}
				h.Reserved[at].Unused[r.Name] -= r.Number
			}
		}
	}
}

// ReservedOf returns the most of a consumable that some of the host's reservations keep at one time, and one of those.
func (h *Host) ReservedOf(name string, counts func(sge.Reservation) bool) (most float64, by sge.Reservation) {
	for _, first := range h.Reserved {
		sum := 0.0
		for _, r := range h.Reserved {
			if counts(r.Reservation) && r.Covers(first.Start) {
				sum += max(r.Unused[name], 0)
			}
		}
		if counts(first.Reservation) && first.Unused[name] > 0 && sum > most {
			most, by = sum, first.Reservation
		}
	}
	return most, by
}

// Wanted returns what some of the reservations want of the cards in a snapshot that has been made from the host's Hardware.
func (h *Host) Wanted(s *sensor.Snapshot, counts func(sge.Reservation) bool) (wanted []request.Reserved) {
	for _, r := range h.Reserved {
		var held []string
		for _, c := range h.Cards {
			if known := h.hardware(c); known != nil && slices.ContainsFunc(c.Jobs, func(job string) bool { return slices.Contains(r.jobs, job) }) {
				held = append(held, known.UUID)
			}
		}
		if counts(r.Reservation) {
			wanted = append(wanted, request.NewReserved(s, r.Reservation, held, config.Settings{Report: loadvalue.Options{Host: h.Name, Consumable: h.consumable()}}))
		}
	}
	return wanted
}

// blockReserved marks the free cards that a reservation of some kind of card needs now. One of any kind only lowers the counts.
func (h *Host) blockReserved(cards []Card) {
	s := &sensor.Snapshot{Offer: sensor.Offer{ByModel: map[string]int{}}}
	for _, c := range cards {
		if known := h.hardware(c); known != nil && len(h.Reserved) > 0 {
			s.Cards = append(s.Cards, *known)
			s.Cards[len(s.Cards)-1].State = sensor.State(c.State)
			s.Offer.ByModel[known.Model]++
		}
	}
	wanted := slices.DeleteFunc(h.Wanted(s, inForce), func(r request.Reserved) bool { return len(r.Kinds) == 0 })
	aside := request.SetAside(s, wanted, alloc.Need{})
	for i, c := range cards {
		if known := h.hardware(c); known != nil && c.State == free && slices.Contains(aside, known.UUID) {
			cards[i].State, cards[i].Reason = blocked, "reserved by "+Describe(request.Taking(s, wanted, []string{known.UUID}))
		}
	}
}

func inForce(r sge.Reservation) bool { return r.Covers(time.Now()) }

// Describe names a reservation for people.
func Describe(r sge.Reservation) string {
	return format.Printable(fmt.Sprintf("advance reservation %s of %s, from %s to %s", r.ID, r.Owner, r.Start.Format(time.DateTime), r.End.Format(time.DateTime)))
}

// left returns how much of a consumable a short job could book now, and what keeps it from having more.
func (h *Host) left(name string) (left float64, limit string) {
	left = math.Inf(1)
	if unbooked, known := h.Number(name); known {
		left, limit = unbooked, h.shortage(name, unbooked)
	}
	if reserved, by := h.ReservedOf(name, inForce); reserved > 0 {
		left, limit = left-reserved, "reserved by "+Describe(by)
	}
	var best *sge.Queue
	for i, q := range h.Queues {
		if q.Trouble() == "" && (best == nil || q.Left(name) > best.Left(name) || q.Left(name) == best.Left(name) && q.Used > best.Used) {
			best = &h.Queues[i]
		}
	}
	if best != nil && best.Left(name) < left {
		return best.Left(name), fmt.Sprintf("the queue %s has %s=%g left of its own", format.Printable(best.Name), name, best.Left(name))
	}
	return left, limit
}
