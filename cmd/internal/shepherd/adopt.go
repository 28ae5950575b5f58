package shepherd

import (
	"cmp"
	"errors"

	"gpusensor/cmd/internal/fence"
	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

// Adopt puts a login of a user's into the job of theirs that was last granted cards here, or else closes all cards to it.
// host is what the sensor last said, or nil. root is sysfs_root.
func Adopt(login int, user string, host *state.Published, root string) error {
	if host == nil || host.Spool == "" {
		return fence.Close(login)
	}
	dir := safefs.Dir{Path: host.Spool, Trust: safefs.Trust{Common: host.Common}}
	if _, adopted, found := spool.OwnTask(dir); found && !adopted {
		return nil // a job's own sshd
	}
	var newest sensor.Job
	jobs, err := new(spool.Reader).Jobs(dir)
	for _, j := range jobs {
		if j.Info.Owner == user && j.Grant != nil && len(j.Grant.Devices) > 0 && j.Serial >= newest.Serial {
			newest = j
		}
	}
	if newest.ID != "" {
		if err = adoptInto(spool.Task{Spool: dir, Name: newest.ID}, newest.Serial, login, host.PID, root); err == nil {
			return nil
		}
	}
	return errors.Join(err, fence.Close(login))
}

func adoptInto(task spool.Task, serial int64, login, sensorPID int, root string) error {
	if stat, _ := proc.ReadStat(sensorPID); stat.Command == "" {
		return errors.New("no sensor runs, which would take the cards back at the job's end")
	}
	g, err := task.Granted()
	if g == nil {
		return cmp.Or(err, errors.New("the job has ended"))
	}
	open, err := fence.Openings(*g)
	if err != nil {
		return err
	}
	return fence.Adopt(login, sensorPID, spool.LoginName(task.Name, serial), open, root)
}
