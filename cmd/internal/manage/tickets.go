package manage

import (
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/sge"
)

const (
	// ticketStep is no round number, so that no operator gives a multiple of it by chance.
	ticketStep  = 101
	jobsPerCall = 1000
)

// setTickets gives some jobs so many override tickets.
type setTickets struct {
	tickets int
	jobs    []string
}

func (s setTickets) carryOut(ge *sge.Cell, _ *Pass) error {
	for jobs := range slices.Chunk(s.jobs, jobsPerCall) {
		if _, err := ge.Run("qalter", "-ot", strconv.Itoa(s.tickets), strings.Join(jobs, ",")); unlessGone(err) != nil {
			return err
		}
	}
	return nil
}

// unlessGone drops the error about a job that has ended since the pass read the cell.
func unlessGone(err error) error {
	if err != nil && (strings.Contains(err.Error(), "does not exist") || strings.Contains(err.Error(), "invalid queue or job")) {
		return nil
	}
	return err
}

// hasGiven reports whether a job's tickets are from manage.
func (p *Pass) hasGiven(job sge.Job) bool { return slices.Contains(p.Given[job.Owner], job.Tickets) }

// mayAlter is false for a job whose tickets an operator has given.
func (c *cell) mayAlter(job sge.Job) bool { return job.Tickets == 0 || c.last.hasGiven(job) }

// gives notes tickets that are about to be given.
func (p *Pass) gives(owner string, tickets int) {
	if tickets > 0 && !slices.Contains(p.Given[owner], tickets) {
		p.Given[owner] = append(p.Given[owner], tickets)
	}
}

// givenStill returns the part of the last pass's Given that some job has.
func (c *cell) givenStill() map[string][]int {
	still := Pass{Given: map[string][]int{}}
	for _, job := range slices.Concat(c.jobs.Waiting, c.jobs.Running) {
		if c.last.hasGiven(job) {
			still.gives(job.Owner, job.Tickets)
		}
	}
	return still.Given
}

// Retire takes back all tickets, for a cell in which no pass will follow. Its caller holds the cell's lock.
func Retire() error {
	ge, err := sge.Open()
	if err != nil {
		return err
	}
	last := LastPass(ge)
	if len(last.Given) == 0 {
		return nil
	}
	jobs, err := ge.Listing(sge.Complexes{}, sge.AllJobs...)
	if err != nil {
		return err
	}
	var back setTickets
	for _, job := range slices.Concat(jobs.Waiting, jobs.Running) {
		if last.hasGiven(job) {
			back.jobs = append(back.jobs, job.Number)
		}
	}
	back.jobs = slices.Compact(slices.Sorted(slices.Values(back.jobs)))
	if err := back.carryOut(ge, nil); err != nil {
		return err
	}
	return Pass{Time: last.Time, Host: last.Host}.save(ge)
}
