package htcondor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"gpusensor/cmd/internal/safefs"
)

const (
	reconfigTimeout = 20 * time.Second
	// reconfigTime is what the startd is given to act, since condor_reconfig returns before it has.
	reconfigTime = 2 * time.Second
	offlineFile  = "condor-offline.conf"
	offlineMacro = "GPUSENSOR_OFFLINE"
)

// hasOfflineList reports whether a monitor has ever had to write the list since boot.
func hasOfflineList(run safefs.Dir) bool {
	_, err := os.Stat(run.Join(offlineFile))
	return err == nil
}

// offlineList takes devices out of matching by the one method that works: a knob, and a reconfig.
type offlineList struct {
	known bool // what the startd has
	ids   string
	sent  time.Time
}

// sync reports whether the startd is sure to have this list. It tries again at each call until then.
func (o *offlineList) sync(run safefs.Dir, offline []string) (ready bool, err error) {
	ids := strings.Join(offline, ", ")
	o.known = o.known || o.sent.IsZero() && !hasOfflineList(run)
	if !o.known || ids != o.ids {
		o.known, o.ids, o.sent = false, ids, time.Now()
		if err := run.Replace(offlineFile, fmt.Appendf(nil, "%s = %s\n", offlineMacro, ids), 0o644); err != nil {
			return ids == "" && !hasOfflineList(run), err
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
