package request

import (
	"math"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/sensor"
)

// Job is a job, or a task of one, that is about to start.
type Job struct {
	Task      string         `json:"task"` // its directory below active_jobs
	Resources []sge.Resource `json:"resources,omitempty"`
	Info      sensor.JobInfo `json:"info,omitzero"`
	Slots     int            `json:"slots,omitempty"`   // on this host
	Remote    bool           `json:"remote,omitempty"`  // its script runs on another host
	Spread    bool           `json:"spread,omitempty"`  // it has slots on several hosts
	HasHGR    bool           `json:"has_hgr,omitempty"` // the scheduler sets SGE_HGR_<consumable>
	IDs       sge.Map        `json:"ids,omitempty"`     // granted on this host, if the consumable is an RSMAP
	Parts     bool           `json:"parts,omitempty"`   // other hosts share their cards, so a fraction of one is served here too
	Trouble   string         `json:"trouble,omitempty"` // why its requests are not known
	// Joins is set by a task whose job has its grant already. Nothing else is, but Task.
	Joins bool `json:"joins,omitempty"`
	// Reservation is its -ar.
	Reservation string `json:"reservation,omitempty"`
	// Awaits names the jobs that manage has requeued for it. Its owner can forge that, and gains only a wait.
	Awaits []string `json:"awaits,omitempty"`
}

// AwaitsName is the variable of a job's context that has Awaits, with blanks between.
const AwaitsName = "gpusensor_awaits"

const longestAwaits = 16 << 10

// glanceTime is how long qmaster is waited for on behalf of a job that seems to want no card.
const glanceTime = 2 * time.Second

// Read asks qmaster for a task's requests. With an error, it returns as much as it has learnt.
func Read(cell sge.Cell, task spool.Task, names spool.GPUNames, settings config.Settings) (job Job, err error) {
	job, host := Job{Task: task.Name, Remote: task.Remote()}, settings.Report.Host
	cell.Timeout, cell.OutputLimit = settings.Timeout, sge.HostOutputLimit
	if !MayAsk(task, names, BeforeName) {
		cell.Timeout = min(cell.Timeout, glanceTime)
	}
	out, err := cell.Run("qstat", "-j", task.Number(), "-xml")
	if err == nil {
		job.Info, job.Reservation = sge.ParseJobInfo(out), sge.ParseReservationID(out)
		job.Resources, err = sge.ParseHardRequests(out)
		if awaits := sge.ParseContext(out, AwaitsName); len(awaits) <= longestAwaits {
			job.Awaits = strings.Fields(awaits)
		}
	}
	granted := sge.ParseGranted(out, task.Index(), host)
	if err == nil && granted.Listed {
		count := granted.Of(settings.Report.Consumable)
		job.Resources, job.IDs, job.HasHGR = granted.Settle(job.Resources), count.IDs, count.Amount > 0
	}
	if err == nil && names.Defaults {
		var complexes sge.Complexes
		complexes, err = cell.Complexes()
		job.Resources = complexes.WithDefaults(job.Resources)
	}
	if err != nil {
		return job, err
	}
	if slices.ContainsFunc(job.Resources, func(r sge.Resource) bool { return r.Consumable != 0 && r.Number != math.Trunc(r.Number) }) {
		job.Parts = cell.ServesParts(host)
	}
	if job.Remote && task == task.Job() { // no task has come yet, whose files would tell
		return job, job.place(granted.Placement, task, host)
	}
	job.Slots, job.Spread, err = task.Slots()
	return job, err
}

func (j *Job) place(p sge.Placement, task spool.Task, host string) (err error) {
	if p.Slots == 0 {
		p, err = task.Placement(host)
	}
	j.Slots, j.Spread, j.Remote = p.Slots, true, !p.Master
	return err
}
