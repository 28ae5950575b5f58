package daemon

import (
	"slices"

	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

// answer is held back until the report shows what it says.
type answer struct {
	call  control.Call
	reply control.Reply
}

// handleCall has a command's call wait for a reading.
func (l *loop) handleCall(call control.Call) {
	switch call.Kind {
	case control.Admit:
		l.handleJob(call)
		return
	case control.Pause:
		l.pause = call.Pause
		if l.pause == nil {
			l.log.trouble(unwritable, state.RemovePause(l.settings.Run())) // the loop may have stored it again since resume removed it
		}
	}
	l.calls = append(l.calls, call)
	l.askForReading()
}

// carryOut does what the calls that a reading settles ask for.
func (l *loop) carryOut(settles func(control.Call) bool) (answers []answer) {
	l.calls = slices.DeleteFunc(l.calls, func(call control.Call) bool {
		if !settles(call) {
			return false
		}
		var reply control.Reply
		if call.Kind == control.Clear {
			reply.Faults = l.clearLatches(call.Cards)
		}
		answers = append(answers, answer{call, reply})
		return true
	})
	return answers
}

func (l *loop) clearLatches(keys []string) (faults []string) {
	faults = make([]string, len(keys))
	for i, key := range keys {
		if at := slices.IndexFunc(l.snapshot.Cards, func(c sensor.Card) bool { return c.Is(key) }); at >= 0 {
			faults[i] = l.latches.Clear(&l.snapshot.Cards[at])
		}
	}
	l.decide(l.reading)
	return faults
}
