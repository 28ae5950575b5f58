package daemon

import (
	"time"

	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

const (
	// keepRuns is for how many scheduling runs free cards wait for the job. One that leaves them alone waits for something else.
	keepRuns = 3
	// mostLosses is how often smaller jobs take the cards before they are taken to outrank the job.
	mostLosses = 3
)

// keeper follows what manage has said about keeping the host's cards for a job.
type keeper struct {
	keep *alloc.Keep
	met  time.Time // since when the job could have started
	lost int       // how often a smaller job has come first
	over bool      // it has had its chance
}

// set takes what qmaster has now, and reports whether that is news.
func (k *keeper) set(keep *alloc.Keep, now time.Time) bool {
	if keep != nil && keep.Lapsed(now) {
		keep = nil
	}
	if keep == nil && k.keep == nil {
		return false
	}
	if keep != nil && k.keep != nil && keep.Job == k.keep.Job && keep.Since.Equal(k.keep.Since) {
		k.keep = keep
		return false
	}
	*k = keeper{keep: keep}
	return true
}

// granted notes who has taken the cards once there were enough.
func (k *keeper) granted(n alloc.Need) {
	if k.met.IsZero() || n.Cards == 0 && n.Part == 0 {
		return
	}
	k.met, k.lost = time.Time{}, k.lost+1
	k.over = k.over || n.Cards >= k.keep.Cards || k.lost == mostLosses
}

// current returns the keep that is in force, or nil, and whether its cards are on offer. run is the time between scheduling runs.
// The offer waits for one run: until qmaster has heard that the last job has ended, only a smaller job would fit its books.
func (k *keeper) current(s *sensor.Snapshot, now time.Time, run time.Duration) (keep *alloc.Keep, offered bool) {
	switch {
	case k.keep == nil:
	case !k.keep.Met(s):
		k.met = time.Time{}
	case k.met.IsZero():
		k.met = now
	case now.Sub(k.met) > (1+keepRuns)*run:
		k.over = true
	}
	if k.over {
		return nil, false
	}
	return k.keep, !k.met.IsZero() && now.Sub(k.met) >= run
}
