package sensor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// Unavailable stands among the Xids for the driver's GPU-unavailable event, which has no number.
	Unavailable = -1
	// xidDoubleBit is an uncorrectable ECC error, and xidContained says that one ended only the program that met it.
	xidDoubleBit, xidContained = 48, 94
	// xidWarningTime is long enough for an hourly check to see the event.
	xidWarningTime = time.Hour
)

// quietXids say nothing of the card.
var quietXids = []int{
	8, 11, 13, 25, 31, 32, 43, 45, 68, 69, 80, // a program's own mistakes
	106, 107, // test messages
	154, // a change of the recovery action, which is read for itself
}

// DefaultFatalXids call for a reset or a reboot.
func DefaultFatalXids() []int {
	return []int{46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158, 167, 169, 173, 175}
}

// Severity is what the driver itself says of an error in the kernel's log.
type Severity string

// Only the errors of links and switches are marked.
const (
	Unmarked Severity = ""
	Fatal    Severity = "fatal"
	Nonfatal Severity = "nonfatal"
)

// Xid is an error event from the driver.
type Xid struct {
	Code     int
	Time     time.Time
	Severity Severity `json:",omitempty"`
	Switch   string   `json:",omitempty"` // the bus id of the NVSwitch, if it is an SXid
}

func (p Policy) fatal(x Xid) bool {
	if x.Severity != Unmarked && !x.quiet() {
		return x.Severity == Fatal
	}
	return x.Code == Unavailable || slices.Contains(p.FatalXids, x.Code)
}

func (x Xid) quiet() bool { return x.Switch == "" && slices.Contains(quietXids, x.Code) }

func (x Xid) warns(now time.Time, p Policy) bool {
	return !p.fatal(x) && !x.quiet() && now.Sub(x.Time) < xidWarningTime
}

func (x *Xid) describe() string {
	switch {
	case x == nil:
		return ""
	case x.Switch != "":
		return fmt.Sprintf("SXid %d at %s (a %s error of the NVSwitch %s)", x.Code, stamp(x.Time), x.Severity, x.Switch)
	case x.Code == Unavailable:
		return "the driver reported the card unavailable at " + stamp(x.Time)
	case x.Code == xidContained:
		return fmt.Sprintf("Xid %d at %s (a contained ECC error)", x.Code, stamp(x.Time))
	case x.Severity != Unmarked:
		return fmt.Sprintf("Xid %d at %s (the driver marks it %s)", x.Code, stamp(x.Time), x.Severity)
	}
	return fmt.Sprintf("Xid %d at %s", x.Code, stamp(x.Time))
}

// LoggedXid sums up the kernel's records of one Xid, of one severity, on one card or switch.
type LoggedXid struct {
	Xid             // with the time of the latest
	Slot     string // a card's bus id without its function: 0000:3b:00
	Sequence uint64 // of the latest
	Count    int
}

// loggedFor includes the switches' fatal errors, since the log does not say which cards are behind a port.
func (r Reading) loggedFor(c *Card) (xids []LoggedXid) {
	slot, _, _ := strings.Cut(c.BusID, ".")
	for _, x := range r.Logged {
		if x.Switch == "" && x.Slot == slot || x.Switch != "" && x.Severity == Fatal {
			xids = append(xids, x)
		}
	}
	return xids
}

// eventsFor returns the card's events. They have no severity, so one of a code that the log has just marked is left to the log.
func (r Reading) eventsFor(c *Card) (xids []Xid) {
	logged := r.loggedFor(c)
	for _, code := range r.Xids[c.UUID] {
		if !slices.ContainsFunc(logged, func(x LoggedXid) bool {
			return x.Code == code && x.Severity != Unmarked && r.Time.Sub(x.Time) < containmentTime
		}) {
			xids = append(xids, Xid{Code: code, Time: r.Time})
		}
	}
	return xids
}

// switchWarning describes the latest error of a switch that fails no card.
func (r Reading) switchWarning(p Policy) string {
	var seen []Xid
	for _, x := range r.Logged {
		if x.Switch != "" {
			seen = append(seen, x.Xid)
		}
	}
	return latestWarning(seen, r.Time, p).describe()
}

func latestWarning(seen []Xid, now time.Time, p Policy) (latest *Xid) {
	for _, x := range seen {
		if x.warns(now, p) && (latest == nil || x.Time.After(latest.Time)) {
			latest = &x
		}
	}
	return latest
}

// XidCount is how often an Xid has been heard of in each of the two ways.
type XidCount struct{ Events, Logged int }

// Total is not the sum, since the kernel logs the Xids that come as events too.
func (n XidCount) Total() int { return max(n.Events, n.Logged) }

// noteXids counts the card's Xids, and keeps the latest that deserves a warning.
func (c *Card) noteXids(r Reading, p Policy, before *Card) {
	counts, logged := map[int]XidCount{}, map[int]int{}
	var seen []Xid
	if before != nil {
		maps.Copy(counts, before.Xids)
		if before.LastXid != nil {
			seen = append(seen, *before.LastXid)
		}
	}
	seen = append(seen, r.eventsFor(c)...)
	for _, code := range r.Xids[c.UUID] {
		counts[code] = XidCount{counts[code].Events + 1, counts[code].Logged}
	}
	for _, x := range r.loggedFor(c) {
		if x.Switch == "" {
			logged[x.Code] += x.Count
			counts[x.Code] = XidCount{counts[x.Code].Events, logged[x.Code]}
			seen = append(seen, x.Xid)
		}
	}
	delete(counts, Unavailable)
	if len(counts) > 0 {
		c.Xids = counts
	}
	c.LastXid = latestWarning(seen, r.Time, p)
}
