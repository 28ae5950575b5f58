package daemon

import (
	"slices"

	"gpusensor/cmd/internal/socket"
	"gpusensor/cmd/internal/store"
	"gpusensor/sensor"
)

// accept has an order wait for a reading.
func (j *judge) accept(order socket.Order) {
	switch order.Kind {
	case socket.Admit:
		j.receive(order)
		return
	case socket.Pause:
		j.pause = order.Pause
		if j.pause == nil {
			j.log.trouble(unwritable, store.RemovePause(j.settings.Run())) // the judge may have stored it again since resume removed it
		}
	}
	j.orders = append(j.orders, order)
	j.ask()
}

// carryOut changes the state as the orders that a reading settles say, and returns the function that answers them.
func (j *judge) carryOut(settles func(socket.Order) bool) (answer func()) {
	var due, waiting []socket.Order
	var replies []socket.Reply
	for _, order := range j.orders {
		if !settles(order) {
			waiting = append(waiting, order)
			continue
		}
		var reply socket.Reply
		if order.Kind == socket.Clear {
			reply.Faults = j.clear(order.Cards)
		}
		due, replies = append(due, order), append(replies, reply)
	}
	j.orders = waiting
	return func() {
		for i, order := range due {
			order.Answer(replies[i])
		}
	}
}

func (j *judge) clear(keys []string) (faults []string) {
	faults = make([]string, len(keys))
	for i, key := range keys {
		if at := slices.IndexFunc(j.snapshot.Cards, func(c sensor.Card) bool { return c.Is(key) }); at >= 0 {
			faults[i] = j.latches.Clear(&j.snapshot.Cards[at])
		}
	}
	j.decide(j.reading)
	return faults
}
