package assign

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/local"
	"gpusensor/cmd/internal/proc"
	"gpusensor/sensor"
)

// Prolog admits the job whose spool directory is dir, in a cell that version 0.1 set up. hint is a remark for its owner.
func Prolog(src config.Source, dir string, relayed bool) (hint string, err error) {
	hint, err = prolog(src, dir, relayed)
	return hint, explain(err, src.Defaults().Report.Host)
}

func prolog(src config.Source, dir string, relayed bool) (hint string, err error) {
	cell, err := gridengine.Open()
	if err != nil {
		return "", err
	}
	task, err := enter(cell, dir, relayed)
	if err != nil {
		return "", err
	}
	h, settingsErr := local.Open(src)
	h.Spool = task.Spool.Path
	c := &client{cell: cell, task: task, settings: h.Settings, settingsErr: settingsErr, screen: NewScreen(gridengine.Complexes{}, h.Report)}
	if done, err := c.inherit(); done {
		return "", err // while setup moves a host to shepherd_cmd, it has both
	}
	if c.ask = c.askSensor; h.Running && !h.Latest.Listens {
		c.ask = standIn{h, task}.ask
	}

	stored := spool.LoadScreen(task.Spool)
	if stored != nil {
		c.screen = *stored
	}
	a, err := c.applicant()
	if err != nil && (stored != nil || settingsErr == nil) && c.plainlyCPUJob() {
		return "", c.startWithout()
	}
	// The sensor's screen may be late or missing, and broken settings may hide a renamed consumable.
	for _, r := range a.Resources {
		if r.Consumable != 0 && (r.Name == h.Report.Consumable || strings.Contains(strings.ToLower(r.Name), "gpu")) {
			c.screen.Names = append(c.screen.Names, r.Name)
		}
	}
	if err := c.apply(a, err); err != nil {
		return "", err
	}
	w, _ := Interpret(a, h.Settings, sensor.Offer{})
	return w.Hint(h.Report.Consumable), nil
}

// plainlyCPUJob is the search that the shepherd's launcher makes.
func (c *client) plainlyCPUJob() bool {
	file, err := c.task.JobFile()
	named := func(name string) bool { return bytes.Contains(file, []byte(name+"\x00")) }
	return err == nil && !c.screen.Defaults && !bytes.Contains(file, []byte("gpu_mig.")) && !slices.ContainsFunc(c.screen.Names, named)
}

// enter finds the job's directory, and gives up root, which the launcher has only for the sake of a site's own prolog.
//
// A submitter can forge dir, so only a trusted account may have made it, and the shepherd that it names
// must have started this process. If the sensor has relayed the request, the launcher has checked that.
func enter(cell *gridengine.Cell, dir string, relayed bool) (task spool.Task, err error) {
	if err := os.Chdir(dir); err != nil {
		return task, fmt.Errorf("no job directory in SGE_JOB_SPOOL_DIR: %w", err)
	}
	if task, err = spool.WorkingTask(cell.Trust()); err != nil {
		return task, err
	}
	if !relayed && !proc.DescendsFrom(task.Shepherd()) {
		return task, fmt.Errorf("%s is the directory of another job", task.Path())
	}
	if os.Geteuid() != 0 {
		return task, nil
	}
	admin, err := cell.Trust().Admin()
	if err != nil {
		return task, err
	}
	ids, _ := admin.GroupIds() // without them a card may be denied, which is reported
	var numbers []int
	for _, id := range append([]string{admin.Uid, admin.Gid}, ids...) {
		n, err := strconv.Atoi(id)
		if err != nil {
			return task, fmt.Errorf("the cell's admin user: %w", err)
		}
		numbers = append(numbers, n)
	}
	return task, errors.Join(syscall.Setgroups(numbers[1:]), syscall.Setgid(numbers[1]), syscall.Setuid(numbers[0]))
}
