package spool

import (
	"os"
	"time"

	"gpusensor/cmd/internal/store"
)

// Guests notices the parallel jobs that have slots here but run their script elsewhere. execd makes
// such a job's directory, empty, before any of its tasks comes. The zero value is ready.
type Guests struct {
	settled time.Time       // the time stamp of active_jobs, once it can be relied on
	isGuest map[string]bool // by name, for each job seen
}

// Look returns the guests that are new since the last call, and whether one has left.
// A job of this host passes for one in the moment before execd has written its files.
func (g *Guests) Look(spool store.Dir) (arrived []Task, left bool) {
	info, err := os.Stat(spool.Join(jobsDir))
	if err != nil || info.ModTime().Equal(g.settled) {
		return nil, false
	}
	entries, err := spool.List(jobsDir)
	if err != nil {
		return nil, false
	}
	if time.Since(info.ModTime()) > settleTime {
		g.settled = info.ModTime()
	}
	before := g.isGuest
	g.isGuest = make(map[string]bool, len(entries))
	for _, entry := range entries {
		job := Task{spool, entry.Name()}
		guest, seen := before[job.Name]
		if !seen && jobDirName.MatchString(job.Name) && job.Remote() {
			guest, arrived = true, append(arrived, job)
		}
		g.isGuest[job.Name] = guest
		delete(before, job.Name)
	}
	for _, guest := range before {
		left = left || guest
	}
	return arrived, left
}
