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
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
)

// lockWait ends before cron starts the next pass.
const lockWait = 50 * time.Second

// A duty is pure. It leaves in next what it wants to know at the next pass.
type duty func(c *cell, next *Pass) []Action

// duties has hardware last, since that may take a while.
var duties = []duty{largeJobs, guests, fairShare, idleCards, hardware}

// Action is one change to the cell.
type Action struct {
	records.Action
	change change
	// routine marks one that only repeats an earlier one, and so is not logged.
	routine bool
}

// A change is what an action does. It may add to next what is true only once it has been made.
type change interface {
	carryOut(ge *sge.Cell, next *Pass) error
}

// errNoChange says that an action has turned out to have nothing to do.
var errNoChange = errors.New("nothing to change")

// Plan is what one pass does.
type Plan struct {
	Version int      `json:"version"`
	Applied bool     `json:"applied"`
	Actions []Action `json:"actions"`

	next     Pass
	releases []records.Release
}

func newPlan(c *cell) Plan {
	p := Plan{Version: records.Version, Actions: []Action{}, next: Pass{Time: c.now, Given: c.givenStill()}}
	p.releases = followHolds(c, &p.next)
	for _, d := range duties {
		p.Actions = append(p.Actions, d(c, &p.next)...)
	}
	for i := range p.Actions {
		p.Actions[i].Version, p.Actions[i].Time = records.Version, c.now
	}
	return p
}

// Run makes one pass. With apply, the plan that it returns has only what was done.
func Run(ge *sge.Cell, settings config.Settings, setup Setup, apply bool) (p Plan, err error) {
	log := slog.New(slog.NewTextHandler(logWriter(settings), nil))
	if apply {
		defer func() {
			if err != nil {
				log.Warn("a pass of manage has failed", "reason", err)
			}
		}()
		if err := ge.CheckManager(false); err != nil {
			return p, err
		}
		unlock, err := ge.Lock(lockWait)
		if err != nil {
			return p, err
		}
		defer unlock()
	}
	c, err := read(ge, settings, time.Now().Truncate(time.Second))
	if err != nil {
		return p, err
	}
	c.setup = setup
	if p = newPlan(c); !apply {
		return p, errors.Join(c.troubles...)
	}
	return p, p.apply(ge, c, settings.Records(), log)
}

// apply goes on after an action that fails, since each stands alone and the next pass plans it again.
func (p *Plan) apply(ge *sge.Cell, c *cell, recordsDir safefs.Dir, log *slog.Logger) (err error) {
	p.Applied, p.next.Time, p.next.Host = true, c.last.Time, c.last.Host
	if recordsDir.Path != "" {
		if err := records.StoreReleases(recordsDir, p.releases); err != nil {
			log.Warn("the end of a hold is not in the records", "reason", err)
		}
	}
	if len(p.Actions) > 0 {
		if err := p.next.save(ge); err != nil {
			p.Actions = nil
			return err
		}
	}
	p.Actions = slices.DeleteFunc(p.Actions, func(a Action) bool {
		if sge.Unreachable(err) {
			return true
		}
		ahead := a.Action.Action == records.EndAction
		if ahead {
			a.log(log, recordsDir)
		}
		failure := a.change.carryOut(ge, &p.next)
		if failure != nil && !errors.Is(failure, errNoChange) {
			err = errors.Join(err, failure)
		}
		if failure != nil && ahead {
			a.Action.Action, a.Reason = records.SpareAction, fmt.Sprintf("it was not deleted after all: %.200s", failure)
		}
		if failure == nil && !a.routine && !ahead || failure != nil && ahead {
			a.log(log, recordsDir)
		}
		return failure != nil
	})
	if err = errors.Join(append(c.troubles, err)...); err != nil {
		p.next.Trouble = fmt.Sprintf("%.500s", err)
	}
	p.next.Time = c.now
	p.next.Host, _ = os.Hostname()
	return errors.Join(err, p.next.save(ge))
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
	var t format.Sheet
	t.Table([]string{"ACTION", "HOST", "JOB", "REASON"}, format.Fold("REASON", ""), format.ShortHosts())
	for _, a := range p.Actions {
		t.Row(a.Action.Action, cmp.Or(a.Host, "-"), cmp.Or(a.Job, "-"), format.Printable(a.Reason))
	}
	if !p.Applied {
		t.Text("nothing was changed: add --apply to do this")
	}
	return t.Print(w)
}
