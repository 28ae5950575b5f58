package sensor

import (
	"cmp"
	"slices"
	"time"
)

// Claims is what jobs and administrators have said about the cards.
type Claims struct {
	Jobs []Job
	// Drains and Latches are keyed by UUID or bus id.
	Drains  map[string]Drain
	Latches map[string]Latch
	Orders  []Order // the oldest first
	// Unreadable says why some claims could not be read. Any card may be claimed then, so none is offered.
	Unreadable string
}

// Job is a job, or one task of an array, that is live or still holds a grant.
type Job struct {
	ID     string
	Groups []uint32 // the extra group ids that its processes carry
	// Serial tells one grant from the next of the same job. It is 0 for a job with none.
	Serial int64
	// These tell the processes that have no group, as under systemd or sshd.
	Fences    []string
	Scopes    []string
	Shepherds []int
	Grant     *Grant // nil if it has none
	// Unplaced marks one that has started with no grant on a host that assigns, and has not yet shown which cards it has.
	Unplaced bool
	// Survivor is a process that has outlived the job, or 0 while the job is live.
	Survivor int
	// Suspended is filled in only for the meter.
	Suspended bool
	Info      JobInfo
	Queue     string // the cluster queue that it runs in here, if that is known
}

// Grant is what a job was given on this host.
type Grant struct {
	// Devices holds the UUIDs of whole cards, of MIG instances, or of the card that holds a share.
	Devices    []string `json:"devices,omitempty"`
	ShareBytes uint64   `json:"share_bytes,omitempty"`
	// Part is set if the share was asked for, and booked, as a part of a card.
	Part float64 `json:"part,omitempty"`
	// Booked counts the devices that the job booked as gpu.<model> or gpu_mig.<profile>.
	Booked map[string]int `json:"booked,omitempty"`
	// BookedCards is what the job booked in all counts of cards together, and BookedBytes what as gpu_share.
	BookedCards float64 `json:"booked_cards,omitempty"`
	BookedBytes uint64  `json:"booked_bytes,omitempty"`
	// Reservation is the advance reservation that the job runs in.
	Reservation string `json:"reservation,omitempty"`
}

// bookedForEach divides BookedCards among the devices. A grant of an earlier sensor lacks it.
func (g *Grant) bookedForEach() float64 {
	if g.BookedCards == 0 && g.ShareBytes == 0 {
		return 1
	}
	return cmp.Or(g.BookedCards/float64(len(g.Devices)), g.Part)
}

func (g *Grant) holds(uuid string) bool {
	return g != nil && slices.Contains(g.Devices, uuid)
}

// Drain records that an administrator took a card out of scheduling.
type Drain struct {
	By     string    `json:"by"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason,omitempty"`
	// Ordered says that it comes from an Order, and cannot be ended on the host.
	Ordered bool `json:"ordered,omitempty"`
}

// Policy is the part of the settings that the rules depend on.
type Policy struct {
	Expected        int
	Exclude         []string // UUIDs, bus ids and models, in lower case
	IgnoreProcesses []string
	IdleMemory      uint64
	DesktopMemory   uint64
	FatalXids       []int
	Share           bool
	MaxShares       int
	Rename          map[string]string  // by model or device name, in lower case
	Score           map[string]float64 // by model
	ScoreBy         Rate
	// Problem says what is wrong with the settings file, and Untrusted that no good one was ever read.
	Problem   string
	Untrusted bool
}
