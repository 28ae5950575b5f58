package cluster

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
	"gpusensor/sensor"
)

const freeName = "gpu_free"

// QueueTrouble says why none of some queue instances of the host takes a job now, or returns "".
func (h *Host) QueueTrouble(queues []gridengine.Queue) string {
	var troubles []string
	for _, q := range queues {
		troubles = append(troubles, format.Printable(q.Name)+" "+q.Trouble())
	}
	slots, limited := h.Number("slots")
	switch {
	case len(queues) == 0:
		return "it has no queue"
	case !slices.ContainsFunc(queues, func(q gridengine.Queue) bool { return q.Trouble() == "" }):
		return strings.Join(troubles, ", ")
	case limited && slots < 1:
		return "all of its slots are in use"
	}
	return ""
}

// FreeSlots returns how many slots some queue instances of the host can give now.
func (h *Host) FreeSlots(queues []gridengine.Queue) (slots int) {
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

// Left returns how much of a consumable the scheduler would hand out. It is not known for a
// count that may be lower only because it is the shares' turn, nor for the room on the other turn.
func (h *Host) Left(name string) (left float64, known bool) {
	left, known = h.Number(name)
	if _, isProfile := format.ProfileIn(name); isProfile || name == freeName || slices.Contains(h.Booked, name) {
		return left, known
	}
	room, _ := h.Number(format.ShareName)
	count, _ := h.Number(h.consumable())
	takesTurns := slices.ContainsFunc(h.Hardware, func(c sensor.Card) bool { return c.Shareable })
	return left, known && (!takesTurns || room == 0 && (name != format.ShareName || count == 0))
}

// consumable returns the host's name for its count of cards, which comes first in gpu_capacity, or "".
func (h *Host) consumable() string {
	capacity := gridengine.ParseCapacity(h.Values.Get("gpu_capacity"))
	if len(capacity) == 0 || format.Reserved(capacity[0].Name) {
		return ""
	}
	return format.Printable(capacity[0].Name)
}

// listed returns the cards as a user should see them.
func (h *Host) listed(only Filter) []Card {
	if !h.perCard() {
		return only.apply(slices.Clone(h.Cards))
	}
	return h.available(only)
}

// available returns the cards without what the scheduler would not hand out. Those of a host
// that reports no per-card values are as many as its counts allow, but not the same ones.
func (h *Host) available(only Filter) []Card {
	cards := slices.Clone(h.Cards)
	if !h.perCard() {
		cards = h.supposed()
	}
	cards = only.apply(cards)
	obstacle := h.QueueTrouble(h.Queues)
	if job := h.Values.Get(format.KeptName); job != "" && obstacle == "" {
		obstacle = "kept for job " + format.Printable(job)
	}
	handed := map[string]int{} // by consumable
	take := func(want int, names ...string) (got int, short string) {
		if obstacle != "" {
			return 0, obstacle
		}
		for _, name := range names {
			if left, known := h.Left(name); known && int(left)-handed[name] < want {
				want, short = max(int(left)-handed[name], 0), h.shortage(name, left)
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
		counts := slices.Compact([]string{"gpu." + c.Model, h.consumable(), format.PerSlotName})
		if !h.perCard() {
			counts = append(counts, freeName)
		}
		if got, short := take(1, counts...); got == 0 {
			c.State, c.Reason = blocked, short
		}
	}
	c.MIG = slices.Clone(c.MIG)
	for i, p := range c.MIG {
		if got, short := take(p.Free, format.ProfileComplex(p.Name).Name); got < p.Free {
			c.MIG[i].Free, c.Reason = got, short
		}
	}
}

func (h *Host) room(bytes uint64, state, obstacle string) uint64 {
	if obstacle != "" || state == blocked {
		return 0
	}
	if left, known := h.Left(format.ShareName); known {
		return min(bytes, uint64(max(left, 0)))
	}
	return bytes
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
	room := size(h.Values.Get(format.ShareName))
	for _, known := range h.Hardware {
		c := Card{Index: &known.Index, Model: known.Model, State: string(known.State), MIG: format.Profiles(&known)}
		if known.Shareable && room != nil && *room <= known.Memory.Total {
			c.RoomBytes, room = room, nil // the host names only the largest
		}
		cards = append(cards, c)
	}
	return cards
}
