package cluster

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
	"gpusensor/format/loadvalue"
)

const freeName = "gpu_free"

// QueueTrouble says why none of some queue instances of the host takes a job now, or returns "".
func (h *Host) QueueTrouble(queues []sge.Queue) string {
	var troubles []string
	for _, q := range queues {
		troubles = append(troubles, format.Printable(q.Name)+" "+q.Trouble())
	}
	slots, limited := h.Number("slots")
	switch {
	case len(queues) == 0:
		return "it has no queue"
	case !slices.ContainsFunc(queues, func(q sge.Queue) bool { return q.Trouble() == "" }):
		return strings.Join(troubles, ", ")
	case limited && slots < 1:
		return "all of its slots are in use"
	}
	return ""
}

// FreeSlots returns how many slots some queue instances of the host can give now.
func (h *Host) FreeSlots(queues []sge.Queue) (slots int) {
	for _, q := range queues {
		if q.Trouble() == "" {
			slots += q.Slots - q.Used
		}
	}
	if left, limited := h.Number("slots"); limited {
		return min(slots, int(left))
	}
	return slots
}

// LargestSlice returns the most that a job could have as gpu_share now.
func (h *Host) LargestSlice() uint64 {
	bytes, _ := h.Number(loadvalue.ShareName)
	if room, known := h.Number(loadvalue.BookSlice); known {
		if free, _ := h.Number(freeName); free == 0 && h.Shares() {
			room, _ = h.Number(loadvalue.BookRoom) // the other counts on the end of a job
		}
		bytes = min(bytes, room)
	}
	return uint64(max(bytes, 0))
}

// KeptFor returns the job for which the host lets its cards run empty, or "".
func (h *Host) KeptFor() string { return format.Printable(h.Values.Text(loadvalue.KeptName)) }

// consumable returns the host's name for its count of cards, which comes first in gpu_capacity, or "".
func (h *Host) consumable() string {
	capacity := sge.Capacity(h.Values)
	if len(capacity) == 0 || loadvalue.Reserved(capacity[0].Name) {
		return ""
	}
	return format.Printable(capacity[0].Name)
}

// listed returns the cards as a user should see them.
func (h *Host) listed(only Filter) []Card {
	if !h.PerCard() {
		return only.apply(slices.Clone(h.Cards))
	}
	return h.available(only)
}

// available returns the cards without what the scheduler would not hand out. Those of a host
// that reports no per-card values are as many as its counts allow, but not the same ones.
func (h *Host) available(only Filter) []Card {
	cards := slices.Clone(h.Cards)
	if !h.PerCard() {
		cards = h.supposed()
	}
	h.blockReserved(cards)
	cards = only.apply(cards)
	obstacle := h.QueueTrouble(h.Queues)
	if job := h.KeptFor(); job != "" && obstacle == "" {
		obstacle = "kept for job " + job
	}
	handed := map[string]int{} // by consumable
	take := func(want int, names ...string) (got int, short string) {
		if obstacle != "" {
			return 0, obstacle
		}
		for _, name := range names {
			if left, limit := h.left(name); left-float64(handed[name]) < float64(want) {
				want, short = max(int(left)-handed[name], 0), limit
			}
		}
		for _, name := range names {
			handed[name] += want
		}
		return want, short
	}
	for i := range cards {
		h.limit(&cards[i], take)
		if c := &cards[i]; c.RoomBytes != nil && *c.RoomBytes > 0 {
			c.RoomBytes = new(h.room(*c.RoomBytes, c.State, obstacle))
			if *c.RoomBytes == 0 && c.Reason == "" {
				c.Reason = obstacle
			}
		}
	}
	return cards
}

func (h *Host) limit(c *Card, take func(want int, names ...string) (int, string)) {
	if c.State == free {
		counts := slices.Compact([]string{"gpu." + c.Model, h.consumable(), loadvalue.PerSlotName})
		if !h.PerCard() {
			counts = append(counts, freeName)
		}
		if got, short := take(1, counts...); got == 0 {
			c.State, c.Reason = blocked, short
		}
	}
	c.MIG = slices.Clone(c.MIG)
	for i, p := range c.MIG {
		if got, short := take(p.Free, loadvalue.ProfileComplex(p.Name).Name); got < p.Free {
			c.MIG[i].Free, c.Reason = got, short
		}
	}
}

func (h *Host) room(bytes uint64, state, obstacle string) uint64 {
	if obstacle != "" || state == blocked {
		return 0
	}
	left, _ := h.left(loadvalue.ShareName)
	return uint64(min(float64(bytes), max(left, 0)))
}

func (h *Host) shortage(name string, left float64) string {
	if slices.Contains(h.Booked, name) {
		return fmt.Sprintf("the scheduler has %s=%g left: the rest is booked, or above the host's capacity", name, max(left, 0))
	}
	return fmt.Sprintf("the host offers only %s=%g for a few scheduling runs", name, left)
}

func (h *Host) supposed() (cards []Card) {
	if h.Status == Silent {
		return nil
	}
	room := new(h.LargestSlice())
	for _, known := range h.Hardware {
		c := Card{Index: &known.Index, Model: known.Model, State: string(known.State), MIG: loadvalue.Profiles(&known)}
		if known.Shareable && room != nil && *room <= known.Memory.Total {
			c.RoomBytes, room = room, nil // the host names only the largest
		}
		cards = append(cards, c)
	}
	return cards
}
