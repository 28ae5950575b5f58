package state

import (
	"os"
	"path/filepath"
	"time"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/safefile"
	"gpusensor/sensor"
)

// Origin tells other commands about a sensor that a scheduler started.
type Origin struct {
	Spool  string `json:"spool,omitempty"`  // execd's directory for this host
	Common string `json:"common,omitempty"` // $SGE_ROOT/$SGE_CELL/common
	Condor bool   `json:"condor,omitempty"`
}

// Published is the latest snapshot of such a sensor.
type Published struct {
	Origin
	PID      int             `json:"pid"`
	Host     string          `json:"host"`
	Settings string          `json:"settings,omitempty"`
	Expires  time.Time       `json:"expires"`
	Snapshot sensor.Snapshot `json:"snapshot"`
}

func snapshotFile(runDir string) string { return filepath.Join(runDir, "snapshot.json") }

// Publish replaces the host's snapshot.
func Publish(runDir string, p Published) error { return SaveUntilReboot(snapshotFile(runDir), p) }

// Latest returns the host's snapshot, however old, or nil if there is no usable one.
func Latest(runDir string) *Published {
	p, _ := Load[Published](snapshotFile(runDir))
	if p == nil {
		return nil
	}
	// Settings name a library to load, so a sensor of another account may not choose them for this one.
	if info, err := os.Stat(snapshotFile(runDir)); err != nil || !safefile.Ours(info) {
		p.Settings = ""
	}
	return p
}

// Live reports whether p, which may be nil, is what the scheduler is being told now.
func (p *Published) Live() bool {
	return p != nil && time.Now().Before(p.Expires) && proc.Exists(p.PID)
}
