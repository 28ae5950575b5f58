package records

import (
	"time"
)

// Change is what has befallen a card.
type Change string

// The changes. A card is Back once it is neither failed nor drained.
const (
	Failed  Change = "failed"
	Drained Change = "drained"
	Back    Change = "back"
)

// Event is a line of a host's history.
type Event struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Host    string    `json:"host"`
	Index   int       `json:"index"`
	UUID    string    `json:"uuid,omitempty"`
	BusID   string    `json:"bus_id,omitempty"`
	Model   string    `json:"model,omitempty"`
	Change  Change    `json:"event"`
	Reason  string    `json:"reason,omitempty"`
	By      string    `json:"by,omitempty"` // who drained it
	Xid     int       `json:"xid,omitempty"`
	Jobs    []string  `json:"jobs,omitempty"`
	// DriverDown marks a failure that all of the host's cards had together.
	DriverDown bool `json:"driver_down,omitempty"`
	// Again marks one that only names the Xid of the failure before it.
	Again bool `json:"again,omitempty"`
}

func (e *Event) valid() bool { return e.Version == Version && !e.Time.IsZero() && e.Change != "" }
