// Package spool reads jobs and their grants from execd's directory for one host.
//
// A grant lies in its job's own directory, which execd removes however the job ends, so nothing
// has to be released. A Reader keeps it in memory for as long as a process of the job lives on.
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
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

const (
	jobsDir = "active_jobs"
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

type job struct {
	sensor.Job
	shepherd   shepherd
	tasks      []int // the shepherds of its script and its tasks on this host
	firstGroup uint32
	since      uint64
	changed    time.Time // of its directory, if that is all that has to be watched
}

// Reader lists jobs, and reads again only the directories that have changed. The zero value is ready.
type Reader struct {
	known    map[string]job
	holdings []holding
}

// Jobs returns the live jobs, and those that a process has outlived. With an error, it may lack jobs or their grants.
func (r *Reader) Jobs(spool safefs.Dir) (jobs []sensor.Job, err error) {
	entries, err := spool.List(jobsDir)
	listed := err == nil
	var live []job
	known := make(map[string]job, len(entries))
	for _, entry := range entries {
		info, readErr := entry.Info()
		if readErr != nil {
			err = cmp.Or(err, unlessGone(readErr))
			continue
		}
		if !jobDirName.MatchString(entry.Name()) {
			continue
		}
		j, seen := r.known[entry.Name()]
		if !seen || !j.changed.Equal(info.ModTime()) {
			j, readErr = readJob(spool, entry.Name(), info.ModTime())
		}
		known[entry.Name()] = j
		if j.shepherd.alive() {
			r.hold(&j)
			live, jobs, err = append(live, j), append(jobs, j.Job), cmp.Or(err, readErr)
		}
	}
	r.known = known
	if listed {
		jobs = append(jobs, r.outlived(live)...)
	}
	return jobs, err
}

// unlessGone drops the one error that does mean that nobody is there.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func readJob(spool safefs.Dir, id string, changed time.Time) (job, error) {
	dir := filepath.Join(jobsDir, id)
	pid := readNumber(spool, dir, "pid")
	j := job{Job: sensor.Job{ID: id}, shepherd: shepherd{PID: pid}}
	record, err := state.Load[grantRecord](spool, filepath.Join(dir, grantFile))
	if record != nil {
		j.Grant, j.firstGroup, j.since, j.Info = &record.Grant.Grant, record.Group, record.Since, record.Info
		if len(record.Devices) > 0 { // a job with cards is checked against a reused process id
			j.shepherd = record.Shepherd
		}
	}
	j.addTask(spool, dir, pid)

	// Each task of a parallel job has a directory and a group of its own.
	entries, listErr := spool.List(dir)
	err = cmp.Or(err, unlessGone(listErr))
	settled := err == nil && len(j.Groups)+len(j.Shepherds) > 0 && time.Since(changed) > settleTime
	for _, entry := range entries {
		if entry.Name() == NoGrantFile && j.Grant == nil {
			j.Grant = &sensor.Grant{}
		}
		if task := filepath.Join(dir, entry.Name()); entry.IsDir() {
			settled = false
			if s := (shepherd{PID: readNumber(spool, task, "pid")}); s.alive() {
				j.addTask(spool, task, s.PID)
			}
		}
	}
	if settled {
		j.changed = changed
	}
	return j, err
}

// addTask notes how to tell a task's processes. While that is not known they are strangers, which errs on the safe side.
func (j *job) addTask(spool safefs.Dir, dir string, pid int) {
	if pid > 0 {
		j.tasks = append(j.tasks, pid)
	}
	gid := readNumber(spool, dir, "addgrpid")
	if gid > 0 {
		j.Groups = append(j.Groups, uint32(gid))
	}
	if gid > 0 && j.Info.Owner != "" {
		return
	}
	config, _ := spool.Read(filepath.Join(dir, "config"), maxFileSize)
	if j.Info.Owner == "" {
		j.Info = parseInfo(config)
	}
	// Under systemd, Open Cluster Scheduler gives a job no group.
	if configValue(config, "add_grp_id") != "0" {
		return
	}
	if pid > 0 {
		j.Shepherds = append(j.Shepherds, pid)
	}
	if scope := configValue(config, "systemd_scope"); scope != "" && configValue(config, "enable_systemd") == "1" {
		j.Scopes = append(j.Scopes, configValue(config, "systemd_slice")+"/"+scope)
	}
}

// parseInfo reads a shepherd's configuration, which for a task of a parallel job lacks the job's name.
func parseInfo(data []byte) sensor.JobInfo {
	value := func(name string) string { return configValue(data, name) }
	info := sensor.JobInfo{Project: value("acct_project"), Name: value("job_name")}
	if owners := lookUp(data, "job_owner"); len(owners) > 0 {
		info.Owner = owners[len(owners)-1] // whom the shepherd runs the job as, whatever lines the submitter has added
	}
	if strings.EqualFold(info.Project, "none") {
		info.Project = ""
	}
	if value("pe_task_id") != "" {
		info.Name = ""
	}
	return info.Clipped()
}

// readNumber returns 0 for a file that is not there yet.
func readNumber(spool safefs.Dir, dir, name string) int {
	data, _ := spool.Read(filepath.Join(dir, name), 1<<10)
	return parseNumber(string(data))
}

func parseNumber(text string) int {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}
