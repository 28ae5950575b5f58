package sensor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const mebibyte = 1 << 20

// occupancy judges cards and instances by who holds them and who is on them.
type occupancy struct {
	policy  Policy
	byGroup map[uint32]*Job
	holders map[string][]Holder
	// wasClear holds the UUIDs that had no stranger in the previous reading.
	wasClear map[string]bool
}

func newOccupancy(jobs []Job, p Policy, previous *Snapshot) occupancy {
	o := occupancy{p, map[uint32]*Job{}, map[string][]Holder{}, map[string]bool{}}
	for i, job := range jobs {
		for _, gid := range job.Groups {
			o.byGroup[gid] = &jobs[i]
		}
		if job.Grant != nil {
			for _, uuid := range job.Grant.Devices {
				o.holders[uuid] = append(o.holders[uuid], Holder{job.ID, job.Grant.ShareBytes})
			}
		}
	}
	for i := range previous.Cards {
		c := &previous.Cards[i]
		o.wasClear[c.UUID] = c.Listed && !c.Stranger
		for _, in := range c.Instances {
			o.wasClear[in.UUID] = in.Listed && !in.Stranger
		}
	}
	return o
}

func (o occupancy) judgeCard(c *Card) {
	if !c.MIG {
		c.Standing = o.judge(c, c.UUID, &c.Usage)
		if len(c.Holders) > 0 && c.Holders[0].ShareBytes > 0 {
			c.State, c.Reason = Shared, fmt.Sprintf("%d MiB in shares, %s", c.sharedBytes()/mebibyte, c.Reason)
			c.warnOfOverruns()
		}
		return
	}
	c.Instances = slices.Clone(c.Instances)
	free := 0
	for i := range c.Instances {
		in := &c.Instances[i]
		if in.Standing = o.judge(c, in.UUID, &in.Usage); in.State == Free {
			free++
		}
	}
	c.State, c.Reason = MIG, fmt.Sprintf("%d of %d instances free", free, len(c.Instances))
}

// judge decides the standing of c or of one of its instances, and names the jobs in usage.
func (o occupancy) judge(c *Card, uuid string, usage *Usage) Standing {
	usage.Processes = slices.Clone(usage.Processes)
	var stranger, job string
	for i := range usage.Processes {
		p := &usage.Processes[i]
		owner := o.owner(p)
		if owner != nil {
			p.Job = owner.ID
		}
		p.Ignored = slices.Contains(o.policy.IgnoreProcesses, p.Name)
		switch {
		case p.Ignored:
		case p.Job == "":
			stranger = cmp.Or(stranger, p.describe()+" belongs to no job")
		case owner != nil && owner.Grant != nil && !owner.Grant.holds(uuid):
			stranger = cmp.Or(stranger, fmt.Sprintf("%s belongs to job %s, which was not granted it", p.describe(), p.Job))
		default:
			job = cmp.Or(job, p.Job)
		}
	}
	holders := o.holders[uuid]
	if m := usage.Memory; (usage.Listed || usage.ListFailed) && len(usage.Processes) == 0 && !c.SystemMemory &&
		m != nil && m.Used != nil && *m.Used > o.policy.IdleMemory {
		stranger = fmt.Sprintf("%d MiB in use with no process", *m.Used/mebibyte)
		if usage.ListFailed {
			stranger += " that the driver will name"
		}
	}

	s := Standing{State: Free, Stranger: stranger != "", Holders: holders}
	switch {
	case len(holders) > 0:
		s.State, s.Reason = InJob, "granted to "+nameJobs(holders)
		if s.Stranger {
			c.Warnings = append(c.Warnings, "stranger on a granted card: "+stranger)
		}
	case s.Stranger && !o.wasClear[uuid]:
		s.State, s.Reason = Busy, stranger
	case job != "":
		s.State, s.Reason = InJob, "in use by job "+job
	}
	return s
}

func (o occupancy) owner(p *Process) *Job {
	for _, gid := range p.Groups {
		if job := o.byGroup[gid]; job != nil {
			return job
		}
	}
	return nil
}

func (p *Process) describe() string {
	if p.Name == "" {
		return fmt.Sprintf("process %d", p.PID)
	}
	return fmt.Sprintf("process %d (%s)", p.PID, p.Name)
}

func nameJobs(holders []Holder) string {
	ids := make([]string, len(holders))
	for i, h := range holders {
		ids[i] = h.Job
	}
	if len(ids) == 1 {
		return "job " + ids[0]
	}
	return "jobs " + strings.Join(ids, ", ")
}

func (c *Card) sharedBytes() (sum uint64) {
	for _, h := range c.Holders {
		sum += h.ShareBytes
	}
	return sum
}

func (c *Card) warnOfOverruns() {
	used := map[string]uint64{}
	for _, p := range c.Processes {
		if p.Bytes != nil {
			used[p.Job] += *p.Bytes
		}
	}
	for _, h := range c.Holders {
		if used[h.Job] > h.ShareBytes {
			c.Warnings = append(c.Warnings, fmt.Sprintf("job %s uses %d MiB, above its share of %d MiB",
				h.Job, used[h.Job]/mebibyte, h.ShareBytes/mebibyte))
		}
	}
}

// shareable reports whether the card could ever hold shares. In exclusive mode a second job would fail to start.
func (c *Card) shareable(p Policy) bool {
	return p.Share && !c.MIG && c.Memory != nil && !c.inMode(modeExclusive)
}

func (c *Card) room(p Policy) uint64 {
	if !c.shareable(p) || c.Stranger || len(c.Holders) >= p.MaxShares || c.State != Free && c.State != Shared {
		return 0
	}
	return c.Memory.Total - min(c.sharedBytes(), c.Memory.Total)
}
