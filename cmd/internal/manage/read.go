package manage

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/why"
	"gpusensor/format/loadvalue"
)

// cell is all that the duties go by.
type cell struct {
	config.Duties
	now      time.Time
	interval time.Duration // the sensors'
	last     Pass
	hosts    []*cluster.Host
	// troubles have kept single duties from reading all that they need. Those then do less, and the others go on.
	troubles []error

	jobs    sge.Listing
	gpuJobs map[string]bool // by number
	weights sge.Weights

	// line has the waiting jobs that are next for the hosts that share cards, in the order of priority.
	line    []waiting
	pending map[string]bool // by number, whether in line or not

	hours  map[string]float64 // of GPUs, by user; nil if they are not needed or not known
	owners []owner
	guests map[string][]sge.Job // by host
	barred map[string]time.Time // as in Pass
	idlers []idler
	due    []*cluster.Host // for setup
	setup  Setup
}

func read(ge *sge.Cell, settings config.Settings, now time.Time) (*cell, error) {
	c := &cell{Duties: settings.Duties, now: now, interval: settings.Interval, last: LastPass(ge), pending: map[string]bool{}, gpuJobs: map[string]bool{}}
	gpus, err := why.Open(ge, settings.Report)
	if err != nil {
		return nil, err
	}
	needsJobs := c.Any() || len(c.last.Given) > 0
	if !needsJobs {
		if err := gpus.ReadBriefly(); err != nil {
			return nil, err
		}
		needsJobs = slices.ContainsFunc(gpus.Hosts(), (*cluster.Host).Shares)
	}
	if needsJobs {
		if err := gpus.Read(); err != nil {
			return nil, err
		}
	}
	c.hosts, c.jobs = gpus.Hosts(), gpus.Jobs()
	if !needsJobs && settings.Records().Path != "" {
		if c.jobs, err = ge.Listing(gpus.Complexes, "-u", "*", "-s", "h"); err != nil {
			return nil, err
		}
	}
	for _, job := range slices.Concat(c.jobs.Waiting, c.jobs.Running) {
		c.gpuJobs[job.Number] = gpus.AsksForGPUs(job)
	}
	if slices.ContainsFunc(c.hosts, (*cluster.Host).Shares) {
		if gpus.Complexes.Rows.Get(loadvalue.KeepName) == "" {
			return nil, fmt.Errorf("the cell has no complex %s: run gpusensor setup --apply", loadvalue.KeepName)
		}
		if err := c.lineUp(c.jobs.InLine(), gpus); err != nil {
			return nil, err
		}
	}
	var scheduler sge.Object
	if c.GiveTickets() {
		if _, scheduler, err = ge.Configuration(); err != nil {
			return nil, err
		}
		c.weights = sge.ReadWeights(scheduler.Get)
	}
	folder := &records.Folder{Path: settings.Records().Path, Rates: settings.Rates}
	c.troubles = []error{
		c.readUse(folder), c.readOwners(gpus, ge, scheduler), c.readIdlers(folder, gpus), c.readDue(ge),
	}
	return c, nil
}

var errNoRecords = errors.New(`fair_share and idle_action go by the job records, but records_dir is "off"`)
