package state

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"gpusensor/cmd/internal/safefile"
	"gpusensor/sensor"
)

// Pause keeps every gpusensor process on the host away from the driver for a while.
type Pause struct {
	By    string    `json:"by"`
	Until time.Time `json:"until"`
}

func pauseFile(runDir string) string { return filepath.Join(runDir, "pause.json") }

// Paused returns what to report in place of a reading, or nil if no pause is in force.
// A damaged record is no pause, since it could never end by itself.
func Paused(runDir string) *sensor.Reading {
	p, _ := Load[Pause](pauseFile(runDir))
	now := time.Now()
	if p == nil || !now.Before(p.Until) {
		return nil
	}
	reason := fmt.Sprintf("paused by %s until %s", p.By, p.Until.UTC().Format(time.RFC3339))
	return &sensor.Reading{Time: now, Driver: sensor.Driver{Status: sensor.Paused, Reason: reason}}
}

// SavePause begins or prolongs a pause.
func SavePause(runDir string, p Pause) error { return SaveUntilReboot(pauseFile(runDir), p) }

// RemovePause ends a pause.
func RemovePause(runDir string) error { return remove(pauseFile(runDir)) }

// Hold marks this process as a user of the driver, until the process is really gone. The mark is
// a shared lock on run_dir, which any user may take. The zero value holds nothing yet.
type Hold struct {
	dir  *os.File
	info os.FileInfo
}

// Renew makes the mark if there is none, or if the directory has been replaced. It reports whether it had to try.
func (h *Hold) Renew(runDir string) bool {
	info, err := os.Stat(runDir)
	if err == nil && h.dir != nil && os.SameFile(info, h.info) {
		return false
	}
	_ = h.dir.Close()
	*h = Hold{}
	if dir, err := os.Open(runDir); err == nil && syscall.Flock(int(dir.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		*h = Hold{dir, info}
	} else {
		_ = dir.Close()
	}
	return true
}

// AwaitRelease returns once no process holds the driver.
func AwaitRelease(ctx context.Context, runDir string) error {
	dir, err := os.Open(runDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return safefile.Lock(ctx, dir)
}
