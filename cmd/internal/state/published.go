package state

import (
	"time"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/sensor"
)

const snapshotFile = "snapshot.json"

// Origin tells other commands about a sensor that a scheduler started.
type Origin struct {
	Spool  string `json:"spool,omitempty"`  // execd's directory for this host
	Common string `json:"common,omitempty"` // $SGE_ROOT/$SGE_CELL/common
	Condor bool   `json:"condor,omitempty"`
}

// Holding is a grant with what tells its job's processes, which may outlast the job's directory.
type Holding struct {
	Job      string         `json:"job"`
	Serial   int64          `json:"serial,omitempty"` // as in sensor.Job
	Grant    sensor.Grant   `json:"grant"`
	Info     sensor.JobInfo `json:"info,omitzero"`
	Shepherd int            `json:"shepherd,omitempty"`
	Groups   []uint32       `json:"groups,omitempty"`
	Scopes   []string       `json:"scopes,omitempty"`
	Fences   []string       `json:"fences,omitempty"`
	Mark     proc.Mark      `json:"mark,omitzero"`
	Since    uint64         `json:"since,omitempty"` // when the first could have started, in clock ticks since boot
}

// Published is the latest snapshot of such a sensor.
type Published struct {
	Origin
	PID      int                     `json:"pid"`
	Host     string                  `json:"host"`
	Settings string                  `json:"settings,omitempty"`
	Latches  map[string]sensor.Latch `json:"latches,omitempty"`
	Holdings []Holding               `json:"holdings,omitempty"`
	Refusals int                     `json:"refusals,omitempty"` // since it began
	Expires  time.Time               `json:"expires"`
	Snapshot sensor.Snapshot         `json:"snapshot"`
}

// Publish replaces the host's snapshot.
func Publish(run safefs.Dir, p Published) error { return SaveUntilReboot(run, snapshotFile, p) }

// Latest returns the host's snapshot, however old, or nil if there is no usable one.
func Latest(run safefs.Dir) *Published {
	p, _ := Load[Published](run, snapshotFile)
	return p
}

// Live reports whether p, which may be nil, is what the scheduler is being told now.
func (p *Published) Live() bool {
	return p != nil && time.Now().Before(p.Expires) && proc.Exists(p.PID)
}
