package state

import (
	"maps"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/sensor"
)

const latchDir = "faults"

// Latches holds the latched faults in memory, where they stand whatever happens to run_dir. A
// record is never deleted, only cleared, so a missing file is a loss to be made good and a changed
// one is another process's word. The zero value is ready.
type Latches struct {
	held    map[string]sensor.Latch
	stored  map[string]sensor.Latch // as last read or written
	unsaved map[string]bool
	listed  bool
}

func (l *Latches) prepare() {
	if l.held == nil {
		l.held, l.stored, l.unsaved = map[string]sensor.Latch{}, map[string]sensor.Latch{}, map[string]bool{}
	}
}

// Load takes up what other processes have written, and returns the latches by UUID and by bus id.
// A card whose record is damaged stays failed. An error means that latches may exist that have never been seen.
func (l *Latches) Load(run safefs.Dir) (map[string]sensor.Latch, error) {
	l.prepare()
	found, err := loadCards(run, latchDir, func(err error) sensor.Latch { return sensor.Latch{Reason: err.Error()} })
	// A run_dir that is no directory, or is not trusted, is done without.
	l.listed = l.listed || err == nil
	if l.listed || safefs.Absent(err) || safefs.Untrusted(err) && safefs.Untrusted(run.Trust.Check(run.Path)) {
		err = nil
	}
	for key, latch := range found {
		if earlier, known := l.stored[key]; (!known || latch != earlier) && !l.unsaved[key] {
			l.held[key] = latch
		}
		l.stored[key] = latch
	}
	for key := range l.held {
		if _, present := found[key]; !present {
			l.unsaved[key] = true
		}
	}
	return l.Held(), err
}

// Held returns the latches as they stand in memory.
func (l *Latches) Held() map[string]sensor.Latch { return maps.Clone(l.held) }

// Set replaces a card's latch under both its names, since the driver may stop giving the UUID.
func (l *Latches) Set(card sensor.Identity, latch sensor.Latch) {
	l.prepare()
	for _, key := range []string{card.UUID, card.BusID} {
		if key != "" {
			l.held[key], l.unsaved[key] = latch, true
		}
	}
}

// Clear ends a card's latched fault, and returns what that was. It follows a Load.
func (l *Latches) Clear(card *sensor.Card) (fault string) {
	cleared, fault := card.Cleared(l.held)
	if fault != "" {
		l.Set(card.Identity, cleared)
	}
	return fault
}

// Save writes the latches that run_dir lacks.
func (l *Latches) Save(run safefs.Dir) error {
	for key := range l.unsaved {
		if err := SaveUntilReboot(run, cardFile(latchDir, key), l.held[key]); err != nil {
			return err
		}
		l.stored[key] = l.held[key]
		delete(l.unsaved, key)
	}
	return nil
}
