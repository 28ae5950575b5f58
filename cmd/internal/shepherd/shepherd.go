package shepherd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/fence"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
)

// Admit gets the cards for the task whose directory is the working directory. It runs before the task's
// shepherd, with execd's environment.
func Admit(src config.Source, names spool.GPUNames) error {
	c, err := launched(src, names)
	if err != nil {
		return err
	}
	return explain(c.admit(), c.task.Config("host"))
}

// StartWithoutGPU is Admit for a task that the launcher knows to want no card, and starts whatever comes of this.
func StartWithoutGPU(src config.Source, names spool.GPUNames, remark bool) error {
	c, err := launched(src, names)
	if err != nil {
		return err
	}
	if names.Fence {
		err = c.raiseFence(spool.Grant{})
	}
	if remark && c.task == c.task.Job() {
		job, _ := c.readJob() // with no requests there is no remark
		c.writeRemarks(job)
	}
	return err
}

func launched(src config.Source, names spool.GPUNames) (*client, error) {
	if err := shelveRoot(); err != nil {
		return nil, err
	}
	cell, err := sge.Open()
	if err != nil {
		return nil, err
	}
	c := &client{cell: cell, names: names}
	if c.task, err = spool.WorkingTask(cell.Trust()); err != nil {
		return nil, err
	}
	src.Host = c.task.Config("host")
	c.settings, c.settingsErr = src.Load()
	return c, nil
}

func (c *client) admit() error {
	g, done, err := c.inherit()
	var job request.Job
	if done && g != nil && len(g.Devices) > 0 {
		g, err = c.join()
		done = g != nil || err != nil
	}
	if requests, unknown := c.task.Requests(); !done && unknown == nil && !c.names.Defaults && !slices.ContainsFunc(requests, c.concernsGPUs) {
		g, done = c.grantNothing(), true // the name that the launcher has found is some other word
	}
	if !done {
		var cause error
		job, cause = c.readJob()
		if cause != nil && !request.MayAsk(c.task, c.names, request.BeforeName) {
			cause = nil
		}
		g, err = c.apply(job, cause)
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
		c.writeRemarks(job)
	}
	return errors.Join(c.export(g), c.keepRanksApart(job))
}

func (c *client) concernsGPUs(name string) bool {
	return strings.HasPrefix(name, "gpu") || slices.Contains(c.names.Names, name)
}

// raiseFence fences in the launcher, which becomes the shepherd.
func (c *client) raiseFence(g spool.Grant) error {
	open, err := fence.Openings(g)
	if err != nil {
		return err
	}
	launcher := c.task.Shepherd()
	return asRoot(func() error { return fence.Raise(launcher, open, c.settings.SysfsRoot) })
}
