package spool

import (
	"maps"
	"slices"

	"gpusensor/cmd/internal/safefs"
)

// Arrivals notices the jobs that come and go. The zero value is ready.
type Arrivals struct{ seen map[string]bool }

// Look returns the new parallel jobs that have slots here but run their script elsewhere, and the jobs of any kind that have left.
// execd makes such a job's directory, empty, before any of its tasks comes. A job of this host passes for one until execd has written its files.
func (a *Arrivals) Look(spool safefs.Dir) (remote []Task, left []string) {
	entries, err := spool.List(jobsDir)
	if err != nil {
		return nil, nil
	}
	before := a.seen
	a.seen = make(map[string]bool, len(entries))
	for _, entry := range entries {
		job := Task{spool, entry.Name()}
		if !before[job.Name] && jobDirName.MatchString(job.Name) && job.Remote() {
			remote = append(remote, job)
		}
		a.seen[job.Name] = true
		delete(before, job.Name)
	}
	return remote, slices.Collect(maps.Keys(before))
}
