// Package survey gives commands this host's snapshot: the running sensor's, or one of their own.
package survey

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/spool"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/worker"
	"gpusensor/sensor"
)

// Host is this host's settings, and what its sensor last published.
type Host struct {
	config.Settings
	state.Origin
	Latest *state.Published // nil if no scheduler has started a sensor since boot
}

// Open loads the settings. Unless src names a file, those of the host's sensor win, since cron
// and login shells lack the environment in which execd found them. With an error, the host has
// those that could be understood.
func Open(src config.Source) (*Host, error) {
	settings, err := src.Load()
	h := &Host{Settings: settings, Latest: state.Latest(settings.RunDir)}
	if err != nil || h.Latest == nil {
		return h, err
	}
	h.Origin = h.Latest.Origin
	theirs := config.Source{Path: cmp.Or(src.Path, h.Latest.Settings), Host: cmp.Or(src.Host, h.Latest.Host)}
	if theirs.Host == settings.Report.Host && (src.Path != "" || theirs.Path == settings.Path) {
		return h, nil
	}
	if _, err := os.Stat(theirs.Path); err != nil && !h.Latest.Live() {
		theirs.Path = src.Path // a stopped sensor's file may have been removed since
	}
	h.Settings, err = theirs.Load()
	return h, err
}

// Snapshot returns the running sensor's snapshot if there is one and probe is false, and else
// one from a reading of its own.
func (h *Host) Snapshot(probe bool) (s *sensor.Snapshot, fromSensor bool) {
	if h.Latest.Live() && !probe {
		return &h.Latest.Snapshot, true
	}
	return h.Decide(h.Probe()), false
}

// Probe takes a reading. However often that is tried on a hung driver, one process per user gets stuck.
func (h *Host) Probe() sensor.Reading {
	name := fmt.Sprintf("gpusensor-probe-%d.lock", os.Geteuid())
	_ = os.MkdirAll(h.RunDir, 0o755) // so that a pause can wait for this reading; an ordinary user does without
	return h.ProbeBehind([2]string{filepath.Join(h.RunDir, name), filepath.Join("/tmp", name)})
}

// ProbeBehind is Probe with lock files of the caller's choice.
func (h *Host) ProbeBehind(turnstile [2]string) sensor.Reading {
	req := worker.NewRequest(h.Settings)
	req.Turnstile, req.Condor = turnstile, h.Condor
	return worker.Probe(req)
}

// Decide judges a reading by the claims as they stand now.
func (h *Host) Decide(r sensor.Reading) *sensor.Snapshot {
	var earlier *sensor.Snapshot
	if h.Latest != nil {
		earlier = h.Latest.Snapshot.Recollection()
	}
	return sensor.Decide(r, Claims(h.Settings, h.Spool, new(spool.Reader)), h.Policy, earlier)
}

// Claims gathers the drains, the latched faults and, given a spool directory, the jobs.
func Claims(s config.Settings, spoolDir string, jobs *spool.Reader) sensor.Claims {
	claims := sensor.Claims{Latches: state.Latches(s.RunDir)}
	var err error
	if claims.Drains, err = state.Drains(s.StateDir); err != nil {
		claims.Unreadable = "cannot read the drains: " + err.Error()
	}
	if spoolDir != "" {
		if claims.Jobs, err = jobs.Jobs(spoolDir); err != nil {
			claims.Unreadable = "cannot read the grants: " + err.Error()
		}
		claims.Refusal = spool.LastRefusal(spoolDir)
	}
	return claims
}
