package sensor

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Xid is an error event from the driver.
type Xid struct {
	Code int
	Time time.Time
}

// xidWarningTime is long enough for an hourly check to see the event.
const xidWarningTime = time.Hour

// NVML's compute modes.
const (
	modeProhibited = 2
	modeExclusive  = 3
)

// NVML's reasons for a lowered clock. The others, such as idling or the power cap, are normal.
const (
	hardwareSlowdown = 0x08 | 0x80
	thermalSlowdown  = 0x20 | 0x40
)

// unfit returns the state of a card that must not be offered whoever is on it.
func (c *Card) unfit(r Reading, claims Claims, p Policy) (state State, reason string, unfit bool) {
	latched := c.latch(r, claims.Latches[c.Key()], p)
	switch {
	case r.Driver.Down():
		return Failed, r.Driver.Reason, true
	case r.Driver.Status != OK:
		return Unknown, r.Driver.Reason, true
	}
	if fault := cmp.Or(c.fault(), latched); fault != "" {
		return Failed, fault, true
	}
	for _, key := range []string{c.UUID, c.BusID} {
		if drain, ok := claims.Drains[key]; ok {
			return Drained, drain.describe(), true
		}
	}
	switch {
	case c.inMode(modeProhibited):
		return Drained, "compute mode is prohibited", true
	case claims.Unreadable != "":
		return Drained, claims.Unreadable, true
	case claims.Refusal.Trouble != "" && claims.Refusal.within(outageTime, r.Time):
		return Drained, "the prolog cannot work: " + claims.Refusal.Trouble, true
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

// fault returns the trouble that the driver shows right now.
func (c *Card) fault() string {
	switch h := c.Health; {
	case c.Lost != "":
		return c.Lost
	case h.RemapFailed:
		return "row remapping failed"
	case h.Recovery == 2, h.Recovery == 7:
		return "the driver asks for a reboot"
	case h.Recovery == 3, h.Recovery == 4:
		return "the driver asks for a drain"
	case h.Recovery != 0:
		return "the driver asks for a reset"
	}
	return ""
}

// latch returns the lasting fault of the card, and sets c.Latch if the stored one must change.
func (c *Card) latch(r Reading, stored Latch, p Policy) string {
	if stored.Reason != "" {
		return stored.Reason
	}
	ecc, xids := c.Health.UncorrectedECC, r.Xids[c.UUID]
	fatal := slices.IndexFunc(xids, func(xid int) bool { return slices.Contains(p.FatalXids, xid) })
	switch {
	case fatal >= 0:
		stored.Reason = fmt.Sprintf("Xid %d at %s", xids[fatal], stamp(r.Time))
	case ecc != nil && *ecc > 0 && *ecc != stored.AcceptedECC:
		stored = Latch{fmt.Sprintf("uncorrectable ECC errors (%d)", *ecc), *ecc}
	case ecc != nil && *ecc == 0 && stored.AcceptedECC > 0:
		stored.AcceptedECC = 0 // a reset cleared the counter
	default:
		return ""
	}
	c.Latch = &stored
	return stored.Reason
}

// warn adds the warnings that come from the hardware.
func (c *Card) warn(r Reading, p Policy, before *Card) {
	if before != nil && before.LastXid != nil && r.Time.Sub(before.LastXid.Time) < xidWarningTime {
		c.LastXid = before.LastXid
	}
	for _, code := range r.Xids[c.UUID] {
		if !slices.Contains(p.FatalXids, code) {
			c.LastXid = &Xid{code, r.Time}
		}
	}
	if c.LastXid != nil {
		c.Warnings = append(c.Warnings, fmt.Sprintf("Xid %d at %s", c.LastXid.Code, stamp(c.LastXid.Time)))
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
