package state

import (
	"gpusensor/cmd/internal/safefs"
	"gpusensor/sensor"
)

const ordersFile = "orders.json"

// LoadOrders returns the host's copy of the orders that qmaster keeps for it, and whether it has one.
func LoadOrders(state safefs.Dir) (orders []sensor.Order, found bool) {
	stored, _ := Load[[]sensor.Order](state, ordersFile) // qmaster makes good a damaged one
	if stored == nil {
		return nil, false
	}
	return *stored, true
}

// SaveOrders replaces that copy.
func SaveOrders(state safefs.Dir, orders []sensor.Order) error {
	return Save(state, ordersFile, append([]sensor.Order{}, orders...))
}
