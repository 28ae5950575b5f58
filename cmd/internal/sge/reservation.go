package sge

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Reservation is an advance reservation.
type Reservation struct {
	ID, Owner  string
	Start, End time.Time
	Resources  []Resource
	Slots      []HostSlots // the first host is the one on which a job's script runs
}

// HostSlots is a reservation's part of one queue instance.
type HostSlots struct {
	Host  string
	Slots int
}

// On returns where the reservation lies on a host.
func (r Reservation) On(host string) (p Placement) {
	for i, s := range r.Slots {
		if SameHost(s.Host, host) {
			p.Slots, p.Master = p.Slots+s.Slots, p.Master || i == 0
		}
	}
	return p
}

// Covers reports whether it is in force at a time.
func (r Reservation) Covers(when time.Time) bool { return !r.Start.After(when) && r.End.After(when) }

// Overlaps reports whether it meets a job that starts now and runs for so long. 0 is without end.
func (r Reservation) Overlaps(now time.Time, runTime time.Duration) bool {
	return r.End.After(now) && (runTime == 0 || r.Start.Before(now.Add(runTime)))
}

// Reservations returns those that have yet to end. A cell with none costs one call.
func (c *Cell) Reservations(complexes Complexes) ([]Reservation, error) {
	out, err := c.Run("qrstat", "-u", "*", "-xml")
	if err != nil {
		return nil, err
	}
	listed, err := ParseReservations(out, complexes)
	if len(listed) == 0 {
		return nil, err
	}
	ids := make([]string, len(listed))
	for i, r := range listed {
		ids[i] = r.ID
	}
	if out, err = c.Run("qrstat", "-ar", strings.Join(ids, ","), "-xml"); err != nil {
		return nil, err
	}
	return ParseReservations(out, complexes)
}

// ParseReservations reads the output of qrstat -xml. Only that of qrstat -ar has the resources and the hosts.
func ParseReservations(text string, complexes Complexes) (all []Reservation, err error) {
	var document struct {
		All []struct {
			ID        string `xml:"id"`
			Owner     string `xml:"owner"`
			Start     string `xml:"start_time"`
			End       string `xml:"end_time"`
			Resources []struct {
				Name string `xml:"name,attr"`
				Text string `xml:"type,attr"`
			} `xml:"resource_list>resource"`
			Granted []struct {
				Queue string `xml:"queue_instance,attr"`
				Slots int    `xml:"slots,attr"`
			} `xml:"granted_slots_list>granted_slots"`
			// Open Cluster Scheduler has these instead.
			Queues []struct {
				Queue string `xml:"queue_instance"`
				Slots int    `xml:"slots"`
			} `xml:"exec_queue_list>exec_queue"`
		} `xml:"ar_summary"`
	}
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	if err := newDecoder(text).Decode(&document); err != nil {
		return nil, fmt.Errorf("qrstat printed broken XML: %w", err)
	}
	for _, listed := range document.All {
		r := Reservation{ID: listed.ID, Owner: listed.Owner, Start: ParseStamp(listed.Start), End: ParseStamp(listed.End)}
		for _, resource := range listed.Resources {
			r.Resources = append(r.Resources, complexes.Resource(resource.Name, resource.Text))
		}
		for _, q := range listed.Granted {
			r.Slots = append(r.Slots, HostSlots{HostOf(q.Queue), q.Slots})
		}
		for _, q := range listed.Queues {
			r.Slots = append(r.Slots, HostSlots{HostOf(q.Queue), q.Slots})
		}
		all = append(all, r)
	}
	slices.SortStableFunc(all, func(a, b Reservation) int { return a.Start.Compare(b.Start) })
	return all, nil
}

// ParseReservationID returns a job's -ar from the output of qstat -j ID -xml, or "".
func ParseReservationID(text string) (id string) {
	_ = element(text, "JB_ar").Decode(&id) // a job with none is in no reservation
	if id == "0" {
		return ""
	}
	return id
}
