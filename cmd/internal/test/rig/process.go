package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Family sums a figure over a process and its children.
func Family(pid int, figure func(pid int) int) int {
	sum := figure(pid)
	for _, child := range Children(pid) {
		sum += Family(child, figure)
	}
	return sum
}

// CPUTime is the scheduler's own count, in nanoseconds, for every thread, and in ticks of 10 ms for children that have ended.
func CPUTime(pid int) time.Duration {
	return time.Duration(Family(pid, func(pid int) (sum int) {
		_, stat, _ := strings.Cut(Read(fmt.Sprintf("/proc/%d/stat", pid)), ") ")
		for _, field := range strings.Fields(stat)[13:15] {
			ticks, _ := strconv.Atoi(field)
			sum += ticks * int(10*time.Millisecond)
		}
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, path := range threads {
			var ns int
			_, _ = fmt.Sscan(Read(path), &ns)
			sum += ns
		}
		return sum
	}))
}

// Process starts a process that does nothing, under the given name.
func Process(t testing.TB, name string) *os.Process {
	t.Helper()
	cmd := Command(t, "sleep", "600")
	cmd.Args[0] = name
	require.NoError(t, cmd.Start())
	go func() { _ = cmd.Wait() }()
	return cmd.Process
}

// Children returns the processes whose parent is pid, dead but unreaped ones too.
func Children(pid int) (children []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		for field := range strings.FieldsSeq(Read(list)) {
			child, _ := strconv.Atoi(field)
			children = append(children, child)
		}
	}
	// The lists are not read at one time, so they can show a process beside its successor.
	return slices.DeleteFunc(children, func(child int) bool { return Read(fmt.Sprintf("/proc/%d/stat", child)) == "" })
}

// Figure returns the number on the line of a /proc file that begins with key, or 0.
func Figure(pid int, file, key string) (n int) {
	_, rest, _ := strings.Cut(Read(fmt.Sprintf("/proc/%d/%s", pid, file)), "\n"+key+":")
	_, _ = fmt.Sscan(rest, &n)
	return n
}
