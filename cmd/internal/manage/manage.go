// Package manage looks after what needs the whole cell in view. One pass reads the cell, lets each duty
// plan its actions, and may carry those out. It keeps nothing running.
package manage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/state"
	"gpusensor/format"
)

// A duty is pure. It leaves in next what it wants to know at the next pass.
type duty func(c *cell, next *Pass) []Action

var duties = []duty{largeJobs}

// Action is one change to the cell.
type Action struct {
	records.Action
	// It sets this among the host's complex_values. An empty value is removed.
	set sge.Attribute
	// routine marks one that only repeats an earlier one, and so is not logged.
	routine bool
}

// Plan is what one pass does.
type Plan struct {
	Version int      `json:"version"`
	Applied bool     `json:"applied"`
	Actions []Action `json:"actions"`

	next Pass
}

// Pass is what one pass leaves for the next, and for doctor.
type Pass struct {
	Time time.Time `json:"time"`
	Host string    `json:"host"`
	// FirstInLine names the whole-card jobs that were. Resting has those that left free cards unused, and until when they are passed over.
	FirstInLine []string             `json:"first_in_line,omitempty"`
	Resting     map[string]time.Time `json:"resting,omitempty"`
	// Tasks has, for each array in line, those that waited.
	Tasks map[string]string `json:"tasks,omitempty"`
}

// LastPass returns the latest that was applied, or the zero value.
func LastPass(ge *sge.Cell) Pass {
	last, _ := state.Load[Pass](ge.Files(), sge.PassFile) // the next pass replaces a damaged file
	return *cmp.Or(last, new(Pass))
}

func plan(c *cell) Plan {
	p := Plan{Version: records.Version, Actions: []Action{}, next: Pass{Time: c.now}}
	for _, d := range duties {
		p.Actions = append(p.Actions, d(c, &p.next)...)
	}
	for i := range p.Actions {
		p.Actions[i].Version, p.Actions[i].Time = records.Version, c.now
	}
	return p
}

// Run makes one pass. With apply, the plan that it returns has only what was done.
func Run(ge *sge.Cell, settings config.Settings, apply bool) (p Plan, err error) {
	log := slog.New(slog.NewTextHandler(logWriter(settings), nil))
	c, err := read(ge, settings, time.Now().Truncate(time.Second))
	if err == nil {
		p = plan(c)
	}
	if err == nil && apply {
		err = p.apply(ge, c.last, settings.Records(), log)
	}
	if err != nil && apply {
		log.Warn("a pass of manage has failed", "reason", err)
	}
	return p, err
}

// apply goes on after an action that fails, since each stands alone and the next pass plans it again.
func (p *Plan) apply(ge *sge.Cell, last Pass, recordsDir safefs.Dir, log *slog.Logger) (err error) {
	if err := ge.CheckManager(false); err != nil {
		p.Actions = nil
		return err
	}
	p.Applied = true
	p.Actions = slices.DeleteFunc(p.Actions, func(a Action) bool {
		if failure := ge.SetValue(a.Host, a.set.Name, a.set.Value); failure != nil {
			err = errors.Join(err, failure)
			return true
		}
		if !a.routine {
			a.log(log, recordsDir)
		}
		return false
	})
	if p.next.Host, _ = os.Hostname(); err != nil {
		p.next.Time, p.next.Host = last.Time, last.Host // so that doctor finds a failure that lasts
	}
	// Only setup makes this directory, so a pass that an undo overtakes leaves nothing behind.
	dir := safefs.Dir{Path: ge.Files().Join(filepath.Dir(sge.PassFile)), Trust: ge.Trust()}
	return errors.Join(err, dir.AsOwner(func() error { return state.Save(dir, filepath.Base(sge.PassFile), p.next) }))
}

func (a Action) log(log *slog.Logger, recordsDir safefs.Dir) {
	log.Info("manage", "action", a.Action.Action, "host", a.Host, "job", a.Job, "reason", a.Reason)
	if recordsDir.Path == "" {
		return
	}
	if err := a.Store(recordsDir); err != nil {
		log.Warn("an action of manage is not in the records", "reason", err)
	}
}

type logWriter config.Settings

func (w logWriter) Write(line []byte) (int, error) {
	return len(line), config.Settings(w).WriteLog(string(line))
}

// WriteTable prints the plan for people.
func (p Plan) WriteTable(w io.Writer) error {
	if len(p.Actions) == 0 {
		_, err := fmt.Fprintln(w, "nothing to do")
		return err
	}
	var t format.Columns
	t.Row("ACTION", "HOST", "JOB", "REASON")
	for _, a := range p.Actions {
		t.Row(a.Action.Action, a.Host, cmp.Or(a.Job, "-"), a.Reason)
	}
	if !p.Applied {
		t.Row("nothing was changed: add --apply to do this")
	}
	return t.Print(w)
}
