package assign

import (
	"errors"
	"fmt"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/socket"
)

// The statuses by which the launcher is told to requeue the job, or to put it in error.
const (
	statusRequeue  = 99
	statusJobError = 100
)

// ClearTime is how long a finished job's processes are given to leave a card.
const ClearTime = 5 * time.Second

// restartTime is how long a job that spans hosts waits for a sensor to come back.
const restartTime = 10 * time.Second

// glanceTime is how long qmaster is waited for on behalf of a job that seems to want no card.
const glanceTime = 2 * time.Second

// Status returns the exit status that tells the launcher what to do about err.
func Status(err error) int {
	if Hopeless(err) {
		return statusJobError
	}
	return statusRequeue
}

// client applies to the sensor on behalf of one task.
type client struct {
	cell        *gridengine.Cell
	task        spool.Task
	screen      spool.Screen
	settings    config.Settings
	settingsErr error // kept for later, because broken settings must not hold up a CPU job
	// ask sends the application to the sensor.
	ask func(socket.Applicant) (socket.Reply, error)
}

func (c *client) askSensor(a socket.Applicant) (socket.Reply, error) {
	for deadline := time.Now().Add(restartTime); ; time.Sleep(restartTime / 50) {
		// Another reading may be under way, and a wish may wait for a card to clear.
		reply, err := socket.Ask(c.settings.Run(), socket.Request{Kind: socket.Admit, Applicant: &a}, 2*c.settings.Timeout+ClearTime)
		if !a.Spread || !errors.Is(err, socket.ErrNoSensor) || time.Now().After(deadline) {
			return reply, err
		}
	}
}

// inherit returns what the task's job has been granted already, and reports whether there is no more to ask.
func (c *client) inherit() (g *spool.Grant, done bool, err error) {
	g, err = c.task.Granted()
	// A task whose job runs here with no grant gets none either: that job started before assignment was turned on.
	return g, g != nil || err != nil || c.task != c.task.Job() && !c.task.Remote(), err
}

// applicant asks qmaster for the job's requests.
func (c *client) applicant() (a socket.Applicant, err error) {
	a = socket.Applicant{Task: c.task.Name, Remote: c.task.Remote()}
	c.cell.Timeout = c.settings.Timeout
	if !mayAsk(c.task, c.screen, BeforeName) {
		c.cell.Timeout = min(c.cell.Timeout, glanceTime)
	}
	out, err := c.cell.Run("qstat", "-j", c.task.Number(), "-xml")
	if err == nil {
		a.Info = gridengine.ParseJobInfo(out)
		a.Resources, err = gridengine.ParseHardRequests(out)
	}
	if granted, listed := gridengine.ParseGranted(out, c.task.Index(), c.settings.Report.Host); err == nil && listed {
		count := granted.Of(c.settings.Report.Consumable)
		a.Resources, a.IDs, a.HasHGR = granted.Settle(a.Resources), count.IDs, count.Amount > 0
		if asksFor(a.Resources, c.screen.Names) {
			a.TakenIDs, err = c.takenIDs()
		}
	}
	if err == nil && c.screen.Defaults {
		var complexes gridengine.Complexes
		complexes, err = c.cell.Complexes()
		a.Resources = complexes.WithDefaults(a.Resources)
	}
	if err == nil {
		a.Slots, a.Spread, err = c.task.Slots()
	}
	return a, err
}

// apply has the sensor grant the job what it asks for. cause is why that could not be read, if it could not.
// The grant is nil for a job that is to be left alone.
func (c *client) apply(a socket.Applicant, cause error) (*spool.Grant, error) {
	switch {
	case errors.Is(cause, gridengine.ErrUnknownJob):
		return nil, cause
	case cause == nil && !asksFor(a.Resources, c.screen.Names):
		return c.grantNothing(), nil
	case cause == nil:
		cause = c.settingsErr
	}
	if cause != nil {
		return nil, c.reportTrouble(cause)
	}
	switch reply, err := c.ask(a); {
	case err != nil && reply.Hopeless:
		return nil, nonsense{err}
	case err != nil:
		return nil, err
	case !reply.Granted:
		return c.grantNothing(), nil
	}
	g, err := c.task.Granted()
	if g == nil && err == nil {
		err = errors.New("the job's grant has gone from its directory")
	}
	return g, err
}

// reportTrouble has the sensor offer nothing for a while, so that the job does not come straight back.
func (c *client) reportTrouble(cause error) error {
	_, _ = c.ask(socket.Applicant{Task: c.task.Name, Trouble: cause.Error()})
	return cause
}

func (c *client) grantNothing() *spool.Grant {
	if c.screen.Consumable == "" {
		return nil
	}
	g := noCards(c.screen)
	_ = c.task.Grant(g) // the job can start without it: it only marks the job as a stranger on any card that it uses
	return &g
}

// export gives the task the variables of its grant, in place of any that were submitted.
func (c *client) export(g *spool.Grant) error {
	if g == nil {
		return nil
	}
	var lines []string
	for _, name := range ShareNames() {
		if _, set := c.task.Submitted(name); set {
			lines = append(lines, name+"=")
		}
	}
	ids, _ := c.task.Submitted(idsName)
	return c.task.Export(append(lines, Variables(*g, ids)...))
}

// explain says where a job was requeued from.
func explain(err error, host string) error {
	if err == nil || Hopeless(err) {
		return err
	}
	return fmt.Errorf("requeued from %s: %w", host, err)
}
