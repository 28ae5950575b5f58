package htcondor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"gpusensor/cmd/internal/safefile"
)

const (
	reconfigTimeout = 20 * time.Second
	// reconfigTime is what the startd is given to act, since condor_reconfig returns before it has.
	reconfigTime = 2 * time.Second
	offlineMacro = "GPUSENSOR_OFFLINE"
)

func offlineFile(runDir string) string { return filepath.Join(runDir, "condor-offline.conf") }

// hasOfflineList reports whether a monitor has ever had to write the list since boot.
func hasOfflineList(runDir string) bool {
	_, err := os.Stat(offlineFile(runDir))
	return err == nil
}

// offlineList takes devices out of matching by the one method that works: a knob, and a reconfig.
type offlineList struct {
	known bool // what the startd has
	ids   string
	sent  time.Time
}

// sync reports whether the startd is sure to have this list. It tries again at each call until then.
func (o *offlineList) sync(runDir string, offline []string) (ready bool, err error) {
	ids := strings.Join(offline, ", ")
	o.known = o.known || o.sent.IsZero() && !hasOfflineList(runDir)
	if !o.known || ids != o.ids {
		o.known, o.ids, o.sent = false, ids, time.Now()
		if err := safefile.Replace(offlineFile(runDir), fmt.Appendf(nil, "%s = %s\n", offlineMacro, ids), 0o644); err != nil {
			return ids == "" && !hasOfflineList(runDir), err
		}
		if err := reconfigure(); err != nil {
			return ids == "", err
		}
		o.known, o.sent = true, time.Now()
	}
	return time.Since(o.sent) > reconfigTime, nil
}

func reconfigure() error {
	ctx, cancel := context.WithTimeout(context.Background(), reconfigTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "condor_reconfig", "-daemon", "startd")
	cmd.WaitDelay = time.Second
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("condor_reconfig: %w: %s", err, strings.Join(strings.Fields(string(out)), " "))
	}
	return nil
}
