package spool

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/safefs"
)

const maxFileSize = 16 << 20

var (
	jobDirName = regexp.MustCompile(`^[0-9]+\.[0-9]+$`)
	taskName   = regexp.MustCompile(`^[0-9]{1,12}\.[0-9]+(/[0-9]+\.[^/]+)?$`)
)

// Task is a directory in which a shepherd runs: a job's own, or that of one task of a parallel job.
type Task struct {
	Spool safefs.Dir // the host's directory
	Name  string     // below active_jobs: 12.1, or 12.1/3.node2
}

// FindTask returns the task that a name stands for.
func FindTask(spool safefs.Dir, name string) (Task, error) {
	if !taskName.MatchString(name) {
		return Task{}, fmt.Errorf("%.80q is not the name of a job's directory", name)
	}
	return Task{spool, name}, nil
}

// WorkingTask returns the task whose directory is the working directory.
func WorkingTask(trust safefs.Trust) (Task, error) {
	dir, err := syscall.Getwd() // free of links that someone might redirect
	if err != nil {
		return Task{}, err
	}
	const separator = "/" + jobsDir + "/"
	at := strings.LastIndex(dir, separator)
	if at < 0 || !taskName.MatchString(dir[at+len(separator):]) || trust.Check(dir) != nil {
		return Task{}, fmt.Errorf("%s is not a job directory of this cell", dir)
	}
	return Task{safefs.Dir{Path: dir[:at], Trust: trust}, dir[at+len(separator):]}, nil
}

// Path returns the task's directory.
func (t Task) Path() string { return t.Spool.Join(t.file("")) }

func (t Task) file(name string) string { return filepath.Join(jobsDir, t.Name, name) }

// has errs towards yes.
func (t Task) has(name string) bool {
	_, err := os.Lstat(t.Spool.Join(t.file(name)))
	return !safefs.Absent(err)
}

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

// Index returns the number of the array task, which is 1 outside an array.
func (t Task) Index() string {
	_, index, _ := strings.Cut(t.Job().Name, ".")
	return index
}

// Remote reports whether the job's script runs on another host. A directory that execd has kept may have the files of an earlier run's.
func (t Task) Remote() bool {
	return !t.Job().has("config") && !t.Job().has("pid") || !t.Job().shepherd().alive()
}

// Shepherd returns the id of the task's shepherd, or 0 if there is none yet.
func (t Task) Shepherd() int { return readNumber(t.Spool, t.file(""), "pid") }

func (t Task) shepherd() shepherd {
	stat, _ := proc.ReadStat(t.Shepherd())
	return shepherd{t.Shepherd(), stat.Started}
}

// Config returns a value from the shepherd's configuration.
func (t Task) Config(name string) string {
	data, _ := t.Spool.Read(t.file("config"), maxFileSize)
	return configValue(data, name)
}

// configValue returns nothing for a name that has several values. A submitter can add lines, by a newline in an option.
func configValue(config []byte, name string) string {
	if values := slices.Compact(lookUp(config, name)); len(values) == 1 {
		return values[0]
	}
	return ""
}

// Submitted returns a variable from the task's environment, where the last line for a name wins. It is the submitter's word.
func (t Task) Submitted(name string) (value string, set bool) {
	data, _ := t.Spool.Read(t.file("environment"), maxFileSize)
	if values := lookUp(data, name); len(values) > 0 {
		return values[len(values)-1], true
	}
	return "", false
}

func lookUp(data []byte, name string) (values []string) {
	for line := range strings.Lines(string(data)) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

// Interactive reports whether the task is that of a qlogin or a qrsh.
func (t Task) Interactive() bool { return t.Config("qrsh_control_port") != "" }

// Slots returns how many slots the job has on this host, and whether it has any on another.
func (t Task) Slots() (slots int, spread bool, err error) {
	if t.Remote() {
		// Open Cluster Scheduler leaves a task's host_slots at 0.
		return cmp.Or(parseNumber(t.Config("host_slots")), parseNumber(t.Config("pe_slots")), 1), true, nil
	}
	data, err := t.Spool.Read(t.Job().file("pe_hostfile"), maxFileSize)
	slots, spread = parseSlots(string(data))
	return slots, spread, unlessGone(err)
}

// parseSlots adds up the lines of the first host, which is the one that runs the job's script.
func parseSlots(hostfile string) (slots int, spread bool) {
	var first string
	for line := range strings.Lines(hostfile) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case first == "" || first == fields[0]:
			first, slots = fields[0], slots+parseNumber(fields[1])
		default:
			spread = true
		}
	}
	return max(slots, 1), spread
}

// JobFile returns execd's copy of the job. Its layout differs between forks, but all hold each requested name.
func (t Task) JobFile() ([]byte, error) {
	n, _ := strconv.ParseInt(t.Number(), 10, 64) // the pattern admits only numbers that fit
	return t.Spool.Read(fmt.Sprintf(filesDir+"/%02d/%04d/%04d.%s", n/1e8, n/1e4%1e4, n%1e4, t.Index()), maxFileSize)
}

// Export adds NAME=value lines to the task's environment, where the last one for a name wins.
func (t Task) Export(variables []string) error {
	if len(variables) == 0 {
		return nil
	}
	return t.appendTo("environment", strings.Join(variables, "\n")+"\n")
}

func (t Task) appendTo(name, text string) error {
	f, err := t.Spool.OpenFile(t.file(name), os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}
