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

// HoldDriver marks this process as a user of the driver until the file is closed or the process
// is really gone. The mark is a shared lock on the directory, which any user may take.
// It returns nil if the mark cannot be made now.
func HoldDriver(runDir string) *os.File {
	dir, err := os.Open(runDir)
	if err != nil {
		return nil
	}
	if syscall.Flock(int(dir.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil {
		_ = dir.Close()
		return nil
	}
	return dir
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
