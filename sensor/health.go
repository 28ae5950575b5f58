package sensor

import (
	"cmp"
	"fmt"
	"time"
)

// NVML's compute modes.
const (
	modeProhibited = 2
	modeExclusive  = 3
)

// recoverIMEX is the one recovery action that concerns only work across hosts.
const recoverIMEX = 5

// NVML's reasons for a lowered clock. The others, such as idling or the power cap, are normal.
const (
	hardwareSlowdown = 0x08 | 0x80
	thermalSlowdown  = 0x20 | 0x40
)

// unfit returns the state of a card that must not be offered whoever is on it.
func (c *Card) unfit(r Reading, latched string, claims Claims, p Policy) (state State, reason string, unfit bool) {
	switch {
	case r.Driver.Down():
		return Failed, r.Driver.Reason, true
	case r.Driver.Status != OK:
		return Unknown, r.Driver.Reason, true
	}
	if fault := cmp.Or(c.fault(), latched); fault != "" {
		return Failed, fault, true
	}
	switch {
	case c.Drain != nil:
		return Drained, c.Drain.describe(), true
	case c.inMode(modeProhibited):
		return Drained, "compute mode is prohibited", true
	case claims.Unreadable != "":
		return Drained, claims.Unreadable, true
	case c.Denied:
		return Unknown, "no permission to open the card", true
	case p.Untrusted:
		return Unknown, "no valid settings have been read", true
	}
	return Unknown, "", false
}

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

// fault returns the trouble that the driver shows right now.
func (c *Card) fault() string {
	switch h := c.Health; {
	case c.Lost != "":
		return c.Lost
	case h.RemapFailed:
		return "row remapping failed"
	case h.SRAMThreshold:
		return "SRAM errors are past the threshold at which NVIDIA's diagnostic fails a card"
	case h.Fabric == FabricFailed:
		return "the fabric manager could not register the card: see the log of nvidia-fabricmanager"
	case h.Fabric == FabricNotStarted, h.Fabric == FabricInProgress:
		return fmt.Sprintf("the fabric manager has not registered the card (%s): is nvidia-fabricmanager running?", h.Fabric)
	case h.Recovery == 2, h.Recovery == 7:
		return "the driver asks for a reboot"
	case h.Recovery == 3, h.Recovery == 4:
		return "the driver asks for a drain"
	case h.Recovery != 0 && h.Recovery != recoverIMEX:
		return "the driver asks for a reset"
	}
	return ""
}

// warn adds the warnings that come from the hardware.
func (c *Card) warn() {
	if c.LastXid != nil {
		c.Warnings = append(c.Warnings, c.LastXid.describe())
	}
	if c.Health.Recovery == recoverIMEX {
		c.Warnings = append(c.Warnings, "the driver asks for its IMEX domain to be recovered; work within this host goes on")
	}
	switch reasons := c.Health.ClockReasons; {
	case reasons&thermalSlowdown != 0:
		c.Warnings = append(c.Warnings, "thermal slowdown")
	case reasons&hardwareSlowdown != 0:
		c.Warnings = append(c.Warnings, "hardware slowdown")
	}
	if c.Health.RemapPending {
		c.Warnings = append(c.Warnings, "a row remap is pending")
	}
	if c.Health.RetirePending {
		c.Warnings = append(c.Warnings, "a page retirement is pending")
	}
}

func (d Drain) describe() string {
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
