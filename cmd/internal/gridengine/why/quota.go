package why

import (
	"fmt"
	"slices"

	"gpusensor/cmd/internal/gridengine"
)

// quotas describes the limits on GPUs that the job would exceed. messages are those that the scheduler has left with it.
func (c *Cell) quotas(job gridengine.Job, a ask, messages string) (lines []string) {
	out, _ := c.scheduler.Run("qconf", "-srqs") // which fails if there is none
	rules := slices.DeleteFunc(gridengine.ParseQuotas(out), func(q gridengine.Quota) bool {
		return !slices.ContainsFunc(a.Resources, func(r gridengine.Resource) bool { return q.Limits.Get(r.Name) != "" })
	})
	if len(rules) == 0 {
		return nil
	}
	// Only the scheduler knows whom a rule is for. Neither command changes or submits anything.
	var err error
	if job.Number != "" {
		out, err = c.scheduler.Run("qalter", "-w", "p", job.Number)
	} else {
		out, err = c.scheduler.Run("qsub", slices.Concat([]string{"-w", "p", "-b", "y"}, job.Options(), parallel(job), []string{"true"})...)
	}
	blamed := gridengine.ExceededQuotas(fmt.Sprintln(messages, out, err))
	out, _ = c.scheduler.Run("qquota", "-u", job.Owner, "-xml")
	use := gridengine.ParseQuotaUse(out)

	for _, q := range rules {
		for _, r := range a.Resources {
			limit, limited := gridengine.ParseNumber(q.Limits.Get(r.Name))
			used, inUse := gridengine.ParseNumber(use[q.Name].Get(r.Name))
			switch asked := r.Amount(a.Slots, false); {
			case !limited, !inUse && !slices.Contains(blamed, q.Name):
			case asked > limit:
				lines = append(lines, fmt.Sprintf("%s (%s): the request alone is above it", q.Name, q.Text))
			case used+asked > limit:
				lines = append(lines, fmt.Sprintf("%s (%s): %s=%s is in use", q.Name, q.Text, r.Name, use[q.Name].Get(r.Name)))
			}
		}
	}
	return lines
}

func parallel(job gridengine.Job) []string {
	if job.PE == "" {
		return nil
	}
	return []string{"-pe", job.PE, fmt.Sprint(job.Slots, "-", job.MostSlots)}
}
