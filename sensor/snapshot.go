package sensor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// State says whether a card or a MIG instance can take a job.
type State string

// The states. Unknown is that of a card that could not be judged; it is neither offered nor failed.
const (
	Unknown State = ""
	Failed  State = "failed"
	Drained State = "drained"
	MIG     State = "mig"
	Shared  State = "shared"
	InJob   State = "job"
	Busy    State = "busy"
	Free    State = "free"
)

// Standing is the verdict on a card or a MIG instance.
type Standing struct {
	State    State    `json:",omitempty"`
	Reason   string   `json:",omitempty"`
	Stranger bool     `json:",omitempty"` // in this reading, whatever the state
	InUse    bool     `json:",omitempty"` // by a job or a stranger, as far as the driver has last said
	Holders  []Holder `json:",omitempty"`
	// Ungranted names the jobs with no grant that use it, or may.
	Ungranted []string `json:",omitempty"`
}

// Holder is a job that was granted a card, an instance or a share.
type Holder struct {
	Job         string
	ShareBytes  uint64  `json:",omitempty"`
	Part        float64 `json:",omitempty"`
	Booked      bool    `json:",omitempty"` // under the model's or the profile's name
	BookedCards float64 `json:",omitempty"` // this card's part of the grant's
	BookedBytes uint64  `json:",omitempty"`
	Survivor    int     `json:",omitempty"` // as in Job
}

// Card is a device with all that the rules say of it.
type Card struct {
	Device
	Standing
	Tenants   []Tenant         `json:",omitempty"`
	Model     string           `json:",omitempty"`
	Score     *float64         `json:",omitempty"`
	ScoreBy   Rate             `json:",omitempty"`
	NUMA      *int             `json:",omitempty"`
	Ordinal   *int             `json:",omitempty"` // CUDA's index under CUDA_DEVICE_ORDER=PCI_BUS_ID
	Room      uint64           `json:",omitempty"` // bytes that a new share may take
	Spots     int              `json:",omitempty"` // how many more shares max_shares allows
	Shareable bool             `json:",omitempty"` // it could hold shares if it were free
	Reported  *Figures         `json:"-"`          // for a card that is known only from a host's report, in place of its Spec
	Warnings  []string         `json:",omitempty"`
	LastXid   *Xid             `json:",omitempty"` // the latest that is a warning
	FatalXid  int              `json:",omitempty"` // the one that is latched
	Xids      map[int]XidCount `json:",omitempty"` // by code
	Drain     *Drain           `json:",omitempty"` // also while the card is failed
	Latch     *Latch           `json:"-"`          // what the caller must now store for this card
}

// Snapshot is a host's GPUs at one time. It is not changed once made.
type Snapshot struct {
	Time     time.Time
	Status   Status
	Reason   string `json:",omitempty"`
	Warning  string `json:",omitempty"` // about the host rather than a card
	Driver   Driver
	Cards    []Card   `json:",omitempty"`
	Excluded []string `json:",omitempty"` // bus ids, remembered for when the driver cannot name them
	Profiles []string `json:",omitempty"` // of all MIG instances seen, as in their complexes' names
	Offer    Offer
	Capacity *Offer `json:",omitempty"` // what the cards would offer if all were well and free
}

// Decide applies the rules. The previous snapshot, which may be nil, tells which cards there
// were and which had a stranger on them.
func Decide(r Reading, claims Claims, p Policy, previous *Snapshot) *Snapshot {
	if previous == nil {
		previous = &Snapshot{}
	}
	s := &Snapshot{Time: r.Time, Warning: cmp.Or(r.Warning, r.switchWarning(p)), Driver: r.Driver}
	s.Cards, s.Excluded = roster(r, p, previous)
	s.Profiles = profiles(s.Cards, previous.Profiles)

	before := make(map[string]*Card, len(previous.Cards))
	for i := range previous.Cards {
		before[previous.Cards[i].Key()] = &previous.Cards[i]
	}
	users := newOccupancy(s.Cards, claims.Jobs, p, previous)
	for i := range s.Cards {
		c := &s.Cards[i]
		c.ScoreBy, c.Drain = p.ScoreBy, c.drain(claims)
		c.Score = p.score(c)
		users.judgeCard(c)
		if r.Driver.Status != OK {
			c.keepTenants(before[c.Key()], claims.Jobs)
		}
		c.noteXids(r, p, before[c.Key()])
		c.recall(before[c.Key()])
		stored := latchOf(c.Identity, claims.Latches)
		latch := stored.after(r, c, p)
		if latch != stored {
			c.Latch = &latch
		}
		c.FatalXid = latch.xid()
		c.obey(c.healthRules(r, latch.Reason, claims, p))
		c.Shareable = c.shareable(p)
		c.Room, c.Spots = c.room(p)
	}

	s.Status, s.Reason = s.status(r, p)
	s.Offer = s.NewOffer()
	if r.Driver.Status == OK && !p.Untrusted {
		s.Capacity = s.capacity()
	}
	return s
}

// Recollection returns s with only what is still true at a later time: which cards there
// are, and who used them.
func (s *Snapshot) Recollection() *Snapshot {
	if s == nil {
		return nil
	}
	kept := &Snapshot{Excluded: s.Excluded, Profiles: s.Profiles}
	for _, c := range s.Cards {
		kept.Cards = append(kept.Cards, Card{Device: Device{Index: c.Index, Identity: c.Identity}, Standing: Standing{InUse: c.InUse}, LastXid: c.LastXid, Tenants: c.Tenants})
	}
	return kept
}

// Count returns the number of cards in a state.
func (s *Snapshot) Count(state State) int {
	n := 0
	for i := range s.Cards {
		if s.Cards[i].State == state {
			n++
		}
	}
	return n
}

// Mean averages a figure over the cards that have it.
func (s *Snapshot) Mean(read func(*Card) *float64) *float64 {
	var sum, n float64
	for i := range s.Cards {
		if x := read(&s.Cards[i]); x != nil {
			sum, n = sum+*x, n+1
		}
	}
	if n == 0 {
		return nil
	}
	return new(sum / n)
}

func (s *Snapshot) status(r Reading, p Policy) (Status, string) {
	switch d := s.Driver; {
	case p.Problem != "":
		return BadConfig, p.Problem
	case len(s.Cards) == 0 && slices.Contains([]Status{OK, NoDriver, DriverMismatch}, d.Status):
		if len(r.Bus) > 0 {
			return NoGPU, "every NVIDIA card is excluded, virtual, or bound to another driver such as nouveau"
		}
		return NoGPU, ""
	case d.Status != OK:
		return d.Status, d.Reason
	case s.Count(Failed) > 0:
		return Degraded, fmt.Sprintf("%d of %d cards failed", s.Count(Failed), len(s.Cards))
	}
	return OK, ""
}

// Is reports whether text is the card's UUID or bus id, in any of the forms that tools print.
func (id Identity) Is(text string) bool {
	return text != "" && (strings.EqualFold(text, id.UUID) || CanonicalBusID(text) == id.BusID)
}

// CanonicalBusID returns a bus id as sysfs writes it, given lspci's form or NVML's. Other text
// only loses its capitals.
func CanonicalBusID(text string) string {
	text = strings.ToLower(text)
	switch parts := strings.Split(text, ":"); len(parts) {
	case 2:
		return "0000:" + text
	case 3:
		return fmt.Sprintf("%04s:%s:%s", strings.TrimLeft(parts[0], "0"), parts[1], parts[2])
	}
	return text
}
