package safefs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK

// Dir is a directory of gpusensor's files. Each use checks it anew, and no link in it leads out of it.
type Dir struct {
	Path  string
	Trust Trust
}

// Join returns the full path of a file, for messages and for other programs.
func (d Dir) Join(name string) string { return filepath.Join(d.Path, name) }

// Make creates the directory if it is missing, and checks it.
func (d Dir) Make() error {
	root, err := d.open(".", true)
	if err != nil {
		return err
	}
	return root.Close()
}

// open returns a directory at or below d.
func (d Dir) open(name string, create bool) (*os.Root, error) {
	path, err := d.Trust.resolve(d.Path, false)
	if create && errors.Is(err, fs.ErrNotExist) {
		if err = d.Trust.makeAll(d.Path); err == nil {
			path, err = d.Trust.resolve(d.Path, false)
		}
	}
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(path + "/") // with the slash, a file gives ENOTDIR
	for element := range strings.SplitSeq(name, "/") {
		if err == nil && element != "." {
			root, err = d.descend(root, element, create)
		}
	}
	return root, err
}

func (t Trust) makeAll(path string) error {
	_, err := t.resolve(filepath.Dir(path), true)
	if errors.Is(err, fs.ErrNotExist) {
		if err = t.makeAll(filepath.Dir(path)); err == nil {
			_, err = t.resolve(filepath.Dir(path), true) // in a sticky directory a user may have come first
		}
	}
	if err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// descend closes parent.
func (d Dir) descend(parent *os.Root, name string, create bool) (*os.Root, error) {
	defer parent.Close()
	path := filepath.Join(parent.Name(), name)
	if create {
		if err := makeIn(parent, name); err != nil {
			return nil, withPath("mkdir", path, err)
		}
	}
	info, err := parent.Lstat(name)
	switch {
	case err != nil:
		return nil, withPath("open", path, err)
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, &UntrustedError{path, "is a link", "put a directory in its place"}
	case !info.IsDir():
		return nil, withPath("open", path, syscall.ENOTDIR)
	}
	if err := d.Trust.checkElement(path, info, false); err != nil {
		return nil, err
	}
	root, err := parent.OpenRoot(name)
	return root, withPath("open", path, err)
}

// makeIn gives a directory that root makes to the owner of its parent, who would otherwise be
// locked out of it: HTCondor's account in run_dir, or the admin user in a cell.
func makeIn(parent *os.Root, name string) error {
	err := parent.Mkdir(name, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if info, statErr := parent.Stat("."); err == nil && statErr == nil && os.Geteuid() == 0 {
		uid, gid := Owner(info)
		_ = parent.Lchown(name, uid, gid) // a file server may refuse, and root's own work does not need it
	}
	return err
}

// withPath puts the full path into an error from os.Root, which gives only the last element.
func withPath(op, path string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// OpenFile opens a file in the directory.
func (d Dir) OpenFile(name string, flags int, mode fs.FileMode) (*os.File, error) {
	root, err := d.open(filepath.Dir(name), false)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	f, err := root.OpenFile(filepath.Base(name), flags, mode)
	return f, withPath("open", d.Join(name), err)
}

// Read returns a trusted regular file of at most limit bytes.
func (d Dir) Read(name string, limit int64) ([]byte, error) {
	f, err := d.OpenFile(name, readFlags, 0)
	if err != nil {
		return nil, err
	}
	return d.Trust.readAll(f, d.Join(name), limit)
}

// readAll judges the file that is open, and closes it.
func (t Trust) readAll(f *os.File, path string, limit int64) ([]byte, error) {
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
	if err := t.checkElement(path, info, false); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(f, limit))
}

// List returns the entries of a directory at or below d.
func (d Dir) List(name string) ([]fs.DirEntry, error) {
	root, err := d.open(name, false)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return os.ReadDir(root.Name())
}

// Remove deletes a file, if it is there.
func (d Dir) Remove(name string) error {
	root, err := d.open(filepath.Dir(name), false)
	if err == nil {
		defer root.Close()
		err = withPath("remove", d.Join(name), root.Remove(filepath.Base(name)))
	}
	if Absent(err) {
		return nil
	}
	return err
}

// Absent reports whether err says that a file is not there.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Chmod changes the mode of a file in the directory.
func (d Dir) Chmod(name string, mode fs.FileMode) error {
	root, err := d.open(".", false)
	if err != nil {
		return err
	}
	defer root.Close()
	return withPath("chmod", d.Join(name), root.Chmod(name, mode))
}
