package report

import (
	"regexp"
	"slices"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/why"
	"gpusensor/sensor"
)

// jobsPerCall keeps qstat's output within bounds, which has each job's environment.
const jobsPerCall = 200

var firstTask = regexp.MustCompile(`^1\b`)

// Cell is what the records do not tell. Its zero value is that of a cell that cannot be asked.
type Cell struct {
	Read    bool
	Cards   []Card
	Waiting []Waiting
	Gaps    []records.Gap
}

// Card is one that the cell has now.
type Card struct {
	Host, Model string
	Memory      uint64
}

// Waiting is a GPU job that is in line now.
type Waiting struct {
	sensor.JobInfo
	Number string
	Tasks  int
	Models []string // that could serve it
}

// ReadCell asks the scheduler.
func ReadCell(ge *sge.Cell, gpus *why.Cell) (Cell, error) {
	if err := gpus.Read(); err != nil {
		return Cell{}, err
	}
	c := Cell{Read: true}
	for _, h := range gpus.Hosts() {
		for _, card := range h.Hardware {
			if card.Model != "" {
				c.Cards = append(c.Cards, Card{h.Name, card.Model, card.Size()})
			}
		}
		for _, card := range h.Cards {
			if len(h.Hardware) == 0 && card.Model != "" { // it is down, and known by its capacity
				c.Cards = append(c.Cards, Card{Host: h.Name, Model: card.Model})
			}
		}
	}
	jobs := slices.DeleteFunc(gpus.Jobs().InLine(), func(job sge.Job) bool { return !gpus.AsksForGPUs(job) })
	begun := map[string]bool{}
	for i, models := range gpus.Models(jobs) {
		c.Waiting = append(c.Waiting, Waiting{Number: jobs[i].Number, Tasks: jobs[i].CountTasks(), Models: models})
		begun[jobs[i].Number] = !firstTask.MatchString(jobs[i].Tasks)
	}
	for some := range slices.Chunk(c.Waiting, jobsPerCall) {
		var numbers []string
		for _, job := range some {
			numbers = append(numbers, job.Number)
		}
		details, err := ge.Details(numbers)
		if err != nil {
			return Cell{}, err
		}
		for i := range some {
			if some[i].JobInfo = sge.ParseJobInfo(details[some[i].Number]); some[i].Throttled {
				some[i].Tasks = 1
			}
		}
	}
	c.Waiting = slices.DeleteFunc(c.Waiting, func(job Waiting) bool { return job.Throttled && begun[job.Number] })
	return c, nil
}
