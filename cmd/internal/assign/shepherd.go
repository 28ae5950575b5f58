package assign

import (
	"errors"
	"os"
	"syscall"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
)

// Shepherd admits the task whose directory is the working directory. It runs before the task's
// shepherd, with execd's environment.
func Shepherd(src config.Source, screen spool.Screen) error {
	// execd leaves root as the real user, which Grid Engine's commands would take for a set-user-id trick.
	uid, gid := os.Geteuid(), os.Getegid()
	if err := errors.Join(syscall.Setregid(gid, gid), syscall.Setreuid(uid, uid)); err != nil {
		return err
	}
	cell, err := gridengine.Open()
	if err != nil {
		return err
	}
	task, err := spool.WorkingTask(cell.Trust())
	if err != nil {
		return err
	}
	c := &client{cell: cell, task: task, screen: screen}
	c.ask, src.Host = c.askSensor, task.Config("host")
	done, err := c.inherit()
	if !done {
		c.settings, c.settingsErr = src.Load()
		err = c.apply(c.applicant())
	}
	return explain(err, src.Defaults().Report.Host)
}
