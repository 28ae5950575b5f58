package assign

import (
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/socket"
)

const (
	// yieldTime is the longest that a job waits for those that span hosts.
	yieldTime = 3 * time.Second
	// sameRun is how many seconds earlier such a job may have been dispatched, and still be on its way.
	sameRun = 5
)

// SetAside applies, from within the sensor, for a parallel job whose script runs on another host. Its tasks may come much later.
func SetAside(job spool.Task, common string, settings config.Settings, screen spool.Screen) error {
	c := &client{cell: &gridengine.Cell{Common: common}, task: job, screen: screen, settings: settings}
	if g, _ := job.Granted(); g != nil || !mayAsk(job, screen, "") {
		return nil
	}
	c.ask = c.askSensor
	a, err := c.applicant()
	if err != nil {
		return err
	}
	placed, err := c.cell.Placed(settings.Report.Host)
	if own := find(placed, job); err == nil && own.Slots > 0 && !own.Master {
		a.Slots = own.Slots
		_, err = c.apply(a, nil)
	}
	return err
}

func find(placed []gridengine.Placed, job spool.Task) gridengine.Placed {
	if at := slices.IndexFunc(placed, func(p gridengine.Placed) bool { return p.Name == job.Name }); at >= 0 {
		return placed[at]
	}
	return gridengine.Placed{}
}

// askInTurn lets the jobs that span hosts go first. The scheduler books gpu_per_slot apart, so one run can promise
// a card to such a job and to this one. This one comes sooner, and can be requeued; a task cannot.
func (c *client) askInTurn(a socket.Applicant) (socket.Reply, error) {
	if !a.Spread && a.Trouble == "" {
		placed, _ := c.cell.Placed(c.task.Config("host")) // without it, the first to come is served
		since := find(placed, c.task).Started - sameRun
		ahead := func(p gridengine.Placed) bool { return p.Slots > 0 && p.Started >= since && c.awaitsCards(p.Name) }
		for deadline := time.Now().Add(yieldTime); slices.ContainsFunc(placed, ahead) && time.Now().Before(deadline); {
			time.Sleep(yieldTime / 100)
		}
	}
	return c.askSensor(a)
}

// awaitsCards errs towards yes for a job that execd does not have yet.
func (c *client) awaitsCards(name string) bool {
	job, err := spool.FindTask(c.task.Spool, name)
	if err != nil {
		return false
	}
	g, _ := job.Granted()
	_, spread, _ := job.Slots()
	return g == nil && spread && mayAsk(job, c.screen, "")
}
