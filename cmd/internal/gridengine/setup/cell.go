package setup

import (
	"io"
	"os"
	"path/filepath"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/store"
)

// realCell is a cell behind qconf.
type realCell struct {
	*gridengine.Cell
	out io.Writer
}

func (c *realCell) read() (*site, error) { return readSite(c.Cell) }

func (c *realCell) readHosts() ([]*host, error) { return readHosts(c.Cell) }

func (c *realCell) change(s *site, changes values, k kind, apply bool) error {
	return c.take(s.steps(c.Cell, changes, k), apply)
}

func (c *realCell) announce(s *site, apply bool) error {
	return c.take([]step{s.announcement(c.Cell)}, apply)
}

func (c *realCell) take(steps []step, apply bool) error {
	for _, st := range steps {
		st.print(c.out)
		if !apply {
			continue
		}
		if err := st.run(c.Cell); err != nil {
			return err
		}
	}
	return nil
}

func (c *realCell) keep(r *record) error {
	if r != nil {
		return store.Save(c.Files(), gridengine.SetupRecord, r)
	}
	err := c.Files().Remove(gridengine.SetupRecord)
	_ = os.Remove(c.Files().Join(filepath.Dir(gridengine.SetupRecord))) // it stays if the site keeps files there
	return err
}
