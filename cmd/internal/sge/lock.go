package sge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"gpusensor/cmd/internal/safefs"
)

const lockFile = "gpusensor-setup.lock"

// Lock waits until no run of setup or manage changes the cell. Two would each write their undo log without the other's entries.
func (c *Cell) Lock(wait time.Duration) (unlock func(), err error) {
	dir := c.Files()
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	for {
		var f *os.File
		// The admin user owns the lock file, so that both that user and root can open it.
		if err := dir.AsOwner(func() (err error) {
			f, err = dir.Trust.OpenLock(dir.Join(lockFile))
			return err
		}); err != nil {
			return nil, err
		}
		if err := safefs.Lock(ctx, f); err != nil {
			return nil, errors.Join(fmt.Errorf("another run of setup or manage has not ended: %w", err), f.Close())
		}
		// The holder removes the file, so that an undo leaves nothing behind.
		held, heldErr := f.Stat()
		if named, err := os.Stat(f.Name()); err == nil && heldErr == nil && os.SameFile(held, named) {
			return func() {
				_ = dir.AsOwner(func() error { return dir.Remove(lockFile) }) // a leftover lock file does no harm
				f.Close()
			}, nil
		}
		f.Close()
	}
}
