package manage

import (
	"fmt"
	"slices"
	"time"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/why"
)

const (
	// mostInspected bounds a pass, since each job that is looked into takes several calls of qmaster.
	mostInspected = 32
	// What holds back mostAlike of a user's jobs, such as a quota, is taken to hold back the like ones too.
	mostAlike = 3
)

// waiting is a job that only cards keep from starting.
type waiting struct {
	number, tasks string
	reserves      bool
	claims        []why.Claim
}

func (w waiting) whole() bool { return w.claims[0].Cards > 0 }

// inspector is the part of why.Cell that lineUp needs.
type inspector interface {
	Claims(sge.Job) []why.Claim
	Prospects(sge.Job, []*cluster.Host, time.Time) (why.Prospects, error)
}

// lineUp finds each host's first whole-card job, and the first share and fraction that are ahead of it. A host that is
// kept stays with its job whoever comes ahead, or a change of priorities would waste its wait.
func (c *cell) lineUp(jobs []sge.Job, gpus inspector) error {
	type place struct {
		host        string
		whole, part bool
	}
	placeOf := func(claim why.Claim) place { return place{claim.Host.Name, claim.Cards > 0, claim.Part} }
	taken, passedOver := map[place]bool{}, map[string]int{}
	lastWhole := -1
	// An array is listed again for tasks that have been requeued.
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(job sge.Job) bool {
		listed := c.pending[job.Number]
		c.pending[job.Number] = true
		return listed
	})
	claims := make([][]why.Claim, len(jobs))
	for i, job := range jobs {
		if claims[i] = gpus.Claims(job); len(claims[i]) > 0 && claims[i][0].Cards > 0 {
			lastWhole = i
		}
	}
	keptFor, isKept := map[string]string{}, map[string]bool{} // by host, and by job
	for _, h := range c.hosts {
		if keep := keepOn(h); c.pending[keep.Job] {
			keptFor[h.Name], isKept[keep.Job] = keep.Job, true
		}
	}
	// Jobs that want the same have the same claims, and once those are all taken they stay so.
	inspected, allTaken := 0, map[*why.Claim]bool{}
	for i, job := range jobs[:lastWhole+1] {
		alike := fmt.Sprint(job.Owner, job.Options(), job.MasterQueues, job.PE, job.Slots)
		if len(claims[i]) == 0 || !isKept[job.Number] && (allTaken[&claims[i][0]] || inspected >= mostInspected || passedOver[alike] >= mostAlike) {
			continue
		}
		hasKeep := false
		open := slices.DeleteFunc(slices.Clone(claims[i]), func(claim why.Claim) bool {
			if number, kept := keptFor[claim.Host.Name]; kept {
				hasKeep = hasKeep || number == job.Number
				return number != job.Number
			}
			return taken[place{claim.Host.Name, true, false}] || taken[placeOf(claim)]
		})
		switch {
		case hasKeep:
		case len(open) == 0:
			allTaken[&claims[i][0]] = true
			continue
		case c.last.Resting[job.Number].After(c.now):
			passedOver[alike]++
			continue
		}
		inspected++
		var hosts []*cluster.Host
		for _, claim := range open {
			hosts = append(hosts, claim.Host)
		}
		prospects, err := gpus.Prospects(job, hosts, c.now)
		if err != nil {
			return err
		}
		open = slices.DeleteFunc(open, func(claim why.Claim) bool { return len(prospects.Open[claim.Host.Name]) == 0 })
		for _, claim := range open {
			taken[placeOf(claim)] = true
		}
		if len(open) > 0 {
			c.line = append(c.line, waiting{job.Number, job.Tasks, prospects.Reserves, open})
		} else {
			passedOver[alike]++
		}
	}
	return nil
}
