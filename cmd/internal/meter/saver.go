package meter

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"syscall"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
)

const (
	stateFile    = "meter.json"
	lastCopyTime = 300 * time.Millisecond
	// mostUnsaved is how many lines wait in memory while neither state_dir nor records_dir takes them. Later ones are lost.
	mostUnsaved = 100_000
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
	stored   chan struct{} // closed once that has been tried
}

// saver writes to state_dir, so that the loop never waits for a disk.
type saver struct {
	updates chan update
	done    chan struct{}
	trouble atomic.Pointer[string]
	copier  *copier
	warn    func(string, error)

	saved    savedState
	migrated bool
}

func startSaver(warn func(string, error)) *saver {
	s := &saver{updates: make(chan update, 1), done: make(chan struct{}), copier: startCopier(), warn: warn}
	go func() {
		defer close(s.done)
		defer close(s.copier.requests)
		for u := range s.updates {
			var trouble *string
			if err := s.store(usageDir(u.settings), u.savedState); err != nil {
				trouble = new("state_dir: " + err.Error())
			}
			s.trouble.Store(trouble)
			close(u.stored)
			s.copier.post(copyRequest{u.settings, u.Meter.Runs, len(u.Lines) > 0})
		}
	}()
	return s
}

// post never waits: an update that has not been begun is joined to the new one.
func (s *saver) post(now savedState, settings config.Settings) (stored <-chan struct{}) {
	u := update{now, settings, make(chan struct{})}
	select {
	case earlier := <-s.updates:
		u.Lines, u.stored = append(earlier.Lines, u.Lines...), earlier.stored
	default:
	}
	s.updates <- u
	return u.stored
}

func (s *saver) close() {
	close(s.updates)
	<-s.done
	// Lines that are only in memory get a last chance.
	if s.copier.backlog.inMemory() > 0 {
		select {
		case <-s.copier.done:
		case <-time.After(lastCopyTime):
		}
	}
}

func (s *saver) status() string {
	if trouble := s.trouble.Load(); trouble != nil {
		return *trouble
	}
	return s.copier.status()
}

// store leaves the lines in memory if it cannot write, from where the copier takes them.
func (s *saver) store(dir safefs.Dir, now savedState) error {
	b := &s.copier.backlog
	if !s.migrated {
		err := b.migrate(dir)
		if s.migrated = !errors.Is(err, syscall.ENOSPC); err != nil {
			s.warn("some records that wait from an earlier version cannot be taken over", err)
		}
	}
	var err error
	if len(now.Lines) > 0 {
		err = s.save(dir, now)
	}
	if dropped := b.keep(now.Lines); dropped > 0 {
		s.warn("records are lost", fmt.Errorf("%d wait in memory already, so %d more are dropped", mostUnsaved, dropped))
	}
	if addErr := b.flush(dir); addErr != nil {
		return cmp.Or(err, addErr)
	}
	now.Lines = nil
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
