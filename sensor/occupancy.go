package sensor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Messages give sizes in the first of these units.
const (
	Mebibyte = 1 << 20
	Gibibyte = 1 << 30
)

// occupancy judges cards and instances by who holds them and who is on them.
type occupancy struct {
	policy  Policy
	jobs    jobIndex
	holders map[string][]Holder
	owners  map[string]string // by job
	before  map[string]Unit   // as in the previous reading, by UUID
	// unplaced are the jobs that may hold any card.
	unplaced []string
}

// Unit is what a job can be granted: a whole card, or a MIG instance.
type Unit struct {
	card *Card
	UUID string
	Kind string // the model or the profile, by which it can be booked
	*Usage
	*Standing
}

// Units returns the card itself, or in MIG mode its instances.
func (c *Card) Units() []Unit {
	if !c.MIG {
		return []Unit{{c, c.UUID, c.Model, &c.Usage, &c.Standing}}
	}
	units := make([]Unit, len(c.Instances))
	for i := range c.Instances {
		in := &c.Instances[i]
		units[i] = Unit{c, in.UUID, in.Kind(), &in.Usage, &in.Standing}
	}
	return units
}

func newOccupancy(cards []Card, jobs []Job, p Policy, previous *Snapshot) occupancy {
	o := occupancy{p, newJobIndex(jobs), map[string][]Holder{}, map[string]string{}, map[string]Unit{}, nil}
	kinds := map[string]string{}
	for i := range cards {
		for _, u := range cards[i].Units() {
			kinds[u.UUID] = u.Kind
		}
	}
	for _, job := range jobs {
		o.owners[job.ID] = job.Info.Owner
		if job.Unplaced {
			o.unplaced = append(o.unplaced, job.ID)
		}
		if g := job.Grant; g != nil {
			held := map[string]int{}
			for _, uuid := range g.Devices {
				held[kinds[uuid]]++
				booked := held[kinds[uuid]] <= g.Booked[kinds[uuid]]
				o.holders[uuid] = append(o.holders[uuid], Holder{job.ID, g.ShareBytes, g.Part, booked, g.bookedForEach(), g.BookedBytes, job.Survivor})
			}
		}
	}
	for i := range previous.Cards {
		for _, u := range previous.Cards[i].Units() {
			o.before[u.UUID] = u
		}
	}
	return o
}

func (o occupancy) judgeCard(c *Card) {
	c.Instances = slices.Clone(c.Instances)
	free := 0
	for _, u := range c.Units() {
		*u.Standing = o.standing(u)
		if u.State == Free {
			free++
		}
		c.Tenants = append(c.Tenants, o.tenants(u)...)
	}
	switch {
	case c.MIG:
		c.State, c.Reason = MIG, fmt.Sprintf("%d of %d instances free", free, len(c.Instances))
	case c.State == InJob && len(c.Holders) > 0 && c.Holders[0].ShareBytes > 0:
		c.State, c.Reason = Shared, fmt.Sprintf("%d MiB in shares, %s", c.sharedBytes()/Mebibyte, c.Reason)
		c.warnOfOverruns()
	}
}

// standing decides that of a unit, and names the jobs of its processes.
func (o occupancy) standing(u Unit) Standing {
	job, stranger := o.attribute(u)
	if job == "" {
		stranger = cmp.Or(stranger, o.unaccounted(u))
	}
	before, known := o.before[u.UUID]
	// A stranger may be a finished job's process on its way out, so the first sight of one changes no state.
	firstSight := known && before.Listed && !before.Stranger && !u.ListFailed

	s := Standing{State: Free, Holders: o.holders[u.UUID]}
	s.InUse = job != "" || stranger != "" || known && before.InUse && u.hidesUser(before)
	if s.InUse && job == "" && len(s.Holders) == 0 {
		stranger = cmp.Or(stranger, "it was in use, and errors from the driver leave open whether it still is")
	}
	s.Stranger = stranger != ""
	switch {
	case len(s.Holders) > 0 && !slices.ContainsFunc(s.Holders, func(h Holder) bool { return h.Survivor == 0 }):
		s.State, s.Stranger = Busy, true
		s.Reason = fmt.Sprintf("job %s has ended, but its process %d lives on", s.Holders[0].Job, s.Holders[0].Survivor)
		u.card.Warnings = append(u.card.Warnings, s.Reason)
	case len(s.Holders) > 0:
		s.State, s.Reason = InJob, "granted to "+nameJobs(s.Holders)
		if s.Stranger {
			u.card.Warnings = append(u.card.Warnings, "stranger on a granted card: "+stranger)
		}
	case s.Stranger && !firstSight:
		s.State, s.Reason = Busy, stranger
	case job != "":
		s.State, s.Reason, s.Ungranted = InJob, "in use by job "+job, append([]string{job}, o.unplaced...)
	case len(o.unplaced) > 0:
		s.Ungranted = o.unplaced
		s.State, s.Reason = Busy, "job "+o.unplaced[0]+" may hold it, since it started before cards were assigned"
	}
	return s
}

