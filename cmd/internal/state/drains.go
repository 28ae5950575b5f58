package state

import (
	"path/filepath"

	"gpusensor/sensor"
)

func drainDir(stateDir string) string { return filepath.Join(stateDir, "drains") }

// Drains returns the drains by UUID or bus id. A card whose record is damaged stays drained.
func Drains(stateDir string) (map[string]sensor.Drain, error) {
	return loadCards(drainDir(stateDir), func(err error) sensor.Drain { return sensor.Drain{Reason: err.Error()} })
}

// SaveDrain drains a card.
func SaveDrain(stateDir, key string, d sensor.Drain) error {
	return Save(cardFile(drainDir(stateDir), key), d)
}

// RemoveDrain ends a card's drain, if it has one.
func RemoveDrain(stateDir, key string) error { return remove(cardFile(drainDir(stateDir), key)) }
