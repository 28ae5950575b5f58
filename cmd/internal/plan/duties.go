package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"gpusensor/cmd/internal/sge"
)

var ticketWeight = schedulerAt(sge.TicketWeight)

// Tickets count in proportion to the most that any job has, so each of many users' steps needs a weight far above that of urgency.
// Where the site gives out tickets itself, that weight also orders its other jobs, and is raised less.
const (
	overUrgency           = 1000
	overUrgencyBesideSite = 10
	leastUrgency          = 0.1
)

// WantWeights lets the tickets that manage gives decide, or takes that back.
func (p *Planner) WantWeights(want Values) {
	p.Log.restore(want, p.Site.Values, func(a Address) bool { return a == ticketWeight })
	w := sge.ReadWeights(func(name string) string { return cmp.Or(want[schedulerAt(name)], p.Site.Values[schedulerAt(name)]) })
	needed := overUrgency * max(w.Urgency, leastUrgency)
	if w.Pool > 0 {
		needed = overUrgencyBesideSite * max(w.Urgency, leastUrgency)
	}
	if text := strconv.FormatFloat(needed, 'f', 6, 64); p.Duties.GiveTickets() && Less(fmt.Sprint(w.Ticket), text) {
		want[ticketWeight] = text
	}
}

// CheckDuties fails if the settings turn on one of manage's that could not work.
func (p *Planner) CheckDuties() error {
	if p.RecordsDir.Path == "" && (p.Duties.FairShare > 0 || p.Duties.WatchIdle()) {
		return errors.New(`fair_share and idle_action go by the job records, but records_dir is "off"`)
	}
	for _, name := range p.Duties.GuestQueues {
		if !slices.Contains(p.Site.queues, name) {
			return fmt.Errorf("guest_queues names %s, which is no queue (qconf -sql lists them)", name)
		}
	}
	return nil
}
