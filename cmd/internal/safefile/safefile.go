// Package safefile reads, replaces and locks files for a program that runs beside untrusted users.
package safefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Read returns a regular file of at most limit bytes, unless a stranger could have written it.
func Read(path string, limit int64) ([]byte, error) {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", path, limit>>10)
	}
	if err := Trust(path, info); err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	n, err := io.ReadFull(f, data)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = nil // it shrank meanwhile
	}
	return data[:n], err
}

// Trust accepts a file that only root, this user or the owner of its directory can have written.
func Trust(path string, info fs.FileInfo) error {
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	uid, gid := Owner(info)
	dirUID, _ := Owner(dir)
	switch mode := info.Mode(); {
	case mode&0o002 != 0, mode&0o020 != 0 && gid != 0 && gid != uid: // a user's private group has the user's id
		return fmt.Errorf("%s can be written by other users: run chmod go-w on it", path)
	case dir.Mode()&0o002 != 0 && dir.Mode()&fs.ModeSticky == 0:
		return fmt.Errorf("%s can be replaced by other users: run chmod o-w on its directory", path)
	case !Ours(info) && uid != dirUID:
		return fmt.Errorf("%s belongs to another user (uid %d): run chown root on it", path, uid)
	}
	return nil
}

// Owner returns the user and group of a file.
func Owner(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// Ours reports whether a file belongs to root or to this user.
func Ours(info fs.FileInfo) bool {
	uid, _ := Owner(info)
	return uid == 0 || uid == os.Geteuid()
}

// Replace puts data at path in one step, so that a reader, a kill or a full disk meets the old
// content or the new.
func Replace(path string, data []byte, mode fs.FileMode) error {
	return replace(path, data, mode, func(*os.File) error { return nil })
}

// ReplaceDurably is Replace for what must outlast a power cut.
func ReplaceDurably(path string, data []byte, mode fs.FileMode) error {
	if err := replace(path, data, mode, (*os.File).Sync); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func replace(path string, data []byte, mode fs.FileMode, flush func(*os.File) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("cannot write %s: it is not a regular file", path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".gpusensor-*.tmp")
	if err == nil {
		_, err = f.Write(data)
		if err = errors.Join(err, f.Chmod(mode), flush(f), f.Close()); err == nil {
			err = os.Rename(f.Name(), path)
		}
		if err != nil {
			_ = os.Remove(f.Name())
		}
	}
	if cause, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("cannot write %s: %w", path, cause) // the temporary name would only confuse
	}
	return err
}

// OpenPrivate opens or creates a lock file that no other user can open, and so none can hold.
func OpenPrivate(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !Ours(info) || info.Mode() != 0o600 {
		_ = f.Close()
		return nil, fmt.Errorf("%s is not a private file of this user: remove it", path)
	}
	return f, nil
}

// Lock takes the exclusive lock on f, which closing f gives up.
func Lock(ctx context.Context, f *os.File) error {
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s is locked: %w", f.Name(), ctx.Err())
		case <-time.After(5 * time.Millisecond):
		}
	}
}
