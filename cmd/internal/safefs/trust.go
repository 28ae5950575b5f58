package safefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const maxLinks = 40

// Trust accepts a path that no ordinary user can change: the file, every directory above it and
// every link on the way belong to a trusted account, and nobody else can write them. A sticky
// directory such as /tmp may be a parent, since only an entry's owner can replace the entry there.
//
// The trusted accounts are root, this process's own, the cell's admin user and, under HTCondor, condor.
type Trust struct {
	Common  string // the cell's common directory, whose bootstrap file names the admin user; may be empty
	ForRoot bool   // judge as root would, to whom this process's own account is nothing special
	Condor  bool
}

// UntrustedError names the part of a path that breaks the rule, and the remedy.
type UntrustedError struct{ Path, Problem, Remedy string }

func (e *UntrustedError) Error() string { return fmt.Sprintf("%s %s: %s", e.Path, e.Problem, e.Remedy) }

// Untrusted reports whether err is a refusal by the rule.
func Untrusted(err error) bool {
	_, refused := errors.AsType[*UntrustedError](err)
	return refused
}

// Check applies the rule to a file or a directory.
func (t Trust) Check(path string) error {
	_, err := t.resolve(path, false)
	return err
}

// CheckParent applies the rule to a file that need not exist yet.
func (t Trust) CheckParent(path string) error {
	_, err := t.resolve(filepath.Dir(path), true)
	if err == nil {
		if err = t.Check(path); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	return err
}

// resolve returns the path without links. It goes from the top down, so nothing that it has
// passed can be swapped afterwards.
func (t Trust) resolve(path string, asParent bool) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return "", &fs.PathError{Op: "open", Path: path, Err: errors.Unwrap(err)}
		}
		if err := t.checkElement(next, info, asParent || len(rest) > 0); err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", err
		}
		links++
		if links > maxLinks {
			return "", &fs.PathError{Op: "open", Path: path, Err: syscall.ELOOP}
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at, nil
}

// checkElement applies the rule to one element of a path.
func (t Trust) checkElement(path string, info fs.FileInfo, isParent bool) error {
	uid, gid := Owner(info)
	if !t.Accepts(uid) {
		remedy := "run chown -h root on it, or use a path that root owns"
		if t.Common == "" {
			remedy += " (if that is a cell's admin user, set SGE_ROOT)"
		}
		return &UntrustedError{path, fmt.Sprintf("belongs to another user (uid %d)", uid), remedy}
	}
	mode := info.Mode()
	if mode&fs.ModeSymlink != 0 || isParent && mode&fs.ModeSticky != 0 {
		return nil
	}
	// With an access list, the group's bits stand for whoever is on the list.
	if mode&0o002 != 0 || mode&0o020 != 0 && (!trustedGroup(gid, uid) || hasAccessList(path)) {
		return &UntrustedError{path, "can be written by other users", "run chmod go-w on it, or use a path that only root can write"}
	}
	return nil
}

func hasAccessList(path string) bool {
	_, err := unix.Getxattr(path, "system.posix_acl_access", nil)
	return err == nil
}

// Owner returns the user and group of a file.
func Owner(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// Read returns a trusted regular file of at most limit bytes.
func (t Trust) Read(path string, limit int64) ([]byte, error) {
	resolved, err := t.resolve(path, false)
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(resolved, readFlags, 0)
	if err != nil {
		return nil, err
	}
	return t.readAll(f, path, limit)
}
