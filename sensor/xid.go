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
	// xidContained is an uncorrectable ECC error that ended only the program that met it.
	xidContained = 94
	// xidWarningTime is long enough for an hourly check to see the event.
	xidWarningTime = time.Hour
)

// programXids are raised by a program's own mistakes, and say nothing of the card.
var programXids = []int{13, 31, 43, 45, 68}

// Xid is an error event from the driver.
type Xid struct {
	Code int
	Time time.Time
}

func (x Xid) describe() string {
	switch x.Code {
	case Unavailable:
		return "the driver reported the card unavailable at " + stamp(x.Time)
	case xidContained:
		return fmt.Sprintf("Xid %d at %s (a contained ECC error)", x.Code, stamp(x.Time))
	}
	return fmt.Sprintf("Xid %d at %s", x.Code, stamp(x.Time))
}

// LoggedXid sums up the kernel's records of one Xid on one card.
type LoggedXid struct {
	Xid             // with the time of the latest
	Slot     string // the bus id without its function: 0000:3b:00
	Sequence uint64 // of the latest
	Count    int
}

func (r Reading) loggedFor(c *Card) (xids []LoggedXid) {
	slot, _, _ := strings.Cut(c.BusID, ".")
	for _, x := range r.Logged {
		if x.Slot == slot {
			xids = append(xids, x)
		}
	}
	return xids
}

// XidCount is how often an Xid has been heard of in each of the two ways.
type XidCount struct{ Events, Logged int }

// Total is not the sum, since the kernel logs the Xids that come as events too.
func (n XidCount) Total() int { return max(n.Events, n.Logged) }

// noteXids counts the card's Xids, and keeps the latest that deserves a warning.
func (c *Card) noteXids(r Reading, p Policy, before *Card) {
	counts := map[int]XidCount{}
	var seen []Xid
	if before != nil {
		maps.Copy(counts, before.Xids)
		if before.LastXid != nil {
			seen = append(seen, *before.LastXid)
		}
	}
	for _, code := range r.Xids[c.UUID] {
		counts[code] = XidCount{counts[code].Events + 1, counts[code].Logged}
		seen = append(seen, Xid{code, r.Time})
	}
	for _, x := range r.loggedFor(c) {
		counts[x.Code] = XidCount{counts[x.Code].Events, x.Count}
		seen = append(seen, x.Xid)
	}
	delete(counts, Unavailable)
	if len(counts) > 0 {
		c.Xids = counts
	}

	seen = slices.DeleteFunc(seen, func(x Xid) bool {
		return p.fatal(x.Code) || slices.Contains(programXids, x.Code) || r.Time.Sub(x.Time) >= xidWarningTime
	})
	if len(seen) > 0 {
		c.LastXid = new(slices.MaxFunc(seen, func(a, b Xid) int { return a.Time.Compare(b.Time) }))
	}
}
