// Package spool reads jobs and their grants from execd's directory for one host.
//
// A grant belongs to one run of a job. It lasts while the scheduler runs that here, and then for as long as any process of
// the run lives. It lies in the job's directory, and a Reader keeps it in memory once that has gone.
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

// runs is alive for one that is known.
func (s shepherd) runs() bool { return s.PID != 0 && s.alive() }

type job struct {
	sensor.Job
	shepherd   shepherd
	tasks      []int // the shepherds of its script and its tasks on this host
	firstGroup uint32
	since      uint64
	mark       proc.Mark
	remote     bool      // it has a grant, and its script runs elsewhere
	over       bool      // it is from before the boot
	changed    time.Time // of its directory, if that is all that has to be watched
}

// Reader lists jobs, and reads again only the directories that have changed. The zero value is ready.
type Reader struct {
	// Releases is for the sensor, which alone may remove a grant.
	Releases bool

	known    map[string]job
	kept     map[string]bool // directories whose job is over
	holdings []holding
}

// Jobs returns the live jobs, and those that a process has outlived. With an error, it may lack jobs or their grants.
func (r *Reader) Jobs(spool safefs.Dir) (jobs []sensor.Job, err error) {
	current, kept, err := present(spool)
	listed := err == nil
	var live []job
	known, wasKept := make(map[string]job, len(current)), r.kept
	r.kept = make(map[string]bool, len(kept))
	for i, name := range append(current, kept...) {
		task, dropped := Task{spool, name}, i >= len(current)
		if dropped && (wasKept[name] || !jobDirName.MatchString(name)) {
			r.kept[name] = true
			continue
		}
		j, readErr := r.read(task)
		switch {
		case errors.Is(readErr, fs.ErrNotExist):
		case j.live(dropped):
			r.hold(&j)
			known[name], live, jobs, err = j, append(live, j), append(jobs, j.Job), cmp.Or(err, readErr)
		case dropped && j.remote && r.Releases:
			// Otherwise the job's next run here would take it up.
			revokeErr := task.revoke()
			r.kept[name], err = revokeErr == nil, cmp.Or(err, revokeErr)
		default:
			r.kept[name] = dropped
		}
	}
	if r.known = known; listed {
		root, _ := filepath.EvalSymlinks(spool.Path)
		jobs = append(jobs, r.outlived(root, live)...)
	}
	return jobs, err
}

func (r *Reader) read(t Task) (job, error) {
	info, err := os.Lstat(t.Path())
	if err != nil {
		return job{Job: sensor.Job{ID: t.Name}}, err
	}
	if j, seen := r.known[t.Name]; seen && j.changed.Equal(info.ModTime()) && j.shepherd.alive() {
		return j, nil
	}
	return readJob(t, info.ModTime())
}

// live goes by the script's shepherd, and on the job's other hosts by execd. dropped says that execd has let go of the job.
func (j job) live(dropped bool) bool {
	switch {
	case j.over:
		return false
	case j.shepherd.PID == 0:
		return !dropped
	case !dropped, j.shepherd.Started != 0:
		return j.shepherd.alive()
	}
	stat, _ := proc.ReadStat(j.shepherd.PID) // the id may have been given out again
	return namedShepherd(stat) && !stat.Zombie
}

// unlessGone drops the one error that does mean that nobody is there.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func readJob(t Task, changed time.Time) (job, error) {
	spool, dir, pid := t.Spool, t.file(""), t.Shepherd()
	j := job{Job: sensor.Job{ID: t.Name}, shepherd: shepherd{PID: pid}}
	record, err := t.record()
	if record != nil {
		j.Grant, j.firstGroup, j.since, j.mark, j.Info = &record.Grant.Grant, record.Group, record.Since, record.Mark, record.Info
		if j.remote = record.Shepherd.PID == 0; len(record.Devices) > 0 { // a job with cards is checked against a reused process id
			j.shepherd, j.Serial = record.Shepherd, record.Serial
			j.Fences = []string{LoginName(j.ID, j.Serial)}
		}
		if !j.remote && record.Shepherd.PID != pid { // a site's own shepherd_cmd stands between the two
			j.addShepherd(record.Shepherd.PID)
		}
	} else if err == nil && t.has(GrantFile) {
		j.over = t.endedWithItsGrant()
	}
	if (shepherd{PID: pid}).alive() {
		j.addTask(spool, dir, pid)
	}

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
			if s := (shepherd{PID: readNumber(spool, task, "pid")}); s.runs() {
				j.addTask(spool, task, s.PID)
			}
		}
	}
	if settled {
		j.changed = changed
	}
	return j, err
}

// endedWithItsGrant tells a directory in which a grant has become void from one in which a new run has yet to get its own.
func (t Task) endedWithItsGrant() bool {
	grant, grantErr := os.Stat(t.Spool.Join(t.file(GrantFile)))
	config, err := os.Stat(t.Spool.Join(t.file("config")))
	return grantErr == nil && (err != nil || !config.ModTime().After(grant.ModTime()))
}

func (j *job) addShepherd(pid int) {
	if pid > 0 {
		j.tasks, j.Shepherds, j.Fences = append(j.tasks, pid), append(j.Shepherds, pid), append(j.Fences, FenceName(pid))
	}
}

// addTask notes how to tell a task's processes. While that is not known they are strangers, which errs on the safe side.
func (j *job) addTask(spool safefs.Dir, dir string, pid int) {
	j.addShepherd(pid)
	gid := readNumber(spool, dir, "addgrpid")
	config, _ := spool.Read(filepath.Join(dir, "config"), maxFileSize)
	// The shepherd writes its own file late, and a directory that execd has kept may have an earlier one.
	if gid = cmp.Or(parseNumber(configValue(config, "add_grp_id")), gid); gid > 0 {
		j.Groups = append(j.Groups, uint32(gid))
	}
	if j.Queue = cmp.Or(j.Queue, configValue(config, "queue")); j.Info.Owner == "" {
		j.Info = parseInfo(config)
	}
	// Under systemd, Open Cluster Scheduler gives a job no group.
	if configValue(config, "add_grp_id") != "0" {
		return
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
