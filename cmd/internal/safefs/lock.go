package safefs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// OpenLock opens or creates a lock file that no other user can open, and so none can hold.
func (t Trust) OpenLock(path string) (*os.File, error) {
	if err := t.CheckParent(path); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.Mode() != 0o600 {
		err = fmt.Errorf("%s is not a private file: remove it", path)
	}
	if err == nil {
		err = t.checkElement(path, info, false)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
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
