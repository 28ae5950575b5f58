package htcondor

import (
	"os"
	"slices"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

// inventory is what a startd was told. The monitor needs its ids, and the next startd its cards:
// one that is left out for being lost at that moment could never come back.
type inventory struct {
	Startd int               `json:"startd"`
	IDs    map[string]string `json:"ids"`              // by UUID
	Shares int               `json:"shares,omitempty"` // by which -divide divided each device's memory
	Driver sensor.Driver     `json:"driver"`
	Cards  []sensor.Card     `json:"cards"`
}

const inventoryFile = "condor-inventory.json"

func loadInventory(run safefs.Dir) inventory {
	if inv, _ := state.Load[inventory](run, inventoryFile); inv != nil {
		return *inv
	}
	return inventory{}
}

// findStartd returns the process id of the startd that runs this command, or 0.
func findStartd() int {
	return proc.Ancestor(os.Getppid(), func(_ int, stat proc.Stat) bool { return stat.Command == "condor_startd" })
}

// takeStock lists the snapshot's cards. Those that cannot be read now are described as they were earlier.
func takeStock(s *sensor.Snapshot, earlier inventory) inventory {
	inv := inventory{IDs: map[string]string{}, Driver: s.Driver, Cards: slices.Clone(s.Cards)}
	if s.Driver.Status != sensor.OK {
		inv.Driver = earlier.Driver
	}
	for i, now := range inv.Cards {
		at := slices.IndexFunc(earlier.Cards, func(c sensor.Card) bool { return c.Is(now.Key()) })
		if now.Lost == "" || at < 0 {
			continue
		}
		c := earlier.Cards[at]
		c.Celsius, c.Milliwatts, c.FanPercent, c.Health = nil, nil, nil, sensor.Health{}
		c.Index = now.Index // its old one may now be another card's
		c.State, c.Instances = sensor.Failed, slices.Clone(c.Instances)
		for j := range c.Instances {
			c.Instances[j].State = sensor.Failed
		}
		inv.Cards[i] = c
	}
	return inv
}
