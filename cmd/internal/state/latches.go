package state

import (
	"path/filepath"

	"gpusensor/sensor"
)

func latchDir(runDir string) string { return filepath.Join(runDir, "faults") }

// Latches returns the latched faults by UUID or bus id. A card whose record is damaged stays failed.
// A directory that cannot be listed holds none: an unusable run_dir must not take a host's cards away.
func Latches(runDir string) map[string]sensor.Latch {
	latches, err := loadCards(latchDir(runDir), func(err error) sensor.Latch { return sensor.Latch{Reason: err.Error()} })
	if err != nil {
		return map[string]sensor.Latch{}
	}
	return latches
}

// SaveLatch latches a fault, or clears one.
func SaveLatch(runDir, key string, l sensor.Latch) error {
	if l == (sensor.Latch{}) {
		return remove(cardFile(latchDir(runDir), key))
	}
	return SaveUntilReboot(cardFile(latchDir(runDir), key), l)
}