// hidesUser reports whether an error may be all that keeps an earlier user from being seen.
func (u Unit) hidesUser(before Unit) bool {
	switch {
	case u.card.Lost != "", u.ListFailed && !u.Listed:
		return true
	case u.Memory != nil && (before.Memory == nil || u.Memory.Free > before.Memory.Free):
		return false // somebody has left, and the memory tells whether all have
	}
	return u.ListFailed || u.MemoryFailed && len(before.Processes) == 0
}

// attribute marks each process, and returns a job that has a right to be there and a process that has none.
func (o occupancy) attribute(u Unit) (job, stranger string) {
	u.Processes = slices.Clone(u.Processes)
	var bystanders []*Process
	for i := range u.Processes {
		p := &u.Processes[i]
		var grant *Grant
		if owner := o.jobs.owner(p); owner != nil {
			p.Job, grant = owner.ID, owner.Grant
		}
		p.Ignored = slices.Contains(o.policy.IgnoreProcesses, p.Name)
		if p.Job != "" && !grant.holds(u.UUID) && p.Graphics && !p.blocks(u.card) && p.Bytes != nil && *p.Bytes < strayBytes {
			p.Job, p.Ignored, p.Stray = "", true, true
		}
		entitled := p.Job != "" && (grant == nil || grant.holds(u.UUID))
		switch {
		case p.exempt(), entitled && p.Ignored && p.size() < o.policy.DesktopMemory:
		case entitled:
			job = cmp.Or(job, p.Job)
		case (p.Ignored || p.Job == "" && p.Graphics) && !p.blocks(u.card):
			bystanders = append(bystanders, p)
		default:
			stranger = cmp.Or(stranger, p.unentitled())
		}
	}
	return job, cmp.Or(stranger, o.crowding(u, bystanders, len(bystanders) == len(u.Processes) && len(o.holders[u.UUID]) == 0))
}

func (p *Process) unentitled() string {
	if p.Job == "" {
		return p.describe() + " belongs to no job"
	}
	return fmt.Sprintf("%s belongs to job %s, which was not granted it", p.describe(), p.Job)
}

// unaccounted says so if too much memory is in use by no process that the driver names.
func (o occupancy) unaccounted(u Unit) string {
	if u.Memory == nil || u.card.SystemMemory {
		return ""
	}
	limit := o.policy.IdleMemory
	// The used memory may belong to processes of unknown size, or be the driver's reserve.
	if slices.ContainsFunc(u.Processes, func(p Process) bool { return p.Bytes == nil }) || u.Listed && u.Memory.Used == nil {
		limit = max(limit, o.policy.DesktopMemory)
	}
	// An old driver counts its reserve as used, so there the figure serves only when nothing else does.
	switch used := u.unlistedBytes(); {
	case used <= limit:
	case (u.ListFailed || u.MemoryFailed) && len(o.holders[u.UUID]) == 0:
		return fmt.Sprintf("%d MiB in use with no process that the driver will name", used/Mebibyte)
	case u.Listed && !u.ListFailed && u.Memory.Used != nil && len(u.Processes) == 0:
		return fmt.Sprintf("%d MiB in use with no process", used/Mebibyte)
	case u.Listed && !u.ListFailed && u.Memory.Used != nil:
		return fmt.Sprintf("%d MiB in use beyond what its processes hold", used/Mebibyte)
	}
	return ""
}

func (u *Usage) unlistedBytes() uint64 {
	used := u.Memory.InUse()
	for _, p := range u.Processes {
		used -= min(used, p.size())
	}
	return used
}

func (p *Process) size() uint64 { return *cmp.Or(p.Bytes, new(uint64)) }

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
