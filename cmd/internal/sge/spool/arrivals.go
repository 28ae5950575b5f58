package spool

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/safefs"
)

// filesDir has execd's copy of each job that it has. Unlike a job's directory, that goes also under KEEP_ACTIVE.
const filesDir = "jobs"

// jobFiles returns the jobs that execd has, or nil if the spool does not say.
func jobFiles(spool safefs.Dir) map[string]bool {
	if _, err := os.Stat(spool.Join(filesDir)); err != nil {
		return nil
	}
	jobs := map[string]bool{}
	var walk func(dir, digits string, depth int) bool
	walk = func(dir, digits string, depth int) bool {
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			if depth < 2 && entry.IsDir() && !walk(filepath.Join(dir, entry.Name()), digits+entry.Name(), depth+1) {
				return false
			}
			last, task, _ := strings.Cut(entry.Name(), ".")
			if number, err := strconv.ParseUint(digits+last, 10, 64); err == nil && depth == 2 {
				jobs[strconv.FormatUint(number, 10)+"."+task] = true
			}
		}
		return unlessGone(err) == nil
	}
	if !walk(spool.Join(filesDir), "", 0) {
		return nil
	}
	return jobs
}

// present returns the directories of the jobs that execd has, and apart from them those that it has only kept.
func present(spool safefs.Dir) (current, kept []string, err error) {
	entries, err := spool.List(jobsDir)
	files := jobFiles(spool)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case files != nil && !files[name]:
			kept = append(kept, name)
		case jobDirName.MatchString(name):
			current = append(current, name)
		}
	}
	return current, kept, err
}

// Arrivals notices the jobs that come and go. The zero value is ready.
type Arrivals struct{ seen map[string]bool }

// Look returns the new parallel jobs that have slots here but run their script elsewhere, and the jobs of any kind that have left.
// execd makes such a job's directory, empty, before any of its tasks comes. A job of this host passes for one until execd has written its files.
func (a *Arrivals) Look(spool safefs.Dir) (remote []Task, left []string) {
	current, _, err := present(spool)
	if err != nil {
		return nil, nil
	}
	before := a.seen
	a.seen = make(map[string]bool, len(current))
	for _, name := range current {
		if job := (Task{spool, name}); !before[name] && job.Remote() {
			remote = append(remote, job)
		}
		a.seen[name] = true
		delete(before, name)
	}
	return remote, slices.Collect(maps.Keys(before))
}
