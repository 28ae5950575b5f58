package why

import (
	"fmt"
	"slices"
	"strconv"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

// Room is a host whose cards could serve a request alone, if enough of its jobs were gone.
type Room struct {
	Host *cluster.Host
	c    *Cell
	h    *host
	need alloc.Need
	// fitsNow is asked for each job that wants the same.
	fitsNow *answer
}

// Jobs returns the cell's as they were last read.
func (c *Cell) Jobs() sge.Listing { return c.listing }

// AsksForGPUs reports whether a job books a card or a part of one.
func (c *Cell) AsksForGPUs(job sge.Job) bool {
	return slices.ContainsFunc(c.withDefaults(job.Resources), func(r sge.Resource) bool { return r.Consumable != 0 && r.Number > 0 && c.isOurs(r) })
}

// CardsKey is the same for jobs that want the same of the cards.
func (c *Cell) CardsKey(job sge.Job) string { return c.newAsk(job).key() }

func (a ask) key() string { return fmt.Sprint(a.Resources, a.Slots, a.MostSlots, a.perHost) }

// Rooms leaves out the hosts that do not say who holds which card, or have yet to tell of a job that has started.
func (c *Cell) Rooms(job sge.Job) (rooms []Room) {
	a := c.newAsk(job)
	for _, h := range c.hosts {
		if !h.working() || h.policy.Waits || !c.upToDate(h) {
			continue
		}
		if w, served := c.alone(a, h); served {
			rooms = append(rooms, Room{h.Host, c, h, w.Need, new(unknown)})
		}
	}
	return rooms
}

func (c *Cell) upToDate(h *host) bool {
	if h.tenants == nil {
		h.cards, h.tenants = h.now(), map[string]sge.Job{}
		for _, held := range c.holders(h) {
			held.Resources = c.withDefaults(held.Resources)
			h.tenants[held.ID()] = held.Job
			booksHere := !held.Elsewhere || slices.ContainsFunc(c.Ours(held.Resources), sge.Resource.OnEachHost)
			if booksHere && c.AsksForGPUs(held.Job) && !slices.ContainsFunc(h.Cards, func(card cluster.Card) bool { return slices.Contains(card.Jobs, held.ID()) }) {
				h.cards = nil
			}
		}
	}
	return h.cards != nil
}

// Holds returns for how many cards a job counts there.
func (r Room) Holds(job sge.Job) (cards float64) {
	id := job.ID()
	for i := range r.h.cards.Cards {
		if card := &r.h.cards.Cards[i]; slices.Contains(r.h.card(card.Index).Jobs, id) {
			if share := r.c.shareOf(r.h.tenants[id], *card); share > 0 && card.Memory != nil {
				cards += share / float64(card.Memory.Total)
			} else if card.MIG {
				cards += 1 / float64(max(len(card.Instances), 1))
			} else {
				cards++
			}
		}
	}
	return cards
}

// shareOf returns the bytes of a card that a job has asked for, or 0 if it did not ask for a share.
func (c *Cell) shareOf(job sge.Job, card sensor.Card) float64 {
	if part := job.Booked(c.names.Consumable); part > 0 && part < 1 && card.Memory != nil {
		return part * float64(card.Memory.Total)
	}
	return job.Booked(loadvalue.ShareName)
}

// HasCards reports whether the cards would do once some jobs have gone, and those for which other rooms on the host were made have come.
func (r Room) HasCards(gone []sge.Job, before []Room) bool {
	alone := len(gone)+len(before) == 0
	if alone && *r.fitsNow != unknown {
		return *r.fitsNow == yes
	}
	cards := r.vacated(gone)
	for _, other := range before {
		g, _ := alloc.Choose(cards, other.need) // one that does not fit takes nothing
		occupy(cards, g)
	}
	_, err := alloc.Choose(cards, r.need)
	if alone {
		*r.fitsNow = no
		if err == nil {
			*r.fitsNow = yes
		}
	}
	return err == nil
}

// vacated also counts as gone the jobs that the scheduler no longer runs there.
func (r Room) vacated(gone []sge.Job) *sensor.Snapshot {
	s := *r.h.cards
	s.Cards = slices.Clone(s.Cards)
	for i := range s.Cards {
		card := &s.Cards[i]
		jobs := r.h.card(card.Index).Jobs
		var leave, stay []sge.Job
		for _, id := range jobs {
			if job, runs := r.h.tenants[id]; runs && !slices.ContainsFunc(gone, func(other sge.Job) bool { return other.Is(job) }) {
				stay = append(stay, job)
			} else {
				leave = append(leave, job)
			}
		}
		switch {
		case len(leave) == 0, !card.InService() && card.State != sensor.MIG:
		case len(stay) == 0:
			*card = r.h.idle.Cards[i]
		case card.State == sensor.Shared && card.Memory != nil:
			room := float64(card.Memory.Total)
			for _, job := range stay {
				room -= r.c.shareOf(job, *card)
			}
			card.Room = uint64(max(room, 0))
		case card.MIG:
			card.Instances = slices.Clone(card.Instances)
			for _, job := range leave {
				freeInstance(card, job)
			}
		}
		card.Instances = slices.Clone(card.Instances)
		for j := range card.Instances {
			card.Instances[j].UUID = card.UUID + "/" + strconv.Itoa(j)
		}
	}
	return &s
}

// freeInstance frees the least that a job can have on a card, since a report does not say which instances are whose.
func freeInstance(card *sensor.Card, job sge.Job) {
	var least *sensor.Instance
	share := job.Booked(loadvalue.ShareName)
	for i := range card.Instances {
		in := &card.Instances[i]
		mayBeIts := job.Booked(loadvalue.ProfileComplex(in.Kind()).Name) > 0 || share > 0 && float64(in.Holds()) >= share
		if in.State == sensor.InJob && mayBeIts && (least == nil || in.Size() < least.Size()) {
			least = in
		}
	}
	if least != nil {
		least.State = sensor.Free
	}
}

func occupy(s *sensor.Snapshot, g sensor.Grant) {
	for i := range s.Cards {
		card := &s.Cards[i]
		for _, u := range card.Units() {
			switch {
			case !slices.Contains(g.Devices, u.UUID):
			case g.ShareBytes > 0 && !card.MIG:
				u.State, card.Room = sensor.Shared, card.Room-min(card.Room, g.ShareBytes)
			default:
				u.State, card.Room = sensor.InJob, 0
			}
		}
	}
}

// HasRest reports whether the scheduler's books and the host's other values would admit a job, once some jobs have gone and others have come.
func (r Room) HasRest(job sge.Job, gone, before []sge.Job) bool {
	c, h := r.c, r.h
	booked := func(jobs []sge.Job, name string) (sum float64) {
		for _, other := range jobs {
			other.Resources = c.withDefaults(other.Resources)
			if sum += other.Booked(name); name == slotsName {
				sum += float64(other.Slots)
			}
		}
		return sum
	}
	short := func(name string, left float64) bool {
		return booked(before, name)+booked([]sge.Job{job}, name) > (left+booked(gone, name))*roundingRoom
	}
	if job.PE != "" && slotsIn(job.PE, before)+float64(job.Slots) > c.parallelLeft(job.PE)+slotsIn(job.PE, gone) {
		return false
	}
	return !short(slotsName, h.left(slotsName)) && !slices.ContainsFunc(c.withDefaults(job.Resources), func(res sge.Resource) bool {
		switch {
		case res.Consumable == 0:
			return !c.isOurs(res) && slices.Contains(h.Loads, res.Name) && !c.meets(res, h.Values.Get(res.Name), job.Slots)
		case c.Complexes.Column(res.Name, sge.ColumnRelop) == "EXCL":
			return res.Number > 0
		case c.isOurs(res) && !slices.Contains(h.Booked, res.Name): // a load value, which the cards explain
			return false
		}
		return short(res.Name, h.left(res.Name))
	})
}
