package meter

import (
	"fmt"
	"reflect"
	"sync/atomic"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
)

const (
	stateFile = "meter.json"
	// mostUnsaved is how many lines wait in memory while state_dir cannot be written. Later ones are lost.
	mostUnsaved = 10_000
)

// savedState is what a restart of the sensor must not lose.
type savedState struct {
	Boot  string `json:"boot"`
	Meter meter  `json:"meter"`
	// Lines are those that may not be in the backlog yet. A run leaves Meter in the same step as its
	// line comes here, so wherever a sensor is killed, the next finds the one or the other.
	Lines []line `json:"lines,omitempty"`
}

type update struct {
	savedState
	settings config.Settings
}

// saver writes to state_dir, so that the loop never waits for a disk.
type saver struct {
	updates chan update
	done    chan struct{}
	trouble atomic.Pointer[string]
	copier  *copier
	warn    func(string, error)

	saved    savedState
	unsaved  []line
	migrated bool
}

func startSaver(warn func(string, error)) *saver {
	s := &saver{updates: make(chan update, 1), done: make(chan struct{}), copier: startCopier(), warn: warn}
	go func() {
		defer close(s.done)
		defer close(s.copier.requests)
		for u := range s.updates {
			s.unsaved = s.limited(append(s.unsaved, u.Lines...))
			u.Lines = s.unsaved
			if err := s.store(usageDir(u.settings), u.savedState); err != nil {
				s.trouble.Store(new("state_dir: " + err.Error()))
				continue
			}
			s.trouble.Store(nil)
			s.copier.post(copyRequest{u.settings, u.Meter.Runs, len(u.Lines) > 0})
		}
	}()
	return s
}

// post never waits: an update that has not been begun is joined to the new one.
func (s *saver) post(u update) {
	select {
	case earlier := <-s.updates:
		u.Lines = s.limited(append(earlier.Lines, u.Lines...))
	default:
	}
	s.updates <- u
}

func (s *saver) close() {
	close(s.updates)
	<-s.done
}

func (s *saver) status() string {
	if trouble := s.trouble.Load(); trouble != nil {
		return *trouble
	}
	return s.copier.status()
}

func (s *saver) limited(lines []line) []line {
	if len(lines) > mostUnsaved {
		s.warn("records are lost", fmt.Errorf("%d wait for state_dir already, so %d more are dropped", mostUnsaved, len(lines)-mostUnsaved))
	}
	return lines[:min(len(lines), mostUnsaved)]
}

func (s *saver) store(dir safefs.Dir, now savedState) error {
	if !s.migrated {
		if err := s.copier.backlog.migrate(dir); err != nil {
			return err
		}
		s.migrated = true
	}
	if err := s.save(dir, now); err != nil || len(now.Lines) == 0 {
		return err
	}
	if err := s.copier.backlog.add(dir, now.Lines); err != nil {
		return err
	}
	s.unsaved, now.Lines = nil, nil
	return s.save(dir, now)
}

func (s *saver) save(dir safefs.Dir, now savedState) error {
	if reflect.DeepEqual(now, s.saved) {
		return nil
	}
	err := state.Save(dir, stateFile, now)
	if err == nil {
		s.saved = now
	}
	return err
}
