package gridengine

import "slices"

// Granted is what the scheduler has booked for a job on one host. Open Cluster Scheduler lists every consumable, and Univa the RSMAPs.
type Granted []Booking

// Booking is that of one consumable.
type Booking struct {
	Name   string  `xml:"GRU_name"`
	Host   string  `xml:"GRU_host"`
	Amount float64 `xml:"GRU_amount"`
	IDs    Map     `xml:"GRU_resource_map_list>element>RESL_value"`
}

// ParseGranted finds an array task's bookings on a host in the output of qstat -j ID -xml. It reports whether the task has any, on any host.
func ParseGranted(text, task, host string) (here Granted, listed bool) {
	var tasks struct {
		All []struct {
			Number   string    `xml:"JAT_task_number"`
			Bookings []Booking `xml:"JAT_granted_resources_list>element"`
		} `xml:",any"`
	}
	_ = element(text, "JB_ja_tasks").Decode(&tasks) // without it the requests are taken at their word, and the sensor chooses the cards
	for _, t := range tasks.All {
		if t.Number == task {
			return slices.DeleteFunc(slices.Clone(t.Bookings), func(b Booking) bool { return !SameHost(b.Host, host) }), len(t.Bookings) > 0
		}
	}
	return nil, false
}

// Of returns the booking of a consumable, which is the zero value if there is none.
func (g Granted) Of(name string) Booking {
	if at := slices.IndexFunc(g, func(b Booking) bool { return b.Name == name }); at >= 0 {
		return g[at]
	}
	return Booking{}
}

// Settle puts what is booked in place of the consumables that are asked for by scope.
// How those add up on a host depends on several attributes of the parallel environment.
func (g Granted) Settle(resources []Resource) (settled []Resource) {
	for _, r := range resources {
		if r.Scope != GlobalScope && r.Consumable != 0 {
			if at := slices.IndexFunc(settled, func(other Resource) bool { return other.Name == r.Name }); at >= 0 {
				settled[at].Scope = GlobalScope
				continue
			}
			r.Settled, r.Consumable, r.Number = true, perHost, g.Of(r.Name).Amount
		}
		settled = append(settled, r)
	}
	return settled
}
