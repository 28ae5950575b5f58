package state

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/sensor"
)

// Pause keeps every gpusensor process on the host away from the driver for a while.
type Pause struct {
	By    string    `json:"by"`
	Until time.Time `json:"until"`
}

const pauseFile = "pause.json"

// LoadPause returns the stored pause, or nil. A damaged record is none, since it could never end by itself.
func LoadPause(run safefs.Dir) *Pause {
	p, _ := Load[Pause](run, pauseFile)
	return p
}

// Paused returns what to report in place of a reading, or nil if no stored pause is in force.
func Paused(run safefs.Dir) *sensor.Reading { return LoadPause(run).Reading() }

// Reading is Paused for this pause, which may be nil.
func (p *Pause) Reading() *sensor.Reading {
	now := time.Now()
	if p == nil || !now.Before(p.Until) {
		return nil
	}
	reason := fmt.Sprintf("paused by %s until %s", p.By, p.Until.UTC().Format(time.RFC3339))
	return &sensor.Reading{Time: now, Driver: sensor.Driver{Status: sensor.Paused, Reason: reason}}
}

// SavePause begins or prolongs a pause.
func SavePause(run safefs.Dir, p Pause) error { return SaveUntilReboot(run, pauseFile, p) }

// RemovePause ends a pause.
func RemovePause(run safefs.Dir) error { return run.Remove(pauseFile) }

// HoldFile is in run_dir, and only those who may write there can open it.
const HoldFile = "driver.lock"

// Hold marks this process as a user of the driver, until the process is really gone. The mark is a shared lock on
// HoldFile, or for an ordinary user on run_dir. The zero value holds nothing yet.
type Hold struct {
	dir  string
	file *os.File
	info os.FileInfo
}

// Renew makes the mark if there is none, or if its file has been replaced. It reports whether it had to try.
func (h *Hold) Renew(run safefs.Dir) bool {
	if h.file != nil && h.dir == run.Path {
		if info, err := os.Stat(h.file.Name()); err == nil && os.SameFile(info, h.info) {
			return false
		}
	}
	_ = h.file.Close()
	*h = Hold{}
	f, err := openHoldFile(run)
	if err != nil {
		f, err = run.OpenFile(".", os.O_RDONLY, 0)
	}
	if err == nil && syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		info, _ := f.Stat()
		*h = Hold{run.Path, f, info}
	} else {
		_ = f.Close()
	}
	return true
}

// openHoldFile leaves it to the owner of run_dir, which may be HTCondor's account.
func openHoldFile(run safefs.Dir) (f *os.File, err error) {
	err = run.AsOwner(func() (err error) {
		f, err = run.Trust.OpenLock(run.Join(HoldFile))
		return err
	})
	return f, err
}

// AwaitRelease returns once no process of a trusted account holds the driver.
func AwaitRelease(ctx context.Context, run safefs.Dir) error {
	f, err := openHoldFile(run)
	if err != nil {
		return AwaitUsers(ctx, run) // where it cannot be made, all have locked the directory
	}
	defer f.Close()
	return safefs.Lock(ctx, f)
}

// AwaitUsers does the same for the others.
func AwaitUsers(ctx context.Context, run safefs.Dir) error {
	dir, err := run.OpenFile(".", os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return safefs.Lock(ctx, dir)
}
