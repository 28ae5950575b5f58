package sge

import (
	"cmp"
	"fmt"
	"os/user"
	"slices"
	"strings"

	"gpusensor/format/loadvalue"
)

// ExecHost is a host as qconf -se prints it. Unlike qhost, that has exact figures, and the values that have no complex.
type ExecHost struct {
	Name        string
	Load, Fixed Object // load_values and complex_values
}

// ExecHosts returns the named hosts, in that order.
func (c *Cell) ExecHosts(names []string) (hosts []ExecHost, err error) {
	out, err := c.Show("-se", names)
	for _, o := range ParseObjects(out, "hostname") {
		hosts = append(hosts, ExecHost{o.Get("hostname"), ParseList(o.Get("load_values"), ","), ParseComplexValues(o.Get("complex_values"))})
	}
	if err == nil && len(hosts) != len(names) {
		return nil, fmt.Errorf("qconf -se printed %d hosts instead of %d", len(hosts), len(names))
	}
	return hosts, err
}

// ExecHost returns one host.
func (c *Cell) ExecHost(name string) (ExecHost, error) {
	hosts, err := c.ExecHosts([]string{name})
	if err != nil {
		return ExecHost{}, err
	}
	return hosts[0], nil
}

// Clients returns the hosts that may ask qmaster.
func (c *Cell) Clients() ([]string, error) {
	admins, err := c.List("-sh")
	if err != nil {
		return nil, err
	}
	submitters, err := c.List("-ss")
	return append(admins, submitters...), err
}

// ExpandGroups replaces each @hostgroup by its hosts.
func (c *Cell) ExpandGroups(hosts []string) (names []string, err error) {
	for _, name := range hosts {
		name = strings.TrimSpace(name)
		if !strings.HasPrefix(name, "@") {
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

// CheckManager with toChange also checks that this host may administer the cell.
func (c *Cell) CheckManager(toChange bool) error {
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
		// This tests the right to make changes, since adding an existing manager changes nothing.
		if _, err := c.Run("qconf", "-am", me.Username); err != nil && strings.Contains(err.Error(), "denied") {
			return fmt.Errorf("no manager rights on this host: %w", err)
		}
	}
	return nil
}

// Capacity returns the complex_values that a host's sensor asks for.
func Capacity(load Object) (capacity Object) {
	for name, value := range loadvalue.ParseCapacity(load.Get(loadvalue.CapacityName)) {
		capacity = append(capacity, Attribute{name, value})
	}
	return capacity
}

// Text returns a load value of text, which is "" if the sensor has nothing to say in it.
func (o Object) Text(name string) string { return loadvalue.Text(o.Get(name)) }

// SetValue changes one of a host's complex_values, or with "" removes it.
func (c *Cell) SetValue(host, name, value string) error {
	option, item := "-mattr", name+"="+value
	if value == "" {
		option, item = "-dattr", name
	}
	_, err := c.Run("qconf", option, "exechost", "complex_values", item, host)
	return err
}
