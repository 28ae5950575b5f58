package spool

import "strings"

// UsageFile is written by the shepherd when its job has ended, and then read by execd for the accounting.
const UsageFile = "usage"

// Accounts reports whether the scheduler can take further figures from the task's UsageFile, as Open Cluster Scheduler does.
func (t Task) Accounts() bool { return t.Config("usage_collection") != "" }

// AddUsage adds name=number lines to the UsageFile, unless it has the first of those names already.
func (t Task) AddUsage(lines string) error {
	usage, err := t.Spool.Read(t.file(UsageFile), maxFileSize)
	if first, _, _ := strings.Cut(lines, "="); err != nil || len(usage) == 0 || len(lookUp(usage, first)) > 0 {
		return err
	}
	return t.Spool.AsOwner(func() error { return t.appendTo(UsageFile, lines) })
}
