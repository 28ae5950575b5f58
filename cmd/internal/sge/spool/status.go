package spool

import (
	"slices"
	"syscall"

	"gpusensor/cmd/internal/proc"
)

// parts returns the job's own directory and those of its tasks on this host.
func (t Task) parts() []Task {
	parts := []Task{t.Job()}
	entries, _ := t.Spool.List(t.Job().file("")) // a job that has gone has none
	for _, entry := range entries {
		if entry.IsDir() {
			parts = append(parts, Task{t.Spool, t.Job().Name + "/" + entry.Name()})
		}
	}
	return parts
}

// Started reports whether the job's script, or one of its tasks, has begun on this host.
func (t Task) Started() bool {
	return slices.ContainsFunc(t.parts(), func(part Task) bool {
		return part.shepherd().runs() && proc.Exists(readNumber(t.Spool, part.file(""), "job_pid"))
	})
}

// Queue returns the cluster queue in which the job runs here, or "".
func (t Task) Queue() string {
	for _, part := range t.parts() {
		if queue := part.Config("queue"); queue != "" && part.shepherd().alive() {
			return queue
		}
	}
	return ""
}

// Suspended reports whether the job's script and its tasks are all stopped.
func (t Task) Suspended() (suspended bool) {
	for _, part := range t.parts() {
		stat, alive := proc.ReadStat(readNumber(t.Spool, part.file(""), "job_pid"))
		if alive && !stat.Stopped {
			return false
		}
		suspended = suspended || alive
	}
	return suspended
}

// Deleted reports whether execd has told the task's launcher to end the job, as after a qdel. Only a shepherd takes that signal.
func (t Task) Deleted() bool { return proc.Pending(t.Shepherd(), syscall.SIGTSTP) }
