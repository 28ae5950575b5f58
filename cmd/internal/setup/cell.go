package setup

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/state"
)

// realCell is a cell behind qconf.
type realCell struct {
	*sge.Cell
	out     io.Writer
	cronDir string
}

func (c *realCell) read() (*plan.Site, error) { return plan.ReadSite(c.Cell, c.cronDir) }

func (c *realCell) readHosts() ([]*plan.Host, error) { return plan.ReadHosts(c.Cell) }

func (c *realCell) change(s *plan.Site, changes plan.Values, k plan.Kind, apply bool) error {
	return c.take(s.Steps(c.Cell, changes, k), apply)
}

func (c *realCell) announce(s *plan.Site, apply bool) error {
	return c.take([]plan.Step{s.Announcement(c.Cell)}, apply)
}

func (c *realCell) take(steps []plan.Step, apply bool) error {
	for _, st := range steps {
		st.Print(c.out)
		if !apply {
			continue
		}
		if err := st.Run(c.Cell); err != nil {
			return err
		}
	}
	return nil
}

func (c *realCell) keep(r *plan.UndoLog) error {
	if r != nil {
		return c.AsOwner(func() error { return state.Save(c.Files(), sge.UndoLogFile, r) })
	}
	err := c.AsOwner(func() error { return errors.Join(c.Files().Remove(sge.PassFile), c.Files().Remove(sge.UndoLogFile)) })
	_ = c.Files().AsOwner(func() error { return os.Remove(c.Files().Join(filepath.Dir(sge.UndoLogFile))) }) // it stays if the site keeps files there
	return err
}
