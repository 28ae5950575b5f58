package sge

import "slices"

// Scope is the part of a parallel job that a request is for. Only Open Cluster Scheduler has any but the first.
type Scope int

// The scopes, as qstat numbers them.
const (
	GlobalScope Scope = iota
	MasterScope
	SlaveScope
)

// String returns the argument of -scope.
func (s Scope) String() string {
	return map[Scope]string{GlobalScope: "global", MasterScope: "master", SlaveScope: "slave"}[s]
}

// Of returns the requests in this scope.
func (s Scope) Of(resources []Resource) []Resource {
	resources = slices.Clone(resources)
	for i := range resources {
		resources[i].Scope = s
	}
	return resources
}

// Scoped reports whether any request is for a part of the job.
func Scoped(resources []Resource) bool {
	return slices.ContainsFunc(resources, func(r Resource) bool { return r.Scope != GlobalScope })
}

// OnHost returns the requests that hold on a host where a job has so many slots. Those for one consumable become one.
// A remote host does not run its script, which takes one of the slots.
func OnHost(resources []Resource, slots int, remote bool) (here []Resource) {
	for _, r := range resources {
		tasks := slots
		switch {
		case r.Scope == GlobalScope, r.Settled:
			here = append(here, r)
			continue
		case r.Scope == MasterScope && remote:
			continue
		case r.Scope == MasterScope:
			tasks = 1
		case !remote:
			tasks--
		}
		if tasks <= 0 {
			continue
		}
		if r.PerSlot() {
			r.Number *= float64(tasks) / float64(slots)
		}
		switch at := slices.IndexFunc(here, func(other Resource) bool { return other.Name == r.Name }); {
		case at < 0, r.Consumable == 0:
			here = append(here, r)
		case r.PerSlot():
			here[at].Scope, here[at].Number = GlobalScope, here[at].Number+r.Number
		default:
			here[at].Scope, here[at].Number = GlobalScope, max(here[at].Number, r.Number)
		}
	}
	return here
}
