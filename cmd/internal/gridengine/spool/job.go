package spool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/store"
	"gpusensor/sensor"
)

var jobDirName = regexp.MustCompile(`^([0-9]+)\.[0-9]+$`)

// The pipes by which the prolog's launcher has the sensor start the prolog.
const (
	RelayPipe = "gpusensor.relay" // in the host's directory
	ReplyPipe = "gpusensor.reply" // in the job's
)

// JobDir returns the directory of the job and task that name stands for, such as 12.1.
func JobDir(spool, name string) (string, bool) {
	return filepath.Join(spool, jobsDir, name), jobDirName.MatchString(name)
}

// OwnJob is the job whose prolog this process is.
type OwnJob struct {
	Number   string
	Spool    store.Dir // the host's directory
	dir      string
	shepherd shepherd
}

// Enter makes dir the working directory, and proves that it is this job's: only the admin user
// or root can have made it, and the shepherd that it names started this process. A submitter
// can forge dir. If the sensor has relayed the request, the launcher has made that last check.
func Enter(dir string, trust store.Trust, admin int, relayed bool) (*OwnJob, error) {
	if err := os.Chdir(dir); err != nil {
		return nil, fmt.Errorf("no job directory in SGE_JOB_SPOOL_DIR: %w", err)
	}
	dir, err := syscall.Getwd() // free of links that someone might redirect
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(".")
	if err != nil {
		return nil, err
	}
	name := jobDirName.FindStringSubmatch(filepath.Base(dir))
	if owner, _ := store.Owner(info); name == nil || filepath.Base(filepath.Dir(dir)) != jobsDir || owner != admin && owner != 0 {
		return nil, fmt.Errorf("%s is not a job directory of this cell", dir)
	}
	j := &OwnJob{Number: name[1], Spool: store.Dir{Path: filepath.Dir(filepath.Dir(dir)), Trust: trust}, dir: filepath.Join(jobsDir, name[0])}
	j.shepherd.PID = readNumber(j.Spool, j.dir, "pid")
	if stat, visible := proc.ReadStat(j.shepherd.PID); visible {
		j.shepherd.Started = stat.Started
	}
	if !relayed && !proc.DescendsFrom(j.shepherd.PID) {
		return nil, fmt.Errorf("%s is the directory of another job", dir)
	}
	return j, nil
}

// Slots returns how many slots the job has on this host.
func (j *OwnJob) Slots() (int, error) {
	data, err := j.Spool.Read(filepath.Join(j.dir, "pe_hostfile"), 16<<20)
	return parseSlots(string(data)), err
}

// parseSlots adds up the lines of the first host, which is the one that runs the prolog.
func parseSlots(hostfile string) (slots int) {
	var first string
	for line := range strings.Lines(hostfile) {
		if fields := strings.Fields(line); len(fields) >= 2 && (first == "" || first == fields[0]) {
			first, slots = fields[0], slots+parseNumber(fields[1])
		}
	}
	return max(slots, 1)
}

// LockGrants keeps other prologs from granting until the result is closed, or this process ends.
func (j *OwnJob) LockGrants(ctx context.Context) (io.Closer, error) {
	f, err := j.Spool.Trust.OpenLock(j.Spool.Join("gpusensor.lock"))
	if err != nil {
		return nil, err
	}
	if err := store.Lock(ctx, f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Grant records the grant, and adds NAME=value lines to the job's environment, where the last one for a name wins.
func (j *OwnJob) Grant(g sensor.Grant, variables []string) error {
	if err := store.SaveUntilReboot(j.Spool, filepath.Join(j.dir, grantFile), grantRecord{g, j.shepherd}); err != nil {
		return err
	}
	f, err := j.Spool.OpenFile(filepath.Join(j.dir, "environment"), os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(strings.Join(variables, "\n") + "\n")
	return errors.Join(err, f.Close())
}
