package daemon

import (
	"slices"

	"gpusensor/cmd/internal/socket"
	"gpusensor/cmd/internal/store"
	"gpusensor/cmd/internal/worker"
	"gpusensor/sensor"
)

// accept has an order wait for a reading.
func (j *judge) accept(order socket.Order) {
	if order.Kind == socket.Pause {
		if j.pause = order.Pause; j.pause == nil {
			j.log.trouble(unwritable, store.RemovePause(j.settings.Run())) // which record may just have made good
		}
	}
	j.orders = append(j.orders, order)
	j.ask()
}

// dueOrders takes the orders that a result settles: a failure settles all, and a reading those that came before it began.
func (j *judge) dueOrders(result worker.Result) (due []socket.Order) {
	var waiting []socket.Order
	for _, order := range j.orders {
		if status := result.Driver.Status; status == sensor.Starting || status == sensor.OK && result.Asked.Before(order.Came) {
			waiting = append(waiting, order)
		} else {
			due = append(due, order)
		}
	}
	j.orders = waiting
	return due
}

// carryOut changes the state as the orders say, and returns the function that answers them.
// That comes after the report is made anew, so that whoever has an answer finds the report agreeing.
func (j *judge) carryOut(orders []socket.Order) (answer func()) {
	replies := make([]socket.Reply, len(orders))
	for i, order := range orders {
		if order.Kind == socket.Clear {
			replies[i].Faults = j.clear(order.Cards)
		}
	}
	return func() {
		for i, order := range orders {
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
