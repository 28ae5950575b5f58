package why

import (
	"fmt"
	"regexp"
	"slices"

	"gpusensor/cmd/internal/sge"
)

// blame is the quotas' rules that the scheduler holds against a job.
type blame struct {
	all  []string // but for those of the book
	book bool     // which usually says only that the cards are taken
}

// blame adds to the messages that the scheduler has left with a job.
func (c *Cell) blame(job sge.Job, messages string) blame {
	// Only the scheduler knows of a rule under which nothing runs. Neither command changes or submits anything.
	command := slices.Concat([]string{"qsub", "-w", "p", "-b", "y"}, job.Options(), parallel(job), []string{"true"})
	if job.Number != "" {
		command = []string{"qalter", "-w", "p", job.Number}
	}
	out, err := c.scheduler.Run(command[0], command[1:]...)
	return blame{
		slices.DeleteFunc(sge.ExceededQuotas(fmt.Sprintln(messages, out, err)), sge.KeepsBook),
		slices.ContainsFunc(sge.ExceededQuotas(fmt.Sprintln(out, err)), sge.KeepsBook),
	}
}

// quotas describes the site's limits that the job would exceed now.
func (c *Cell) quotas(job sge.Job, a ask, candidates []*host, b blame) (lines []string) {
	out, _ := c.once("qquota", "-u", job.Owner, "-xml")
	blamed := slices.DeleteFunc(slices.Clone(b.all), sge.IsOwnQuota) // a way that is closed in one queue may be open in the next
	unexplained := slices.Clone(blamed)
	for _, q := range sge.ParseQuotas(out) {
		explain := func() { unexplained = slices.DeleteFunc(unexplained, func(name string) bool { return name == q.Name }) }
		if !slices.ContainsFunc(candidates, func(h *host) bool { return q.MayCover(h.Name) }) {
			explain()
			continue
		}
		if !q.ForAllJobs() && !slices.Contains(blamed, q.Name) {
			continue
		}
		for _, limit := range q.Limits {
			most, limited := sge.ParseNumber(limit.Most)
			used, _ := sge.ParseNumber(limit.Used)
			at := slices.IndexFunc(a.Resources, func(r sge.Resource) bool { return r.Name == limit.Name })
			if limited && at >= 0 && used+a.Resources[at].Amount(a.Slots, false) > most {
				lines = append(lines, fmt.Sprintf("%s allows %s=%s, and %s is in use", q.Name, limit.Name, trimZeros(limit.Most), trimZeros(limit.Used)))
				explain()
			}
		}
	}
	for _, name := range unexplained {
		lines = append(lines, name+" does not allow the job, says the scheduler")
	}
	return lines
}

var zeros = regexp.MustCompile(`\.0+([A-Za-z]?)$`)

func trimZeros(amount string) string { return zeros.ReplaceAllString(amount, "$1") }

func parallel(job sge.Job) []string {
	if job.PE == "" {
		return nil
	}
	return []string{"-pe", job.PE, fmt.Sprint(job.Slots, "-", job.MostSlots)}
}
