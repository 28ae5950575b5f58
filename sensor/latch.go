package sensor

import (
	"cmp"
	"fmt"
	"time"
)

// containmentTime is how far apart an Xid 94 and a rise of the ECC counter may be seen, and still be one error.
const containmentTime = 2 * time.Minute

// Latch records a fault that outlasts its symptom.
type Latch struct {
	Reason string    `json:"reason,omitempty"` // empty once cleared
	Since  time.Time `json:"since,omitzero"`   // when it was latched
	// AcceptedECC is the count of uncorrectable errors that has been dealt with, and does not latch again.
	AcceptedECC uint64 `json:"accepted_ecc,omitempty"`
	// NextRecord is the first sequence number in the kernel's log that has not been dealt with.
	NextRecord uint64 `json:"next_record,omitempty"`
	// A contained error raises both the counter and Xid 94, in either order. These say when the
	// one was seen, for as long as the other has not been.
	Counted   time.Time `json:"counted,omitzero"`
	Contained time.Time `json:"contained,omitzero"`
	// It can raise Xid 48 as well. These are the times of the one that is latched, and of the latest Xid 94.
	DoubleBit     time.Time `json:"double_bit,omitzero"`
	LastContained time.Time `json:"last_contained,omitzero"`
}

// xid returns the code that the reason names, or 0. A stored latch has it nowhere else.
func (l Latch) xid() (code int) {
	_, _ = fmt.Sscanf(l.Reason, "Xid %d", &code)
	return code
}

// latchOf joins what is stored under a card's two names.
func latchOf(id Identity, latches map[string]Latch) Latch {
	l, known := latches[id.UUID]
	byBus := latches[id.BusID]
	if !known {
		return byBus
	}
	l.Reason, l.NextRecord = cmp.Or(l.Reason, byBus.Reason), max(l.NextRecord, byBus.NextRecord)
	return l
}

// Cleared returns the latch that ends the card's lasting fault, and that fault, which is empty if it has none.
func (c *Card) Cleared(latches map[string]Latch) (cleared Latch, fault string) {
	l := cmp.Or(c.Latch, new(latchOf(c.Identity, latches)))
	return Latch{AcceptedECC: *cmp.Or(c.Health.UncorrectedECC, &l.AcceptedECC), NextRecord: l.NextRecord}, l.Reason
}

// after returns the latch as a reading leaves it.
func (l Latch) after(r Reading, c *Card, p Policy) Latch {
	wasClear := l.Reason == ""
	for _, x := range r.eventsFor(c) {
		l = l.afterXid(x, r.Time, p)
	}
	first := l.NextRecord
	for _, x := range r.loggedFor(c) {
		if x.Sequence >= first && (p.fatal(x.Xid) || x.Code == xidContained) {
			// Records from before this sensor cannot be matched to errors by their time, so each excuses one.
			tooFew := x.Code == xidContained && r.Time.Sub(x.Time) > containmentTime && *cmp.Or(c.Health.UncorrectedECC, new(uint64)) > uint64(x.Count)
			if p.fatal(x.Xid) || !tooFew {
				l = l.afterXid(x.Xid, r.Time, p)
			}
			l.NextRecord = max(l.NextRecord, x.Sequence+1)
		}
	}
	l = l.afterCount(c.Health.UncorrectedECC, r.Time)
	if wasClear && l.Reason != "" {
		l.Since = r.Time
	}
	return l
}

func (l Latch) afterXid(x Xid, now time.Time, p Policy) Latch {
	beside := func(t time.Time) bool { return x.Time.Sub(t).Abs() < containmentTime }
	switch excusable := !l.Counted.IsZero() || !l.DoubleBit.IsZero(); {
	case x.Code == xidDoubleBit && (beside(l.LastContained) || beside(l.DoubleBit)):
	case x.Code == xidDoubleBit && p.fatal(x) && l.DoubleBit.IsZero() && (l.Reason == "" || now.Sub(l.Counted) < containmentTime):
		l.Reason, l.Counted, l.DoubleBit = x.describe(), time.Time{}, x.Time
	case p.fatal(x):
		if l.Reason == "" || excusable {
			l.Reason, l.Counted, l.DoubleBit = x.describe(), time.Time{}, time.Time{}
		}
	case x.Code == xidContained:
		if l.Contained, l.LastContained = now, x.Time; beside(l.DoubleBit) {
			l.Reason, l.DoubleBit = "", time.Time{}
		}
	}
	return l
}

func (l Latch) afterCount(ecc *uint64, now time.Time) Latch {
	rose := ecc != nil && *ecc > 0 && *ecc != l.AcceptedECC
	contained := !l.Contained.IsZero() && now.Sub(l.Contained) < containmentTime
	switch {
	case contained && rose:
		l.AcceptedECC, l.Contained = *ecc, time.Time{}
	case contained && !l.Counted.IsZero() && now.Sub(l.Counted) < containmentTime:
		l.Reason, l.Counted, l.Contained = "", time.Time{}, time.Time{}
	case l.Reason != "":
	case rose:
		l.Reason, l.AcceptedECC, l.Counted = fmt.Sprintf("uncorrectable ECC errors (%d)", *ecc), *ecc, now
	case ecc != nil && *ecc == 0:
		l.AcceptedECC = 0 // a reset cleared the counter
	}
	return l
}
