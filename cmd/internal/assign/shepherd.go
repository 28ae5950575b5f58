package assign

import (
	"fmt"

	"gpusensor/cmd/internal/assign/fence"
	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/socket"
)

// Shepherd admits the task whose directory is the working directory. It runs before the task's
// shepherd, with execd's environment.
func Shepherd(src config.Source, screen spool.Screen) error {
	c, err := launched(src, screen)
	if err != nil {
		return err
	}
	return explain(c.admit(), c.task.Config("host"))
}

// SeeOff is Shepherd for a task that the launcher knows to want no card, and starts whatever comes of this.
func SeeOff(src config.Source, screen spool.Screen, remark bool) error {
	c, err := launched(src, screen)
	if err != nil {
		return err
	}
	if screen.Fence {
		err = c.raiseFence(spool.Grant{})
	}
	if remark && c.task == c.task.Job() {
		a, _ := c.applicant() // with no requests there is no remark
		c.tell(a)
	}
	return err
}

func launched(src config.Source, screen spool.Screen) (*client, error) {
	if err := shelveRoot(); err != nil {
		return nil, err
	}
	cell, err := gridengine.Open()
	if err != nil {
		return nil, err
	}
	c := &client{cell: cell, screen: screen}
	if c.task, err = spool.WorkingTask(cell.Trust()); err != nil {
		return nil, err
	}
	c.ask, src.Host = c.askInTurn, c.task.Config("host")
	c.settings, c.settingsErr = src.Load()
	return c, nil
}

func (c *client) admit() error {
	g, done, err := c.inherit()
	var a socket.Applicant
	if !done {
		var cause error
		a, cause = c.applicant()
		if cause != nil && !mayAsk(c.task, c.screen, BeforeName) {
			cause = nil
		}
		g, err = c.apply(a, cause)
	}
	if err != nil || g == nil {
		return err
	}
	if g.Fenced {
		// A job that wants no card is never held up.
		if err := c.raiseFence(*g); err != nil && len(g.Devices) > 0 {
			return c.reportTrouble(fmt.Errorf("cannot raise the fence: %w", err))
		}
	}
	if c.task == c.task.Job() {
		c.tell(a)
	}
	return c.export(g)
}

// raiseFence fences in the launcher, which becomes the shepherd.
func (c *client) raiseFence(g spool.Grant) error {
	open, err := openings(g)
	if err != nil {
		return err
	}
	launcher := c.task.Shepherd()
	return asRoot(func() error { return fence.Raise(launcher, open, c.settings.SysfsRoot) })
}
