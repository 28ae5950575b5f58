package manage

import (
	"slices"
	"strings"

	"gpusensor/cmd/internal/records"
)

// followHolds returns the GPU jobs that were held at the last pass and are no longer. Grid Engine keeps no trace of that, and the report counts a wait from then.
func followHolds(c *cell, next *Pass) (releases []records.Release) {
	held, inLine := map[string]bool{}, c.waitingTasks()
	for _, job := range c.jobs.Waiting {
		if c.gpuJobs[job.Number] && strings.Contains(job.State, "h") && inLine[job.Number] == 0 && !held[job.Number] {
			held[job.Number], next.Held = true, append(next.Held, job.Number)
		}
	}
	for _, number := range slices.DeleteFunc(slices.Clone(c.last.Held), func(number string) bool { return held[number] }) {
		releases = append(releases, records.Release{Version: records.Version, Job: number, Time: c.last.Time})
	}
	return releases
}
