package daemon

import (
	"time"

	"gpusensor/cmd/internal/assign"
	"gpusensor/cmd/internal/gridengine/spool"
)

// guestTime is how soon the directory of a parallel job from another host is noticed.
const guestTime = 500 * time.Millisecond

// guests is the judge's part in setting cards aside for parallel jobs.
type guests struct {
	arrivals   spool.Guests
	guestTimer <-chan time.Time // nil on a host that assigns no cards
}

func (j *judge) lookForGuests() {
	j.guestTimer = nil
	if len(j.shepherds) == 0 || j.snapshot == nil || len(j.snapshot.Cards) == 0 {
		return
	}
	j.guestTimer = time.After(guestTime)
	arrived, left := j.arrivals.Look(j.spool())
	if left {
		j.ask()
	}
	common, settings, screen := j.origin.Common, j.settings, j.screen()
	for _, job := range arrived {
		go func() {
			if err := assign.SetAside(job, common, settings, screen); err != nil {
				j.log.Warn("no cards are set aside for a parallel job, whose first task will ask again", "job", job.Name, "reason", err)
			}
		}()
	}
}
