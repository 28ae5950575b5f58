package usage

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/store"
)

const (
	stateFile = "meter.json"
	outbox    = "outbox"
	// mostWaiting is how many lines wait for records_dir, and as many for state_dir. Later ones are lost.
	mostWaiting = 10_000
)

func usageDir(s config.Settings) store.Dir {
	return store.Dir{Path: s.State().Join("usage"), Trust: s.Trust}
}

// line is a finished record or an event. In the outbox, each has a file of that name.
type line struct {
	Name string `json:"name"` // its time, a hash, and the name of the file that it is for
	Text string `json:"text"`
}

func newLine[T Record | Event](when time.Time, suffix string, content T) line {
	text, _ := json.Marshal(content) // which holds nothing that JSON lacks
	return line{fmt.Sprintf("%014d-%.4x_%s%s", when.UnixMilli(), sha256.Sum256(text), when.UTC().Format(monthLayout), suffix), string(text) + "\n"}
}

// state is what a restart of the sensor must not lose.
type state struct {
	Boot  string `json:"boot"`
	Meter meter  `json:"meter"`
	// Lines are those that may not be in the outbox yet. A run leaves Meter in the same step as its
	// line comes here, so wherever a sensor is killed, the next finds the one or the other.
	Lines []line `json:"lines,omitempty"`
}

type entry struct {
	state
	settings config.Settings
}

// ledger keeps the state in state_dir, and puts its lines into the outbox.
type ledger struct {
	entries chan entry
	done    chan struct{}
	trouble atomic.Pointer[string]
	courier *courier

	warn    func(string, error)
	saved   state
	pending []line
}

func openLedger(warn func(string, error)) *ledger {
	l := &ledger{entries: make(chan entry, 1), done: make(chan struct{}), courier: startCourier(), warn: warn}
	go func() {
		defer close(l.done)
		defer close(l.courier.errands)
		for e := range l.entries {
			l.keep(e)
		}
	}()
	return l
}

// post never waits: an entry that has not been begun is joined to the new one.
func (l *ledger) post(e entry) {
	select {
	case earlier := <-l.entries:
		e.Lines = append(earlier.Lines, e.Lines...)
	default:
	}
	e.Lines = l.atMost(mostWaiting, e.Lines)
	l.entries <- e
}

func (l *ledger) close() {
	close(l.entries)
	<-l.done
}

func (l *ledger) status() string {
	if trouble := l.trouble.Load(); trouble != nil {
		return *trouble
	}
	return l.courier.status()
}

func (l *ledger) atMost(room int, lines []line) []line {
	room = max(room, 0)
	if len(lines) > room {
		l.warn("records are lost", fmt.Errorf("%d are waiting already, so %d more are dropped", mostWaiting, len(lines)-room))
		return lines[:room]
	}
	return lines
}

func (l *ledger) keep(e entry) {
	l.pending = l.atMost(mostWaiting, append(l.pending, e.Lines...))
	e.Lines = l.pending
	dir := usageDir(e.settings)
	err := l.save(dir, e.state)
	if err == nil && len(e.Lines) > 0 {
		if err = l.putAway(dir); err == nil {
			err = l.save(dir, state{e.Boot, e.Meter, nil})
		}
	}
	if err != nil {
		l.trouble.Store(new("state_dir: " + err.Error()))
		return // a line that left now would be written again after a restart
	}
	l.trouble.Store(nil)
	l.courier.post(errand{e.settings, e.Meter.Runs, len(e.Lines) > 0})
}

func (l *ledger) save(dir store.Dir, s state) error {
	if reflect.DeepEqual(s, l.saved) {
		return nil
	}
	err := store.Save(dir, stateFile, s)
	if err == nil {
		l.saved = s
	}
	return err
}

func (l *ledger) putAway(dir store.Dir) error {
	waiting, err := dir.List(outbox)
	if err != nil && !store.Absent(err) {
		return err
	}
	for l.pending = l.atMost(mostWaiting-len(waiting), l.pending); len(l.pending) > 0; l.pending = l.pending[1:] {
		next := l.pending[0]
		if err := dir.ReplaceDurably(outbox+"/"+next.Name, []byte(next.Text), 0o644); err != nil {
			return err
		}
	}
	l.pending = nil
	return nil
}
