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

// Hold marks this process as a user of the driver, until the process is really gone. The mark is
// a shared lock on run_dir, which any user may take. The zero value holds nothing yet.
type Hold struct {
	dir  *os.File
	info os.FileInfo
}

// Renew makes the mark if there is none, or if the directory has been replaced. It reports whether it had to try.
func (h *Hold) Renew(run safefs.Dir) bool {
	info, err := os.Stat(run.Path)
	if err == nil && h.dir != nil && os.SameFile(info, h.info) {
		return false
	}
	_ = h.dir.Close()
	*h = Hold{}
	if dir, err := run.OpenFile(".", os.O_RDONLY, 0); err == nil && syscall.Flock(int(dir.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		*h = Hold{dir, info}
	} else {
		_ = dir.Close()
	}
	return true
}

// AwaitRelease returns once no process holds the driver.
func AwaitRelease(ctx context.Context, run safefs.Dir) error {
	dir, err := run.OpenFile(".", os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return safefs.Lock(ctx, dir)
}
