package request

import (
	"slices"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

// Reserved is what an advance reservation wants of one host.
type Reserved struct {
	sge.Reservation
	Request
	Held []string // the UUIDs that its own jobs have
}

// NewReserved reads one for the host of the settings.
func NewReserved(s *sensor.Snapshot, r sge.Reservation, held []string, settings config.Settings) Reserved {
	here := r.On(settings.Report.Host)
	// One that makes no sense to a job still keeps what has been read of it.
	wanted, _ := On(s, Job{Resources: r.Resources, Slots: here.Slots, Remote: !here.Master, Spread: true, Parts: true}, settings)
	return Reserved{r, wanted, held}
}

// Taking returns the first of some reservations that sets any of these cards aside.
func Taking(s *sensor.Snapshot, reservations []Reserved, uuids []string) sge.Reservation {
	at := slices.IndexFunc(reservations, func(r Reserved) bool {
		return slices.ContainsFunc(SetAside(s, []Reserved{r}, alloc.Need{}), func(uuid string) bool { return slices.Contains(uuids, uuid) })
	})
	return reservations[max(at, 0)].Reservation
}

// SetAside returns the free cards and instances that some reservations have yet to take, sparing what it can for another need.
// Reservations that follow each other use the same ones.
func SetAside(s *sensor.Snapshot, reservations []Reserved, other alloc.Need) (uuids []string) {
	for _, first := range reservations {
		var units []alloc.Need
		for _, r := range reservations {
			if r.Covers(first.Start) {
				units = append(units, alloc.Without(r.Units(), s, r.Held)...)
			}
		}
		uuids = append(uuids, alloc.SetAside(s, units, other)...)
	}
	return uuids
}
