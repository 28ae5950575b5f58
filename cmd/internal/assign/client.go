package assign

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/socket"
	"gpusensor/sensor"
)

// These are the statuses by which a prolog requeues its job or puts it in error. The shepherd's launcher translates them.
const (
	statusRequeue  = 99
	statusJobError = 100
)

// ClearTime is how long a finished job's processes are given to leave a card.
const ClearTime = 5 * time.Second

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
	settingsErr error // which must not hold up a CPU job
	// ask is the way to the sensor.
	ask func(socket.Applicant) (socket.Reply, error)
}

func (c *client) askSensor(a socket.Applicant) (socket.Reply, error) {
	// Another reading may be under way, and a wish may wait for a card to clear.
	return socket.Ask(c.settings.Run(), socket.Request{Kind: socket.Admit, Applicant: &a}, 2*c.settings.Timeout+ClearTime)
}

// inherit gives a task what its job has been granted already, and reports whether there was nothing more to do.
func (c *client) inherit() (done bool, err error) {
	g, variables, err := c.task.Granted()
	switch {
	case err != nil:
		return true, err
	case g == nil:
		return c.task != c.task.Job() && !c.task.Remote(), nil // then the job began before assignment did
	case variables == nil:
		variables = variablesFor(*g, nil, false)
	}
	return true, c.task.Export(variables)
}

// applicant asks qmaster for the job's requests.
func (c *client) applicant() (a socket.Applicant, err error) {
	a = socket.Applicant{Task: c.task.Name, Slots: 1, Remote: c.task.Remote()}
	c.cell.Timeout = c.settings.Timeout
	out, err := c.cell.Run("qstat", "-j", c.task.Number(), "-xml")
	if err == nil {
		a.Resources, err = gridengine.ParseHardRequests(out)
	}
	if err == nil && c.screen.Defaults {
		var complexes gridengine.Complexes
		complexes, err = c.cell.Complexes()
		a.Resources = withDefaults(a.Resources, complexes)
	}
	if err == nil && slices.ContainsFunc(a.Resources, gridengine.Resource.PerSlot) {
		a.Slots, err = c.task.Slots()
	}
	return a, err
}

// apply has the sensor grant the job what it asks for. cause is why that could not be read, if it could not.
func (c *client) apply(a socket.Applicant, cause error) error {
	switch {
	case errors.Is(cause, gridengine.ErrUnknownJob):
		return cause
	case cause == nil && !asksFor(a.Resources, c.screen.Names):
		return c.startWithout()
	case cause == nil:
		cause = c.settingsErr
	}
	if cause != nil {
		// The sensor offers nothing for a while, so that the job does not come straight back.
		_, _ = c.ask(socket.Applicant{Task: c.task.Name, Trouble: cause.Error()})
		return cause
	}
	switch reply, err := c.ask(a); {
	case err != nil && reply.Hopeless:
		return nonsense{err}
	case err != nil:
		return err
	case len(reply.Variables) == 0:
		return c.startWithout()
	default:
		return c.task.Export(reply.Variables)
	}
}

func (c *client) startWithout() error {
	if !c.screen.Hides {
		return nil // the site hands out whole cards by other means
	}
	variables := variablesFor(sensor.Grant{}, nil, false)
	_ = c.task.Grant(sensor.Grant{}, variables) // it only makes the job a stranger on any card that it takes
	return c.task.Export(variables)
}

// explain says where a job was requeued from.
func explain(err error, host string) error {
	if err == nil || Hopeless(err) {
		return err
	}
	return fmt.Errorf("requeued from %s: %w", host, err)
}
