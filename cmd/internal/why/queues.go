package why

import (
	"fmt"
	"slices"

	"gpusensor/cmd/internal/sge"
)

// queuesFor returns each candidate's queues that the job's other requests allow.
func (c *Cell) queuesFor(job sge.Job, a ask, candidates []*host) (map[*host][]sge.Queue, error) {
	queues := map[*host][]sge.Queue{}
	if len(candidates) == 0 {
		return queues, nil
	}
	up := candidates[max(slices.IndexFunc(candidates, func(h *host) bool { return !h.Unheard }), 0)]
	// A queue takes no job that leaves out a FORCED complex, and only the scheduler knows which has a value that the site sets by hand.
	decides := func(r sge.Resource) bool {
		return c.Complexes.Column(r.Name, sge.ColumnRequestable) == "FORCED" || !slices.ContainsFunc(candidates, func(h *host) bool { return h.policy.Own.Get(r.Name) == "" })
	}
	master := job
	if len(job.MasterQueues) > 0 {
		master.Queues = job.MasterQueues
	}
	names, err := c.selectWith(master, up, decides)
	// The script's host must meet the requests of the tasks too.
	if !slices.ContainsFunc(candidates, func(h *host) bool {
		return slices.ContainsFunc(names, func(queue string) bool { return sge.HostOf(queue) == h.Name })
	}) {
		return queues, err
	}
	if len(job.MasterQueues) > 0 && a.spreads() {
		names, err = c.selectWith(job, up, decides)
	}
	admits := make(map[string]bool, len(names))
	for _, name := range names {
		admits[name] = true
	}
	for _, h := range candidates {
		queues[h] = slices.DeleteFunc(slices.Clone(h.Queues), func(q sge.Queue) bool { return !admits[q.Name+"@"+h.Name] })
	}
	return queues, err
}

// selectWith asks which queue instances admit a job, with only some of its requests for GPUs. The host tells which others are load values.
func (c *Cell) selectWith(job sge.Job, h *host, counts func(sge.Resource) bool) ([]string, error) {
	ours := slices.DeleteFunc(c.Ours(job.Resources), func(r sge.Resource) bool {
		return !counts(r) && c.Complexes.Column(r.Name, sge.ColumnRequestable) != "FORCED"
	})
	job.Resources = slices.DeleteFunc(slices.Clone(job.Resources), c.isOurs)
	key := fmt.Sprint(job.Options(), ours, job.Owner, job.PE)
	if names, known := c.selected[key]; known {
		return names, nil
	}
	if len(job.Resources) > 0 {
		job = c.scheduler.WithoutLoads(job, h.Name)
	}
	job.Resources = append(job.Resources, ours...)
	names, err := c.scheduler.Select(job)
	if err == nil {
		c.selected[key] = names
	}
	return names, err
}
