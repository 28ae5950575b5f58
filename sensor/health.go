package sensor

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// NVML's compute modes.
const (
	modeProhibited = 2
	modeExclusive  = 3
)

// NVML's recovery actions. All others ask for a reset.
const (
	recoverNothing       = 0
	recoverNodeReboot    = 2
	recoverDrainP2P      = 3
	recoverDrainAndReset = 4
	recoverIMEX          = 5
	recoverSystemReboot  = 7
)

// NVML's reasons for a lowered clock. The others, such as idling or the power cap, are normal.
const (
	hardwareSlowdown = 0x08 | 0x80
	thermalSlowdown  = 0x20 | 0x40
)

// warns stands in a rule for a state, and leaves the card as it is.
const warns State = "warns"

type healthRule struct {
	applies bool
	state   State
	reason  string
}

// healthRules has all that withholds a card whoever is on it, and all warnings about its hardware. Of the former, the first that applies decides.
func (c *Card) healthRules(r Reading, latched string, claims Claims, p Policy) []healthRule {
	h, driver := c.Health, r.Driver
	asksFor := func(actions ...int) bool { return slices.Contains(actions, h.Recovery) }
	return []healthRule{
		{driver.Down(), Failed, driver.Reason},
		{driver.Status != OK, Unknown, driver.Reason},
		{c.Lost != "", Failed, c.Lost},
		{h.RemapFailed, Failed, "row remapping failed"},
		{h.SRAMThreshold, Failed, "SRAM errors are past the threshold at which NVIDIA's diagnostic fails a card"},
		{h.Fabric == FabricFailed, Failed, "the fabric manager could not register the card: see the log of nvidia-fabricmanager"},
		{h.Fabric == FabricNotStarted, Failed, "the fabric manager has not registered the card (not started): is nvidia-fabricmanager running?"},
		{h.Fabric == FabricInProgress, Failed, "the fabric manager has not registered the card (in progress): is nvidia-fabricmanager running?"},
		{h.Fabric == "" && driver.NoFabricManager, Failed, "the host has NVSwitches, but no fabric manager runs: start nvidia-fabricmanager"},
		{driver.UVMError != "", Failed, "CUDA cannot start until nvidia-uvm is reloaded: it does not open (" + driver.UVMError + ")"},
		{asksFor(recoverNodeReboot, recoverSystemReboot), Failed, "the driver asks for a reboot"},
		{asksFor(recoverDrainP2P, recoverDrainAndReset), Failed, "the driver asks for a drain"},
		{!asksFor(recoverNothing, recoverIMEX), Failed, "the driver asks for a reset"},
		{latched != "", Failed, latched},
		{c.Drain != nil, Drained, c.Drain.describe()},
		{c.LacksInstances() && c.ListFailed, Failed, "the driver does not list the card's MIG instances"},
		{c.LacksInstances(), Failed, "MIG is on, but the card has no instances: create them, or turn MIG off"},
		{c.inMode(modeProhibited), Drained, "compute mode is prohibited"},
		{claims.Unreadable != "", Drained, claims.Unreadable},
		{c.Denied, Unknown, "no permission to open the card"},
		{p.Untrusted, Unknown, "no valid settings have been read"},

		{c.LastXid != nil, warns, c.LastXid.describe()},
		{asksFor(recoverIMEX), warns, "the driver asks for its IMEX domain to be recovered; work within this host goes on"},
		{h.ClockReasons&thermalSlowdown != 0, warns, "thermal slowdown"},
		{h.ClockReasons&thermalSlowdown == 0 && h.ClockReasons&hardwareSlowdown != 0, warns, "hardware slowdown"},
		{h.RemapPending, warns, "a row remap is pending"},
		{h.RetirePending, warns, "a page retirement is pending"},
	}
}

// obey overrules the state that a card's users gave it.
func (c *Card) obey(rules []healthRule) {
	withheld := false
	for _, rule := range rules {
		switch {
		case !rule.applies:
		case rule.state == warns:
			c.Warnings = append(c.Warnings, rule.reason)
		case !withheld:
			withheld, c.State, c.Reason = true, rule.state, rule.reason
			for i := range c.Instances {
				c.Instances[i].State, c.Instances[i].Reason = rule.state, rule.reason
			}
		}
	}
}

// LacksInstances reports whether the card is in MIG mode and has none, as after a reboot. What it will offer is then not known.
func (c Card) LacksInstances() bool { return c.MIG && len(c.Instances) == 0 }

func (c *Card) inMode(mode int) bool {
	return c.ComputeMode != nil && *c.ComputeMode == mode
}

// recall keeps the earlier value of each indicator that cannot be read now, since a new reader knows none.
func (c *Card) recall(before *Card) {
	h, lost := &c.Health, c.Lost != ""
	if before == nil {
		return
	}
	if lost || h.Unanswered.Remap {
		h.RemapFailed = h.RemapFailed || before.Health.RemapFailed
	}
	if lost || h.Unanswered.SRAM {
		h.SRAMThreshold = h.SRAMThreshold || before.Health.SRAMThreshold
	}
	if lost || h.Unanswered.Recovery {
		h.Recovery = cmp.Or(h.Recovery, before.Health.Recovery)
	}
	if lost || h.Unanswered.Fabric {
		h.Fabric = cmp.Or(h.Fabric, before.Health.Fabric)
	}
}

// PersistenceAdvice is what shortens the driver's start.
const PersistenceAdvice = "turn on persistence mode (nvidia-persistenced, or nvidia-smi -pm 1)"

// SlowStart returns how long the driver took to start, if that was longer than the timeout and persistence mode may shorten it.
func (s *Snapshot) SlowStart() time.Duration {
	if !slices.ContainsFunc(s.Cards, func(c Card) bool { return !c.Persistent }) {
		return 0
	}
	return s.Driver.SlowStart
}

func (d *Drain) describe() string {
	if d == nil {
		return ""
	}
	if d.By == "" {
		return d.Reason
	}
	text := fmt.Sprintf("by %s at %s", d.By, stamp(d.Time))
	if d.Reason != "" {
		text += ": " + d.Reason
	}
	return text
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
