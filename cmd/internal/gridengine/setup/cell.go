package setup

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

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
		if st.print(c.out); !apply {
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

// checkManager with toChange also checks that this host may administer the cell.
func (c *realCell) checkManager(toChange bool) error {
	managers, err := c.List("-sm")
	if err != nil {
		return err
	}
	me, err := user.Current()
	if err != nil {
		return err
	}
	if !slices.Contains(managers, me.Username) {
		return fmt.Errorf("%s is not a manager of the cell (qconf -sm lists them)", me.Username)
	}
	if toChange {
		// Adding a manager who is one changes nothing.
		if _, err := c.Run("qconf", "-am", me.Username); err != nil && strings.Contains(err.Error(), "denied") {
			return fmt.Errorf("no manager rights on this host: %w", err)
		}
	}
	return nil
}

func (c *realCell) expandGroups(hosts []string) (names []string, err error) {
	for _, name := range hosts {
		if name = strings.TrimSpace(name); !strings.HasPrefix(name, "@") {
			names = append(names, name)
			continue
		}
		out, err := c.Run("qconf", "-shgrp_resolved", name)
		if err != nil || strings.TrimSpace(out) == "" {
			return nil, cmp.Or(err, fmt.Errorf("the host group %s is empty", name))
		}
		names = append(names, strings.Fields(out)...)
	}
	return names, nil
}
