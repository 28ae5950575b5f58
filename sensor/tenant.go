package sensor

import (
	"slices"
	"strings"
	"time"
)

// JobInfo is whose a job is, and what it asked for when. A field that is not known is empty.
type JobInfo struct {
	Owner     string    `json:"owner,omitempty"`
	Project   string    `json:"project,omitempty"`
	Name      string    `json:"name,omitempty"`
	Queue     string    `json:"queue,omitempty"`
	Request   string    `json:"request,omitempty"` // its hard -l
	Submitted time.Time `json:"submitted,omitzero"`
	NotBefore time.Time `json:"not_before,omitzero"` // its -a
	// Throttled marks a task of an array with -tc, which may have waited for its own kind.
	Throttled bool `json:"throttled,omitempty"`
	// Dependent marks one that was to wait for other jobs.
	Dependent bool `json:"dependent,omitempty"`
}

// Clipped returns the info with each field cut to a length that fits any message or record.
func (i JobInfo) Clipped() JobInfo {
	clip := func(text string) string { return strings.Clone(strings.ToValidUTF8(text[:min(len(text), 256)], "?")) }
	i.Owner, i.Project, i.Name, i.Queue, i.Request = clip(i.Owner), clip(i.Project), clip(i.Name), clip(i.Queue), clip(i.Request)
	return i
}

// Tenant is a job that holds a card or one of its MIG instances, or has a process on it.
type Tenant struct {
	Job   string
	Owner string `json:",omitempty"`
	UUID  string // of the card or the instance
	// Idle is how long the job has done nothing there, or 0 if that is less than idle_after.
	// It takes a sensor that has watched the job, and Decide leaves it nil.
	Idle *time.Duration `json:",omitempty"`
}

func (o occupancy) tenants(u Unit) (tenants []Tenant) {
	add := func(job string) {
		if job != "" && !slices.ContainsFunc(tenants, func(t Tenant) bool { return t.Job == job }) {
			tenants = append(tenants, Tenant{Job: job, Owner: o.owners[job], UUID: u.UUID})
		}
	}
	for _, h := range u.Holders {
		add(h.Job)
	}
	for _, p := range u.Processes {
		add(p.Job)
	}
	return tenants
}

// keepTenants is for when the driver names no process and no instance. Those who were there stay while their jobs live.
func (c *Card) keepTenants(before *Card, jobs []Job) {
	if before == nil {
		return
	}
	for _, t := range before.Tenants {
		known := slices.ContainsFunc(c.Tenants, func(now Tenant) bool { return now.Job == t.Job && now.UUID == t.UUID })
		if !known && slices.ContainsFunc(jobs, func(j Job) bool { return j.ID == t.Job }) {
			c.Tenants = append(c.Tenants, Tenant{Job: t.Job, Owner: t.Owner, UUID: t.UUID})
		}
	}
}

// Idle returns how long all of the card's tenants have been idle: 0 if it has none or one works, and nil if that is not known.
func (c *Card) Idle() *time.Duration {
	var shortest time.Duration
	for i, t := range c.Tenants {
		if t.Idle == nil {
			return nil
		}
		if i == 0 || *t.Idle < shortest {
			shortest = *t.Idle
		}
	}
	return &shortest
}
