package sge

import (
	"cmp"
	"slices"
)

// Granted is what qstat tells of a running job on one host. Son of Grid Engine's tells none of it.
type Granted struct {
	// Bookings has every consumable in Open Cluster Scheduler, and in Univa the RSMAPs.
	Bookings []Booking
	Listed   bool // the job has bookings, on any host
	Placement
}

// Placement is where a job lies on one host.
type Placement struct {
	Slots  int
	Master bool // its script runs there
}

// Booking is that of one consumable.
type Booking struct {
	Name   string  `xml:"GRU_name"`
	Host   string  `xml:"GRU_host"`
	Amount float64 `xml:"GRU_amount"`
	IDs    Map     `xml:"GRU_resource_map_list>element>RESL_value"`
}

// ParseGranted finds an array task's part on a host in the output of qstat -j ID -xml.
func ParseGranted(text, task, host string) (g Granted) {
	var tasks struct {
		All []struct {
			Number   string    `xml:"JAT_task_number"`
			Bookings []Booking `xml:"JAT_granted_resources_list>element"`
			Queues   []struct {
				Host  string `xml:"JG_qhostname"`
				Slots int    `xml:"JG_slots"`
			} `xml:"JAT_granted_destin_identifier_list>element"`
		} `xml:",any"`
	}
	_ = element(text, "JB_ja_tasks").Decode(&tasks) // without it the requests are taken at their word, and the sensor chooses the cards
	for _, t := range tasks.All {
		if t.Number != task {
			continue
		}
		g.Listed = len(t.Bookings) > 0
		g.Bookings = slices.DeleteFunc(t.Bookings, func(b Booking) bool { return !SameHost(b.Host, host) })
		for i, q := range t.Queues {
			if SameHost(q.Host, host) {
				g.Slots, g.Master = g.Slots+q.Slots, g.Master || i == 0
			}
		}
	}
	return g
}

// ParseRunStart returns when an array task's present run began, in the fork's own form, or "" if it does not run.
func ParseRunStart(text, task string) string {
	var tasks struct {
		All []struct {
			Number string `xml:"JAT_task_number"`
			Start  string `xml:"JAT_start_time"`
		} `xml:",any"`
	}
	if element(text, "JB_ja_tasks").Decode(&tasks) != nil {
		return "unknown"
	}
	for _, t := range tasks.All {
		if t.Number == task && t.Start != "0" {
			return cmp.Or(t.Start, "unknown")
		}
	}
	return ""
}

// Of returns the booking of a consumable, which is the zero value if there is none.
func (g Granted) Of(name string) Booking {
	if at := slices.IndexFunc(g.Bookings, func(b Booking) bool { return b.Name == name }); at >= 0 {
		return g.Bookings[at]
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
