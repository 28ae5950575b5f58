package alloc

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gpusensor/sensor"
)

// Keep tells a host to let its cards run empty for a job that shares would starve.
type Keep struct {
	Job   string
	Cards int   // that the job needs
	Among []int // the indices of the cards that suit it
	// Since tells one keep from another, and Renewed is when manage last wanted it.
	Since, Renewed time.Time
}

// keepLease outlasts one pass of manage that is missed.
const keepLease = 150 * time.Second

// Lapsed reports whether manage has stopped renewing the keep. A time far ahead is from a wrong clock, and counts as that.
func (k Keep) Lapsed(now time.Time) bool { return now.Sub(k.Renewed).Abs() > keepLease }

// Met reports whether the job could start now.
func (k Keep) Met(s *sensor.Snapshot) bool {
	return len(s.Select(func(c *sensor.Card) bool { return c.State == sensor.Free && slices.Contains(k.Among, c.Index) })) >= k.Cards
}

// Restrictions are what lowers an offer besides the cards.
type Restrictions struct {
	Keep *Keep
	// KeptOnOffer says that the cards which Keep has gathered are ready for its job.
	KeptOnOffer bool
	// Refused holds the needs that were turned away a short while ago.
	Refused []Need
	// Trouble says why jobs cannot be admitted, if they cannot.
	Trouble string
}

// Restrict returns a copy of s with the offer that the restrictions leave.
func Restrict(s *sensor.Snapshot, r Restrictions) *sensor.Snapshot {
	restricted := *s
	o := &restricted.Offer
	o.ByModel, o.ByProfile = maps.Clone(o.ByModel), maps.Clone(o.ByProfile)
	if r.Keep != nil {
		keep(s, o, r.Keep.Job, r.KeptOnOffer)
	}
	for _, need := range r.Refused {
		narrow(s, o, need)
	}
	if r.Trouble != "" {
		withdraw(o)
		restricted.Warning = cmp.Or(s.Warning, "no GPU is offered for now: "+r.Trouble)
	}
	return &restricted
}

// keep withholds the free cards too until there are enough. The scheduler cannot reserve them, since it takes no share into account.
func keep(s *sensor.Snapshot, o *sensor.Offer, job string, onOffer bool) {
	o.KeptFor, o.Part, o.ShareBytes = job, 0, 0
	for i := range s.Cards {
		o.ShareBytes = max(o.ShareBytes, s.Cards[i].LargestFreeInstance())
	}
	if o.ShareBytes == 0 {
		o.ShareTotal = 0
	}
	if !onOffer {
		o.Cards = 0
	}
}

func withdraw(o *sensor.Offer) {
	o.Cards, o.Part, o.ShareBytes, o.ShareTotal = 0, 0, 0, 0
	for _, counts := range []map[string]int{o.ByModel, o.ByProfile} {
		for name := range counts {
			counts[name] = 0
		}
	}
}
