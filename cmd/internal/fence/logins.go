package fence

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/sge/spool"
)

// closedName is that of the one fence for all that may open no card.
const closedName = proc.FencePrefix + "closed"

// Closed returns that fence, beside this process, and makes it if need be.
func Closed() (dir string, err error) {
	own, err := ownCgroup()
	if err != nil {
		return "", err
	}
	return own.ensure(closedName, nil, "")
}

// ensure returns a fence that several processes may join. One that was left half made is made good, since denying twice does no harm.
func (c cgroup) ensure(name string, openings []Opening, root string) (dir string, err error) {
	dir = filepath.Join(c.dir, name)
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	const finished = 0o755
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() == finished {
		return dir, err
	}
	denied, err := closed(openings, root)
	if err == nil {
		err = c.deny(dir, denied)
	}
	if err == nil {
		err = os.Chmod(dir, finished)
	}
	return dir, err
}

// Close puts a login where it can open no card, below the cgroup that it is in.
func Close(login int) error {
	own, err := cgroupOf(login)
	if err != nil || filepath.Base(own.dir) == closedName {
		return err
	}
	return own.join(login, closedName, nil, "")
}

// Adopt puts a login behind a fence of this name, beside the sensor, which takes it down again.
func Adopt(login, sensor int, name string, openings []Opening, root string) error {
	beside, err := cgroupOf(sensor)
	if err != nil {
		return err
	}
	return beside.join(login, name, openings, root)
}

func (c cgroup) join(pid int, name string, openings []Opening, root string) error {
	dir, err := c.ensure(name, openings, root)
	if err != nil {
		return err
	}
	return write(dir, "cgroup.procs", strconv.Itoa(pid))
}

// EndLogins closes the cards to the adopted logins of all runs but these. It kills those of their processes that have a card open.
func EndLogins(lasting []string) (err error) {
	own, _ := ownCgroup() // a host without cgroups has adopted none
	entries, _ := os.ReadDir(own.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), spool.LoginPrefix) && !slices.Contains(lasting, entry.Name()) {
			err = errors.Join(err, endLogin(filepath.Join(own.dir, entry.Name())))
		}
	}
	return err
}

func endLogin(dir string) error {
	const mostRounds = 100 // the processes can fork meanwhile
	closedDir, err := Closed()
	for round := 0; err == nil && round < mostRounds; round++ {
		var members []byte
		if members, err = os.ReadFile(filepath.Join(dir, "cgroup.procs")); len(members) == 0 {
			break
		}
		for member := range strings.FieldsSeq(string(members)) {
			pid, _ := strconv.Atoi(member)
			if moved := write(closedDir, "cgroup.procs", member) == nil; pid > 0 && moved && hasCardOpen(pid) {
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended by itself
			}
		}
	}
	return errors.Join(err, os.Remove(dir))
}

// hasCardOpen looks only at devices, since a file may lie on a server that hangs.
func hasCardOpen(pid int) bool {
	paths, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
	return slices.ContainsFunc(paths, func(path string) bool {
		var stat unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &stat)
		return err == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev_major == cardMajor && stat.Rdev_minor < cardMinors
	})
}
