package sge

import (
	"slices"

	"gpusensor/cmd/internal/state"
)

// Policy is what the sensors must know of the site's own configuration, and of setup's flags.
type Policy struct {
	// Assign says that a GPU host is to offer nothing until it is among Hosts, since it may lack its hook.
	Assign    bool `json:"assign,omitempty"`
	Strongest bool `json:"strongest,omitempty"` // jobs get a host's most powerful cards
	// Forced names the FORCED complexes. A host that reports one takes no job that does not ask for it.
	Forced []string     `json:"forced,omitempty"`
	Hosts  []HostPolicy `json:"hosts,omitempty"`
}

// HostPolicy is one host's part of it.
type HostPolicy struct {
	Name    string `json:"name"`
	Waits   bool   `json:"waits,omitempty"`   // for its hook, and offers nothing meanwhile
	Assigns bool   `json:"assigns,omitempty"` // it has the hook, or is about to
	// Forces names those of Policy.Forced that it reports, since the site forces them on this host anyway.
	Forces []string `json:"forces,omitempty"`
	// Own has the values that the site has given to the host or its queues, and that stand in place of the sensor's.
	Own       Object         `json:"own,omitempty"`
	Displaces []Displacement `json:"displaces,omitempty"`
	Closed    []string       `json:"closed,omitempty"` // the queues that have no GPUs there
}

// Displacement says that the jobs of a queue may be sent to cards that those of its subordinates hold.
type Displacement struct {
	Queue  string   `json:"queue"`
	Guests []string `json:"guests"`
	// BySlots says that guests are suspended and resumed one by one, with no regard to their cards.
	BySlots bool `json:"by_slots,omitempty"`
}

// Policy returns the zero value for a cell that has not been set up.
func (c *Cell) Policy() (Policy, error) {
	stored, err := state.Load[Copy](c.Files(), CopyFile)
	if stored == nil {
		return Policy{}, err
	}
	return stored.Policy, nil
}

// For returns a host's part.
func (p Policy) For(host string) HostPolicy {
	if at := slices.IndexFunc(p.Hosts, func(h HostPolicy) bool { return SameHost(h.Name, host) }); at >= 0 {
		return p.Hosts[at]
	}
	return HostPolicy{Name: host, Waits: p.Assign}
}

// Omitted names the load values that a host leaves to the site.
func (p Policy) Omitted(h HostPolicy) []string {
	names := slices.DeleteFunc(slices.Clone(p.Forced), func(name string) bool { return slices.Contains(h.Forces, name) })
	for _, v := range h.Own {
		names = append(names, v.Name)
	}
	return names
}

// From returns how the jobs of a queue displace others, which may be not at all.
func (h HostPolicy) From(queue string) Displacement {
	if at := slices.IndexFunc(h.Displaces, func(d Displacement) bool { return d.Queue == queue }); at >= 0 {
		return h.Displaces[at]
	}
	return Displacement{}
}
