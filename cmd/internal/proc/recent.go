package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Mark is a point in the kernel's handing out of process ids. The zero value lies before all.
type Mark struct {
	PID   int    `json:"pid"`
	Forks uint64 `json:"forks"` // since boot
}

// NewMark returns one for a process that has just started, or with 0 for this moment.
func NewMark(pid int) Mark {
	if pid == 0 {
		pid, _ = lastPID()
	}
	return Mark{pid, forks()}
}

// Since returns the processes that may have started at or after a mark. Ids are given out in a circle,
// so those are the ones from the mark's to the latest, until there have been enough forks to come round.
func Since(m Mark) (pids []int) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	last, threads := lastPID()
	limit, _ := os.ReadFile("/proc/sys/kernel/pid_max")
	most, _ := strconv.ParseUint(strings.TrimSpace(string(limit)), 10, 64)
	all := m.Forks == 0 || last == 0 || forks()-m.Forks+threads > most/2
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && (all || between(m.PID, pid, last)) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func between(first, pid, last int) bool {
	if first <= last {
		return first <= pid && pid <= last
	}
	return first <= pid || pid <= last
}

// lastPID also returns how many ids are in use.
func lastPID() (pid int, threads uint64) {
	data, _ := os.ReadFile("/proc/loadavg")
	_, rest, _ := strings.Cut(string(data), "/")
	_, _ = fmt.Sscan(rest, &threads, &pid) // without them every process counts
	return pid, threads
}

func forks() (n uint64) {
	data, _ := os.ReadFile("/proc/stat")
	_, rest, _ := strings.Cut(string(data), "\nprocesses ")
	_, _ = fmt.Sscan(rest, &n) // likewise
	return n
}
