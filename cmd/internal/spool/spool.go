// Package spool reads jobs and their grants from execd's directory for one host.
//
// A grant lies in its job's own directory, which execd removes however the job ends, so
// nothing has to be released and nothing goes stale.
package spool

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/safefile"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

const (
	jobsDir     = "active_jobs"
	grantFile   = "gpusensor.grant"
	refusalFile = "gpusensor.refused"
	// settleTime is how long a directory must be unchanged before its time stamp can be relied on.
	settleTime = 2 * time.Second
)

// Is reports whether dir is execd's directory for a host.
func Is(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, jobsDir))
	return err == nil && info.IsDir()
}

// shepherd names the process that runs a job.
type shepherd struct {
	PID     int    `json:"pid"`
	Started uint64 `json:"started,omitempty"` // zero if unknown
}

// alive errs towards yes: taking a live job for dead would grant its card twice.
func (s shepherd) alive() bool {
	if s.PID == 0 {
		return true
	}
	if s.Started != 0 {
		if stat, ok := proc.ReadStat(s.PID); ok {
			return stat.Started == s.Started && !stat.Zombie
		}
	}
	return proc.Exists(s.PID)
}

type grantRecord struct {
	sensor.Grant
	Shepherd shepherd `json:"shepherd"`
}

type job struct {
	sensor.Job
	shepherd shepherd
	changed  time.Time // of its directory, if that is all that has to be watched
}

// Reader lists jobs, and reads again only the directories that have changed. The zero value is ready.
type Reader struct {
	known map[string]job
}

// Jobs returns the live jobs. With an error, it lacks the grants that could not be read.
func (r *Reader) Jobs(spool string) (jobs []sensor.Job, err error) {
	entries, err := os.ReadDir(filepath.Join(spool, jobsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	known := make(map[string]job, len(entries))
	for _, entry := range entries {
		info, statErr := entry.Info()
		if statErr != nil || !info.IsDir() {
			continue
		}
		j, seen := r.known[entry.Name()]
		var readErr error
		if !seen || !j.changed.Equal(info.ModTime()) {
			j, readErr = readJob(filepath.Join(spool, jobsDir, entry.Name()), info.ModTime())
		}
		known[entry.Name()] = j
		if j.shepherd.alive() {
			jobs, err = append(jobs, j.Job), cmp.Or(err, readErr)
		}
	}
	r.known = known
	return jobs, err
}

func readJob(dir string, changed time.Time) (job, error) {
	j := job{Job: sensor.Job{ID: filepath.Base(dir)}, shepherd: shepherd{PID: readNumber(dir, "pid")}}
	record, err := state.Load[grantRecord](filepath.Join(dir, grantFile))
	if record != nil {
		j.Grant = &record.Grant
		if len(record.Devices) > 0 { // only then is the process worth telling from a namesake
			j.shepherd = record.Shepherd
		}
	}
	addGroup := func(dir string) {
		if gid := readNumber(dir, "addgrpid"); gid > 0 {
			j.Groups = append(j.Groups, uint32(gid))
		}
	}
	addGroup(dir)
	settled := err == nil && len(j.Groups) > 0 && time.Since(changed) > settleTime

	// Each task of a parallel job has a directory and a group of its own.
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if task := filepath.Join(dir, entry.Name()); entry.IsDir() {
			settled = false
			if (shepherd{PID: readNumber(task, "pid")}).alive() {
				addGroup(task)
			}
		}
	}
	if settled {
		j.changed = changed
	}
	return j, err
}

// readNumber returns 0 for a file that is not there yet.
func readNumber(dir, name string) int {
	data, _ := safefile.Read(filepath.Join(dir, name), 1<<10)
	return parseNumber(string(data))
}

func parseNumber(text string) int {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}

// LastRefusal returns the prolog's last refusal on this host, or the zero one.
func LastRefusal(spool string) sensor.Refusal {
	refusal, _ := state.Load[sensor.Refusal](filepath.Join(spool, refusalFile))
	return *cmp.Or(refusal, &sensor.Refusal{})
}

// MarkRefusal tells the sensor that the scheduler's picture of this host was wrong.
func MarkRefusal(spool, trouble string) error {
	return state.SaveUntilReboot(filepath.Join(spool, refusalFile), sensor.Refusal{Time: time.Now(), Trouble: trouble})
}
