package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
)

const (
	lockFile = "gpusensor-setup.lock"
	lockWait = 30 * time.Minute
)

// lock waits until no other run changes the cell. Two would each write the record without the other's entries.
func lock(cell *sge.Cell, out io.Writer) (unlock func(), err error) {
	dir := cell.Files()
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	notice := time.AfterFunc(time.Second/4, func() { fmt.Fprintf(out, "# waiting up to %v for another run of setup to end\n", lockWait) })
	defer notice.Stop()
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
			return nil, errors.Join(fmt.Errorf("another run of setup has not ended: %w", err), f.Close())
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
