package state

import (
	"gpusensor/cmd/internal/safefs"
	"gpusensor/sensor"
)

const drainDir = "drains"

// Drains returns the drains by UUID or bus id. A card whose record is damaged stays drained.
func Drains(state safefs.Dir) (map[string]sensor.Drain, error) {
	return loadCards(state, drainDir, func(err error) sensor.Drain { return sensor.Drain{Reason: err.Error()} })
}

// SaveDrain drains a card.
func SaveDrain(state safefs.Dir, key string, d sensor.Drain) error {
	return Save(state, cardFile(drainDir, key), d)
}

// RemoveDrain ends a card's drain, if it has one.
func RemoveDrain(state safefs.Dir, key string) error { return state.Remove(cardFile(drainDir, key)) }
