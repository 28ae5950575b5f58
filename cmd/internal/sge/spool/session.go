package spool

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/safefs"
)

// LoginPrefix begins the name of the cgroup for the ssh logins that a job has adopted.
const LoginPrefix = proc.FencePrefix + "login-"

// FenceName returns that of the cgroup around a shepherd.
func FenceName(shepherd int) string { return fmt.Sprint(proc.FencePrefix, shepherd) }

// LoginName returns that of the cgroup for the logins of one run of a job.
func LoginName(job string, serial int64) string { return fmt.Sprint(LoginPrefix, job, "-", serial) }

// OwnTask returns the task that this process belongs to: the one that has adopted it, or whose shepherd it descends from,
// or else in whose fence it is or whose group it has.
func OwnTask(spool safefs.Dir) (own Task, adopted, found bool) {
	_, fence := proc.Cgroups(os.Getpid())
	if rest, isLogin := strings.CutPrefix(fence, LoginPrefix); isLogin {
		job, _, _ := strings.Cut(rest, "-")
		own, err := FindTask(spool, job)
		return own, true, err == nil
	}
	names, _, _ := present(spool) // what cannot be listed has no job of this process's
	groups, _ := os.Getgroups()
	ancestors := proc.Lineage()
	for _, name := range names {
		for _, t := range (Task{spool, name}).parts() {
			switch pid := t.Shepherd(); {
			case pid == 0:
			case slices.Contains(ancestors, pid):
				return t, false, true
			case fence == FenceName(pid), slices.Contains(groups, readNumber(spool, t.file(""), "addgrpid")) && t.has("addgrpid") && t.shepherd().runs():
				own, found = t, true
			}
		}
	}
	return own, false, found
}
