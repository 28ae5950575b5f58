// Package local gives commands this host's snapshot: the running sensor's, or one of their own.
package local

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/worker"
	"gpusensor/nvmlx"
	"gpusensor/sensor"
)

// lookTime is ample for a sensor that answers from memory.
const lookTime = 2 * time.Second

// Host is this host's settings, and what its sensor last said.
type Host struct {
	config.Settings
	state.Origin
	Latest *state.Published // nil if no scheduler has started a sensor since boot
	// Running says that Latest is what the scheduler is being told now.
	Running bool
}

// Open loads the settings. Unless src names a file, those of the host's sensor win, since cron
// and login shells lack the environment in which execd found them. With an error, the host has
// those that could be understood.
func Open(src config.Source) (*Host, error) {
	settings, err := src.Load()
	h := &Host{Settings: settings}
	h.findSensor()
	if h.Latest == nil {
		return h, err
	}
	if h.Origin = h.Latest.Origin; h.Condor {
		h.Origin = state.Origin{Condor: true} // or the account that wrote this could name a cell, and so whom root trusts
	}
	// The file may have been refused only because the cell, and so its admin user, was not known.
	if err != nil && !safefs.Untrusted(err) {
		return h, err
	}
	theirs := config.Source{
		Path: cmp.Or(src.Path, h.Latest.Settings), Host: cmp.Or(src.Host, h.Latest.Host), Common: cmp.Or(h.Common, settings.Trust.Common),
		Condor: src.Condor || h.Condor && settings.Run().Trust.Condor,
	}
	if theirs.Host == settings.Report.Host && theirs.Common == settings.Trust.Common && theirs.Condor == src.Condor && (src.Path != "" || theirs.Path == settings.Path) {
		return h, err
	}
	if _, err := os.Stat(theirs.Path); err != nil && !h.Running {
		theirs.Path = src.Path // a stopped sensor's file may have been removed since
	}
	if h.Settings, err = theirs.Load(); err == nil && h.RunDir != settings.RunDir {
		h.findSensor()
	}
	return h, err
}

// findSensor falls back on the stored snapshot, for a sensor that has ended or has no connection to spare.
func (h *Host) findSensor() {
	if reply, err := control.Ask(h.Run(), control.Request{Kind: control.Look}, lookTime); err == nil && reply.Published != nil {
		h.Latest, h.Running = reply.Published, true
		return
	}
	h.Latest = state.Latest(h.Run())
	h.Running = h.Latest.Live()
}

// Call gives the sensor a request that it answers after a reading. With none running, the error is control.ErrNoSensor.
func (h *Host) Call(req control.Request) (control.Reply, error) {
	return control.Ask(h.Run(), req, 2*h.Timeout+lookTime) // another reading may be under way
}

// Tell is Call for a request whose reply does not matter, and waits only briefly for it.
func (h *Host) Tell(req control.Request) error {
	if _, err := control.Ask(h.Run(), req, lookTime); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return nil
}

// Snapshot returns the running sensor's snapshot if there is one and probe is false, and else
// one from a reading of its own.
func (h *Host) Snapshot(probe bool) (s *sensor.Snapshot, fromSensor bool) {
	if h.Running && !probe {
		return &h.Latest.Snapshot, true
	}
	return h.Decide(h.Probe()), false
}

// Probe takes a reading. However often that is tried on a hung driver, one process per user gets stuck.
func (h *Host) Probe() sensor.Reading {
	name := fmt.Sprintf("gpusensor-probe-%d.lock", os.Geteuid())
	_ = h.Run().Make() // so that a pause can wait for this reading; an ordinary user does without
	req := worker.NewRequest(h.Settings)
	req.ProbeLocks, req.Condor = [2]string{h.Run().Join(name), filepath.Join("/tmp", name)}, h.Condor
	r := worker.Probe(req)
	var log nvmlx.KernelLog
	defer log.Close()
	r.Logged, _ = log.Xids(h.Trust.Check, h.SysfsRoot) // which most users may not read
	r.Warning = cmp.Or(r.Warning, Distrust("run_dir is not used", h.Run().Trust.Check(h.RunDir)))
	return r
}

// Distrust returns a warning if err is a refusal to trust a path.
func Distrust(consequence string, err error) string {
	if !safefs.Untrusted(err) {
		return ""
	}
	return consequence + ": " + err.Error()
}

// Decide judges a reading by the claims as they stand now.
func (h *Host) Decide(r sensor.Reading) *sensor.Snapshot {
	var earlier *sensor.Snapshot
	var jobs spool.Reader
	if h.Latest != nil {
		earlier = h.Latest.Snapshot.Recollection()
		jobs.Recall(h.Latest.Holdings)
	}
	claims := Claims(h.Settings, h.Spool, new(state.Latches), &jobs)
	if h.Spool != "" {
		claims.Orders, _ = state.LoadOrders(h.State())
	}
	// The sensor may hold latches that it could not store.
	if h.Running {
		maps.Copy(claims.Latches, h.Latest.Latches)
	}
	return sensor.Decide(r, claims, h.Policy, earlier)
}

// Claims gathers the drains, the latched faults and, given a spool directory, the jobs.
func Claims(s config.Settings, spoolDir string, latches *state.Latches, jobs *spool.Reader) (claims sensor.Claims) {
	var err error
	if claims.Latches, err = latches.Load(s.Run()); err != nil {
		claims.Unreadable = "cannot read the latched faults: " + err.Error()
	}
	if claims.Drains, err = state.Drains(s.State()); err != nil {
		claims.Unreadable = "cannot read the drains: " + err.Error()
	}
	if spoolDir != "" {
		if claims.Jobs, err = jobs.Jobs(safefs.Dir{Path: spoolDir, Trust: s.Trust}); err != nil {
			claims.Unreadable = "cannot read the grants: " + err.Error()
		}
	}
	return claims
}
