package spool

import (
	"os"
	"time"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

const (
	// GrantFile lies in the job's directory.
	GrantFile = "gpusensor.grant"
	// NoGrantFile marks a job that was started with no card. It is empty, so that a shell can make it in one step.
	NoGrantFile = "gpusensor.none"
)

// Grant is a job's devices on this host, with all that its tasks need to name and open them.
type Grant struct {
	sensor.Grant
	Places  []Place        `json:"places,omitempty"` // for each device; version 0.1 stored none
	ByIndex bool           `json:"by_index,omitempty"`
	Fenced  bool           `json:"fenced,omitempty"`
	Info    sensor.JobInfo `json:"info,omitzero"` // as qmaster has it; version 0.1 stored none
	// Consumable is the name for SGE_HGR_, unless the scheduler sets that itself.
	Consumable string `json:"consumable,omitempty"`
	// IDs are the cards' names in the site's RSMAP, if the consumable is one.
	IDs []string `json:"ids,omitempty"`
}

// Place has a device's numbers, as far as they are known.
type Place struct {
	Index    *int `json:"index,omitempty"` // in the order of the bus
	Minor    *int `json:"minor,omitempty"`
	Instance *int `json:"instance,omitempty"` // of a MIG instance on that card
}

// Places returns that of each of a grant's devices.
func Places(g sensor.Grant, s *sensor.Snapshot) (all []Place) {
	for _, uuid := range g.Devices {
		for _, c := range s.Cards {
			if c.UUID == uuid {
				all = append(all, Place{Index: c.Ordinal, Minor: c.Minor})
			}
			for _, in := range c.Instances {
				if in.UUID == uuid {
					all = append(all, Place{Minor: c.Minor, Instance: &in.ID})
				}
			}
		}
	}
	return all
}

type grantRecord struct {
	Grant
	Shepherd shepherd `json:"shepherd"` // none on a host where the job has only tasks
	// Group and Since tell the job's first processes, which may come and be orphaned between two readings.
	Group uint32 `json:"group,omitempty"`
	Since uint64 `json:"since,omitempty"`
	// Mark lies before all processes of the run, unless it is zero.
	Mark   proc.Mark `json:"mark,omitzero"`
	Serial int64     `json:"serial,omitempty"` // when it was granted, in nanoseconds
}

// Grant records a grant for the task's job.
func (t Task) Grant(g Grant) error {
	record := grantRecord{Grant: g, Serial: time.Now().UnixNano()}
	if own := t.shepherd(); own.runs() {
		record.Shepherd, record.Since, record.Group = own, own.Started, uint32(parseNumber(t.Config("add_grp_id")))
	}
	if !t.Started() {
		record.Mark = proc.NewMark(record.Shepherd.PID)
	}
	if t.Remote() {
		record.Shepherd = shepherd{}
	}
	return t.Spool.AsOwner(func() error {
		if _, err := os.Stat(t.Path()); err != nil {
			return err // or saving would bring back the directory of a job that has gone
		}
		return state.SaveUntilReboot(t.Spool, t.Job().file(GrantFile), record)
	})
}

// record returns nil for the grant of an earlier run, which is in a directory that execd has kept.
func (t Task) record() (*grantRecord, error) {
	record, err := state.Load[grantRecord](t.Spool, t.Job().file(GrantFile))
	if record != nil && (!record.Shepherd.alive() || record.Shepherd.PID == 0 && t.Job().shepherd().runs()) {
		return nil, nil
	}
	return record, err
}

// revoke removes a grant that no shepherd's end would make void.
func (t Task) revoke() error {
	if !t.has(GrantFile) {
		return nil
	}
	return t.Spool.AsOwner(func() error { return t.Spool.Remove(t.file(GrantFile)) })
}

// Granted returns the grant that the present run of the task's job has on this host, or nil.
func (t Task) Granted() (*Grant, error) {
	record, err := t.record()
	if record == nil {
		return nil, err
	}
	return &record.Grant, nil
}

// StartedWithout reports whether the launcher has marked the job as one with no card.
func (t Task) StartedWithout() bool { return t.Job().has(NoGrantFile) }
