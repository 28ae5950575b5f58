// Package fence keeps a job from opening cards that are not its own.
//
// A fence is a cgroup below execd's that denies NVIDIA's device nodes one by one. All other
// devices, nvidiactl and nvidia-uvm among them, are left as they were.
package fence

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/sge/spool"
)

// Raise puts a process, and so all that it starts, where only the openings can be opened.
// root is where proc/driver is found. It needs root's rights.
func Raise(pid int, openings []Opening, root string) error {
	denied, err := closed(openings, root)
	if err != nil {
		return err
	}
	dir, err := build(pid, denied)
	if err == nil {
		err = write(dir, "cgroup.procs", strconv.Itoa(pid))
	}
	return err
}

// Lower takes this process out of the fence that it has raised around itself, and removes that.
func Lower() error {
	own, err := ownCgroup() // as it was before the fence
	if err != nil {
		return err
	}
	return errors.Join(write(own.dir, "cgroup.procs", strconv.Itoa(os.Getpid())), os.Remove(filepath.Join(own.dir, spool.FenceName(os.Getpid()))))
}

func build(pid int, denied []device) (dir string, err error) {
	own, err := findOwnCgroup()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(own.dir, spool.FenceName(pid))
	_ = os.Remove(dir) // that of an earlier process with this id; if it is still in use, Mkdir fails
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	return dir, own.deny(dir, denied)
}

// Check says why jobs of the cell with this common directory cannot be fenced on this host.
func Check(common string) error {
	_, sliceErr := os.Stat(filepath.Join(common, "slice_name"))
	if _, err := os.Stat("/run/systemd/system"); err == nil && sliceErr == nil {
		return errors.New("this Grid Engine moves each job into a systemd scope of its own")
	}
	dir, err := build(os.Getpid(), []device{{cardMajor, 0}})
	_ = os.Remove(dir) // if this fails, Sweep removes it later
	return err
}

// Sweep removes the jobs' fences that no process is in, and returns how many are left.
func Sweep(keepClosed bool) (left int) {
	own, _ := ownCgroup() // a host without cgroups has no fences to remove
	entries, _ := os.ReadDir(own.dir)
	for _, entry := range entries {
		// A live process may be about to enter its fence. The kernel refuses to remove one that is in use.
		name, ours := strings.CutPrefix(entry.Name(), proc.FencePrefix)
		pid, err := strconv.Atoi(name)
		if ours && (err == nil || entry.Name() == closedName && !keepClosed) && (proc.Exists(pid) || os.Remove(filepath.Join(own.dir, entry.Name())) != nil) {
			left++
		}
	}
	return left
}

// write gives a cgroup's file one line at a time, as it wants.
func write(dir, name string, lines ...string) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	for _, line := range lines {
		if _, err := fmt.Fprintln(f, line); err != nil {
			return err
		}
	}
	return nil
}
