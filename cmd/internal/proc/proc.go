// Package proc reads what the kernel says of other processes.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

const (
	maxNameLength = 64
	// maxDepth ends a walk up the parents that a reused pid has turned into a circle.
	maxDepth = 256
)

// Stat is from /proc/PID/stat.
type Stat struct {
	Command string
	Zombie  bool
	Stopped bool
	Parent  int
	Started uint64 // in clock ticks since boot; with the pid it names a process for good
}

// ReadStat fails if the process is gone or hidden.
func ReadStat(pid int) (Stat, bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Stat{}, false
	}
	stat, err := process.Stat()
	return Stat{stat.Comm, stat.State == "Z", stat.State == "T", stat.PPID, stat.Starttime}, err == nil
}

// Exists reports whether a process has this id, even one that /proc hides.
func Exists(pid int) bool {
	return pid > 0 && !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}

// Credentials returns the real user id and the extra groups of a process.
func Credentials(pid int) (uid *int, groups []uint32) {
	data, _ := os.ReadFile(file(pid, "status"))
	for line := range strings.Lines(string(data)) {
		key, values, _ := strings.Cut(line, ":")
		if key != "Uid" && key != "Groups" {
			continue
		}
		for value := range strings.FieldsSeq(values) {
			switch id, err := strconv.ParseUint(value, 10, 32); {
			case err != nil:
			case key == "Groups":
				groups = append(groups, uint32(id))
			case uid == nil:
				uid = new(int(id))
			}
		}
	}
	return uid, groups
}

// FencePrefix begins the names of gpusensor's cgroups.
const FencePrefix = "gpusensor-"

// Cgroups returns the systemd scope that a process is in, as SLICE/SCOPE, and the name of its fence. Either may be "".
func Cgroups(pid int) (scope, fence string) {
	data, _ := os.ReadFile(file(pid, "cgroup"))
	return parseScope(string(data)), parseFence(string(data))
}

// parseFence admits none in a user's own service manager, where the user can name them.
func parseFence(cgroups string) string {
	for line := range strings.Lines(cgroups) {
		if name := path.Base(strings.TrimSpace(line)); strings.HasPrefix(name, FencePrefix) && !strings.Contains(line, "/user@") {
			return name
		}
	}
	return ""
}

// WorkingDir returns that of a process, or "" if it may not be seen.
func WorkingDir(pid int) string {
	dir, _ := os.Readlink(file(pid, "cwd"))
	return dir
}

// scopeLine admits no scope below a service, since a user can name those in their own session.
var scopeLine = regexp.MustCompile(`(?m)^[0-9]+:(?:name=systemd)?:(?:/[^/.\n]+|/[^/\n]+\.slice)*?/([^/\n]+\.slice/[^/\n]+\.scope)(?:/|$)`)

func parseScope(cgroups string) string {
	if match := scopeLine.FindStringSubmatch(cgroups); match != nil {
		return match[1]
	}
	return ""
}

// Name returns the base name of argv[0]. It can block while the process is stuck in a driver.
func Name(pid int) string {
	f, err := os.Open(file(pid, "cmdline"))
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, 4096))
	argv0, _, _ := bytes.Cut(data, []byte{0})
	if len(argv0) == 0 {
		return ""
	}
	name := path.Base(string(argv0))
	return strings.ToValidUTF8(name[:min(len(name), maxNameLength)], "?")
}

// HasArgument reports whether a process was started with an argument.
func HasArgument(pid int, argument string) bool {
	data, _ := os.ReadFile(file(pid, "cmdline"))
	return bytes.Contains(data, []byte("\x00"+argument+"\x00"))
}

// Ancestor returns the nearest of pid and its ancestors that matches, or 0.
func Ancestor(pid int, matches func(pid int, stat Stat) bool) int {
	for depth := 0; pid > 0 && depth < maxDepth; depth++ {
		stat, ok := ReadStat(pid)
		if !ok {
			break
		}
		if matches(pid, stat) {
			return pid
		}
		pid = stat.Parent
	}
	return 0
}

// Tree remembers each process's parent, since many have the same ancestors. It is good for one moment.
type Tree map[int]int

// Ancestors returns those of a process, up to the first that /proc hides.
func (t Tree) Ancestors(pid int) (pids []int) {
	for len(pids) < maxDepth {
		if _, known := t[pid]; !known {
			stat, _ := ReadStat(pid)
			t[pid] = stat.Parent
		}
		pid = t[pid]
		if pid <= 0 {
			break
		}
		pids = append(pids, pid)
	}
	return pids
}

// Lineage returns the ancestors of this process.
func Lineage() []int { return Tree{}.Ancestors(os.Getpid()) }

func file(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Pending reports whether a process has been sent a signal that it blocks.
func Pending(pid int, signal syscall.Signal) bool {
	data, _ := os.ReadFile(file(pid, "status"))
	_, rest, _ := strings.Cut(string(data), "\nShdPnd:")
	var mask uint64
	_, _ = fmt.Sscanf(rest, "%x", &mask) // one that has gone has none
	return mask&(1<<(signal-1)) != 0
}
