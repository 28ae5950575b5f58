package manage

import (
	"cmp"
	"fmt"
	"slices"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

// Setup brings some hosts up to date, and reports whether it has changed anything.
type Setup func(ge *sge.Cell, hosts []string) (changed bool, err error)

// readDue finds the hosts that setup covers, and that are new or have changed since they were set up.
func (c *cell) readDue(ge *sge.Cell) error {
	log, err := plan.LoadUndoLog(ge)
	if err != nil {
		return err
	}
	due := slices.DeleteFunc(slices.Clone(c.hosts), func(h *cluster.Host) bool {
		// After a reboot, a host's instances are more likely to come back than to be gone for good.
		return !log.IsDue(h.Name, sge.Capacity(h.Values)) || log.Seen[h.Name] != "" && slices.ContainsFunc(h.Cards, func(card cluster.Card) bool {
			return card.State == string(sensor.Failed) && slices.ContainsFunc(h.Hardware, func(known sensor.Card) bool { return known.Index == *card.Index && known.LacksInstances() })
		})
	})
	if len(due) == 0 || log.Everywhere {
		c.due = due
		return nil
	}
	var covered []string
	for _, name := range log.Named {
		hosts, err := ge.ExpandGroups([]string{name})
		if sge.Unreachable(err) { // a group may have been emptied or deleted since
			return err
		}
		covered = append(covered, hosts...)
	}
	c.due = slices.DeleteFunc(due, func(h *cluster.Host) bool {
		return !slices.ContainsFunc(covered, func(name string) bool { return sge.SameHost(name, h.Name) })
	})
	return nil
}

// hardware has setup bring those hosts up to date, all in one run.
func hardware(c *cell, _ *Pass) (actions []Action) {
	run := &followHosts{setup: c.setup}
	for _, h := range c.due {
		reason := "it is new"
		if len(h.Hardware) > 0 {
			reason = "it is not set up for the hardware that it reports: " + describe(h.Hardware)
		}
		run.hosts = append(run.hosts, h.Name)
		actions = append(actions, Action{Action: records.Action{Duty: "hardware", Action: "setup", Host: h.Name, Reason: reason}, change: run})
	}
	return actions
}

// describe counts the whole cards by model, and the instances by profile.
func describe(cards []sensor.Card) string {
	counts := map[string]int{}
	for _, card := range cards {
		if len(card.Instances) == 0 {
			counts[cmp.Or(card.Model, "unknown")]++
		}
		for _, in := range card.Instances {
			counts["MIG "+in.Kind()]++
		}
	}
	return cluster.Counts(counts)
}

type followHosts struct {
	setup         Setup
	hosts         []string
	done, changed bool
}

func (f *followHosts) carryOut(ge *sge.Cell, _ *Pass) (err error) {
	if !f.done {
		f.done = true
		if f.changed, err = f.setup(ge, f.hosts); err != nil {
			return fmt.Errorf("new hardware cannot be set up: %w", err)
		}
	}
	if !f.changed {
		return errNoChange
	}
	return nil
}
