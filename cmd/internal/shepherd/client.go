package shepherd

import (
	"errors"
	"fmt"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
)

// The statuses by which the launcher is told to requeue the job, or to put it in error.
const (
	statusRequeue  = 99
	statusJobError = 100
)

// restartTime is how long a job that spans hosts waits for a sensor to come back.
const restartTime = 10 * time.Second

// joinTime is ample for a call that needs no reading.
const joinTime = 5 * time.Second

// Status returns the exit status that tells the launcher what to do about err.
func Status(err error) int {
	if request.Invalid(err) {
		return statusJobError
	}
	return statusRequeue
}

// client applies to the sensor on behalf of one task.
type client struct {
	cell        *sge.Cell
	task        spool.Task
	names       spool.GPUNames
	settings    config.Settings
	settingsErr error // kept for later, because broken settings must not hold up a CPU job
}

func (c *client) readJob() (request.Job, error) {
	return request.Read(*c.cell, c.task, c.names, c.settings)
}

func (c *client) ask(a request.Job) (control.Reply, error) {
	// Another reading may be under way, qmaster may be asked, and a job may wait for a card to clear.
	timeout := 2*c.settings.Timeout + control.ClearTime
	if len(a.Awaits) > 0 {
		timeout += control.EvictionTime
	} else if policy, _ := c.cell.Policy(); len(policy.For(c.settings.Report.Host).From(c.task.Queue()).Guests) > 0 {
		timeout += control.GuestTime
	}
	for deadline := time.Now().Add(restartTime); ; time.Sleep(restartTime / 50) {
		reply, err := control.Ask(c.settings.Run(), control.Request{Kind: control.Admit, Job: &a}, timeout)
		if !a.Spread || !errors.Is(err, control.ErrNoSensor) || time.Now().After(deadline) {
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

// join tells the sensor of a further task, whose processes may outlive the job's directory, and returns the grant as it stands then.
// A task starts without that if no sensor runs: the next one finds it.
func (c *client) join() (*spool.Grant, error) {
	_, _ = control.Ask(c.settings.Run(), control.Request{Kind: control.Admit, Job: &request.Job{Task: c.task.Name, Joins: true}}, joinTime)
	return c.task.Granted()
}

// keepRanksApart stops MPICH from copying this host's variables over those of every rank. qrsh -V still passes on all others.
func (c *client) keepRanksApart(job request.Job) error {
	const name = "HYDRA_ENV"
	if _, chosen := c.task.Submitted(name); chosen || !job.Spread || job.Remote || !request.AsksFor(job.Resources, c.names.Names) {
		return nil
	}
	return c.task.Export([]string{name + "=none"})
}

// apply has the sensor grant the job what it asks for. cause is why that could not be read, if it could not.
// The grant is nil for a job that is to be left alone.
func (c *client) apply(a request.Job, cause error) (*spool.Grant, error) {
	switch {
	case errors.Is(cause, sge.ErrUnknownJob):
		return nil, cause
	case cause == nil && !request.AsksFor(a.Resources, c.names.Names):
		return c.grantNothing(), nil
	case cause == nil:
		cause = c.settingsErr
	}
	if cause != nil {
		return nil, c.reportTrouble(cause)
	}
	switch reply, err := c.ask(a); {
	case err != nil && reply.Invalid:
		return nil, request.InvalidError{Cause: err}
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
	_, _ = c.ask(request.Job{Task: c.task.Name, Trouble: cause.Error()})
	return cause
}

func (c *client) grantNothing() *spool.Grant {
	if c.names.Consumable == "" {
		return nil
	}
	g := noCards(c.names)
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
	if err == nil || request.Invalid(err) {
		return err
	}
	return fmt.Errorf("requeued from %s: %w", host, err)
}

// noCards is the grant of a job that asks for none.
func noCards(s spool.GPUNames) spool.Grant {
	return spool.Grant{Fenced: s.Fence, Consumable: s.Consumable}
}
