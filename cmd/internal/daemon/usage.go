package daemon

import (
	"errors"

	"gpusensor/cmd/internal/assign"
	"gpusensor/cmd/internal/usage"
	"gpusensor/sensor"
)

// metering is the judge's part in the records.
type metering struct {
	recorder usage.Recorder
	// claims are those behind the snapshot, or nil if they are not all known: a job that is missing would pass for ended.
	claims *sensor.Claims
}

// meter must come once for each new snapshot, before that is published.
func (j *judge) meter() {
	// A sensor's first snapshot has no figures, and would end each job's idle stretch.
	if !j.scheduled() || j.claims == nil || j.settings.Policy.Untrusted || j.snapshot.Driver.Status == sensor.Starting {
		return
	}
	for _, summary := range j.recorder.Observe(j.snapshot, j.claims.Jobs, j.settings) {
		go func() {
			if err := assign.AddTo(summary.File, summary.Text); err != nil {
				j.log.Info("a job's error file gets no summary", "owner", summary.File.Owner, "path", summary.File.Path, "reason", err)
			}
		}()
	}
	var trouble error
	if status := j.recorder.Status(); status != "" && status != usage.Arriving && status != usage.Off {
		trouble = errors.New(status)
	}
	j.log.trouble("records wait on this host", trouble)
}
