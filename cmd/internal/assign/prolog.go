package assign

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/local"
	"gpusensor/cmd/internal/proc"
)

// Prolog admits the job whose spool directory is dir, in a cell that version 0.1 set up. The remarks are for its owner.
func Prolog(src config.Source, dir string, relayed bool) (remarks []string, err error) {
	remarks, err = prolog(src, dir, relayed)
	return remarks, explain(err, src.Defaults().Report.Host)
}

func prolog(src config.Source, dir string, relayed bool) (remarks []string, err error) {
	cell, err := gridengine.Open()
	if err != nil {
		return nil, err
	}
	task, err := enter(cell, dir, relayed)
	if err != nil {
		return nil, err
	}
	h, settingsErr := local.Open(src)
	h.Spool = task.Spool.Path
	c := &client{cell: cell, task: task, settings: h.Settings, settingsErr: settingsErr, screen: NewScreen(gridengine.Complexes{}, h.Report)}
	if _, done, err := c.inherit(); done {
		return nil, err // a host runs both hooks while setup moves it to shepherd_cmd
	}
	c.ask = c.askSensor
	if h.Running && !h.Latest.Listens {
		c.ask = standIn{h, task}.ask
	}

	stored := spool.LoadScreen(task.Spool)
	if stored != nil {
		c.screen = *stored
	}
	a, err := c.applicant()
	if err != nil && (stored != nil || settingsErr == nil) && !mayAsk(task, c.screen, BeforeName) {
		return nil, c.export(c.grantNothing())
	}
	// The sensor's screen may be late or missing, and broken settings may hide a renamed consumable.
	for _, r := range a.Resources {
		if r.Consumable != 0 && (r.Name == h.Report.Consumable || strings.Contains(strings.ToLower(r.Name), "gpu")) {
			c.screen.Names = append(c.screen.Names, r.Name)
		}
	}
	g, err := c.apply(a, err)
	if err != nil {
		return nil, err
	}
	if g != nil {
		g.Fenced = false // only the shepherd's launcher raises one
	}
	return c.remarks(a), c.export(g)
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
	if !relayed && !slices.Contains(proc.Lineage(), task.Shepherd()) {
		return task, fmt.Errorf("%s is the directory of another job", task.Path())
	}
	if os.Geteuid() != 0 {
		return task, nil
	}
	admin, err := cell.AdminUser()
	if err != nil {
		return task, err
	}
	return task, become(admin)
}
