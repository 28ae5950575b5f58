package spool

import (
	"os"

	"gpusensor/cmd/internal/store"
	"gpusensor/sensor"
)

const (
	grantFile = "gpusensor.grant"
	// NoGrantFile marks a job that was started with no card. It is empty, so that a shell can make it in one step.
	NoGrantFile = "gpusensor.none"
)

type grantRecord struct {
	sensor.Grant
	Shepherd  shepherd `json:"shepherd"` // none on a host where the job has only tasks
	Variables []string `json:"variables,omitempty"`
	// Group and Since tell the job's first processes, which may come and be orphaned between two readings.
	Group uint32 `json:"group,omitempty"`
	Since uint64 `json:"since,omitempty"`
}

// Grant records a grant for the task's job, with the variables that each of its tasks here gets.
func (t Task) Grant(g sensor.Grant, variables []string) error {
	record := grantRecord{g, t.shepherd(), variables, uint32(parseNumber(t.Config("add_grp_id"))), 0}
	if record.Since = record.Shepherd.Started; t != t.Job() {
		record.Shepherd = shepherd{}
	}
	return t.Spool.AsOwner(func() error {
		if _, err := os.Stat(t.Path()); err != nil {
			return err // or saving would bring back the directory of a job that has gone
		}
		return store.SaveUntilReboot(t.Spool, t.Job().file(grantFile), record)
	})
}

// Granted returns the grant that the task's job has on this host, or nil. Version 0.1 stored no variables.
func (t Task) Granted() (*sensor.Grant, []string, error) {
	record, err := store.Load[grantRecord](t.Spool, t.Job().file(grantFile))
	if record == nil {
		return nil, nil, err
	}
	return &record.Grant, record.Variables, nil
}
