package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/store"
)

const maxFileSize = 16 << 20

var (
	jobDirName = regexp.MustCompile(`^[0-9]+\.[0-9]+$`)
	taskName   = regexp.MustCompile(`^[0-9]{1,12}\.[0-9]+(/[0-9]+\.[^/]+)?$`)
)

// Task is a directory in which a shepherd runs: a job's own, or that of one task of a parallel job.
type Task struct {
	Spool store.Dir // the host's directory
	Name  string    // below active_jobs: 12.1, or 12.1/3.node2
}

// FindTask returns the task that a name stands for.
func FindTask(spool store.Dir, name string) (Task, error) {
	if !taskName.MatchString(name) {
		return Task{}, fmt.Errorf("%.80q is not the name of a job's directory", name)
	}
	return Task{spool, name}, nil
}

// WorkingTask returns the task whose directory is the working directory.
func WorkingTask(trust store.Trust) (Task, error) {
	dir, err := syscall.Getwd() // free of links that someone might redirect
	if err != nil {
		return Task{}, err
	}
	const separator = "/" + jobsDir + "/"
	at := strings.LastIndex(dir, separator)
	if at < 0 || !taskName.MatchString(dir[at+len(separator):]) || trust.Check(dir) != nil {
		return Task{}, fmt.Errorf("%s is not a job directory of this cell", dir)
	}
	return Task{store.Dir{Path: dir[:at], Trust: trust}, dir[at+len(separator):]}, nil
}

// Path returns the task's directory.
func (t Task) Path() string { return t.Spool.Join(t.file("")) }

func (t Task) file(name string) string { return filepath.Join(jobsDir, t.Name, name) }

// Job returns the job's own directory.
func (t Task) Job() Task {
	t.Name, _, _ = strings.Cut(t.Name, "/")
	return t
}

// Number returns the job's number, without that of its array task.
func (t Task) Number() string {
	number, _, _ := strings.Cut(t.Name, ".")
	return number
}

// Remote reports whether the job's script runs on another host.
func (t Task) Remote() bool {
	_, err := os.Lstat(t.Spool.Join(t.Job().file("config")))
	return t != t.Job() && store.Absent(err)
}

// Shepherd returns the id of the task's shepherd, or 0 if there is none yet.
func (t Task) Shepherd() int { return readNumber(t.Spool, t.file(""), "pid") }

func (t Task) shepherd() shepherd {
	stat, _ := proc.ReadStat(t.Shepherd())
	return shepherd{t.Shepherd(), stat.Started}
}

// Config returns a value from the shepherd's configuration, in which the last line for a name wins.
func (t Task) Config(name string) (value string) {
	data, _ := t.Spool.Read(t.file("config"), maxFileSize)
	for line := range strings.Lines(string(data)) {
		if rest, ok := strings.CutPrefix(line, name+"="); ok {
			value = strings.TrimSpace(rest)
		}
	}
	return value
}

// Slots returns how many slots the job has on this host.
func (t Task) Slots() (int, error) {
	if t.Remote() {
		return max(parseNumber(t.Config("host_slots")), 1), nil
	}
	data, err := t.Spool.Read(t.Job().file("pe_hostfile"), maxFileSize)
	return parseSlots(string(data)), err
}

// parseSlots adds up the lines of the first host, which is the one that runs the job's script.
func parseSlots(hostfile string) (slots int) {
	var first string
	for line := range strings.Lines(hostfile) {
		if fields := strings.Fields(line); len(fields) >= 2 && (first == "" || first == fields[0]) {
			first, slots = fields[0], slots+parseNumber(fields[1])
		}
	}
	return max(slots, 1)
}

// JobFile returns execd's copy of the job. Its layout differs between forks, but all hold each requested name.
func (t Task) JobFile() ([]byte, error) {
	n, _ := strconv.ParseInt(t.Number(), 10, 64) // the pattern admits only numbers that fit
	return t.Spool.Read(fmt.Sprintf("jobs/%02d/%04d/%04d%s", n/1e8, n/1e4%1e4, n%1e4, filepath.Ext(t.Job().Name)), maxFileSize)
}

// Export adds NAME=value lines to the task's environment, where the last one for a name wins.
func (t Task) Export(variables []string) error {
	if len(variables) == 0 {
		return nil
	}
	f, err := t.Spool.OpenFile(t.file("environment"), os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(strings.Join(variables, "\n") + "\n")
	return errors.Join(err, f.Close())
}
