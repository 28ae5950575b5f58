package safefs

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Replace puts data in a file in one step, so that a reader, a kill or a full disk meets the old
// content or the new. It makes the directories that are missing.
func (d Dir) Replace(name string, data []byte, mode fs.FileMode) error {
	return d.replace(name, data, mode, func(*os.File) error { return nil })
}

// ReplaceDurably is Replace for what must outlast a power cut.
func (d Dir) ReplaceDurably(name string, data []byte, mode fs.FileMode) error {
	if err := d.replace(name, data, mode, (*os.File).Sync); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(d.Join(name)))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (d Dir) replace(name string, data []byte, mode fs.FileMode, flush func(*os.File) error) error {
	root, err := d.open(filepath.Dir(name), true)
	if err == nil {
		defer root.Close()
		err = replaceIn(root, filepath.Base(name), data, mode, flush)
	}
	return cannotWrite(d.Join(name), err)
}

// ReplaceOutput is Replace for a report that nothing here reads back, so its directory may be anyone's.
func ReplaceOutput(path string, data []byte) error {
	root, err := os.OpenRoot(filepath.Dir(path))
	if err == nil {
		defer root.Close()
		err = replaceIn(root, filepath.Base(path), data, 0o644, func(*os.File) error { return nil })
	}
	return cannotWrite(path, err)
}

func replaceIn(root *os.Root, name string, data []byte, mode fs.FileMode, flush func(*os.File) error) error {
	if info, err := root.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	temporary := ".gpusensor-" + rand.Text() + ".tmp"
	f, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Chmod(mode), flush(f), f.Close()); err == nil {
		err = root.Rename(temporary, name)
	}
	if err != nil {
		_ = root.Remove(temporary)
	}
	return err
}

func cannotWrite(path string, err error) error {
	if err == nil {
		return nil
	}
	if cause, ok := errors.AsType[syscall.Errno](err); ok {
		err = cause // the temporary name would only confuse
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
