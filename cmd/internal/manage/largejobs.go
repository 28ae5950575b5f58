package manage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/why"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

// restTime is for how long a job that has left free cards unused is passed over.
const restTime = 10 * time.Minute

// confirmTime is ample for a host to fetch a keep, which it may do only after twelve intervals, and to report it.
func (c *cell) confirmTime() time.Duration { return 14*c.interval + 80*time.Second }

// largeJobs stops new shares on one host for each whole-card job that they would starve. The scheduler
// cannot see to that, since a reservation of cards holds back no share.
func largeJobs(c *cell, next *Pass) (actions []Action) {
	next.Resting, next.Tasks = map[string]time.Time{}, map[string]string{}
	maps.Copy(next.Resting, c.last.Resting)
	maps.DeleteFunc(next.Resting, func(job string, until time.Time) bool { return !c.pending[job] || !until.After(c.now) })

	kept := map[string]bool{} // by job
	for _, h := range c.hosts {
		if h.Values.Get(loadvalue.KeepName) == "" {
			continue
		}
		keep := keepOn(h)
		if reason := c.whyRelease(h, keep, kept[keep.Job], next); reason != "" {
			actions = append(actions, keepAction("release", h, keep.Job, reason, ""))
			continue
		}
		keep.Renewed, kept[keep.Job] = c.now, true
		renewal := keepAction("renew", h, keep.Job, "the job still waits", loadvalue.FormatKeep(keep))
		renewal.routine = true
		actions = append(actions, renewal)
	}

	var ahead []why.Claim // of slices
	for _, job := range c.line {
		if !job.whole() {
			ahead = append(ahead, job.claims...)
			continue
		}
		if job.tasks != "" {
			next.Tasks[job.number] = job.tasks
		}
		next.FirstInLine = append(next.FirstInLine, job.number)
		if _, rests := next.Resting[job.number]; rests || kept[job.number] {
			continue
		}
		if slices.ContainsFunc(job.claims, func(claim why.Claim) bool { return countCards(claim.Host, claim.Among).free >= claim.Cards }) {
			// The next scheduling run can start it. If it has had a pass for that, it waits for something else and must not block the line.
			if slices.Contains(c.last.FirstInLine, job.number) {
				next.Resting[job.number] = c.now.Add(restTime)
			}
		} else if claim, reason := c.hostFor(job, ahead); reason != "" {
			keep := alloc.Keep{Job: job.number, Cards: claim.Cards, Among: claim.Among, Since: c.now, Renewed: c.now}
			actions = append(actions, keepAction("keep", claim.Host, job.number, reason, loadvalue.FormatKeep(keep)))
		}
	}
	return actions
}

// keepOn returns the zero value for none, or one that cannot be read.
func keepOn(h *cluster.Host) alloc.Keep {
	return *cmp.Or(loadvalue.ParseKeep(h.Values.Get(loadvalue.KeepName)), new(alloc.Keep))
}

func keepAction(verb string, h *cluster.Host, job, reason, value string) Action {
	return Action{
		Action: records.Action{Duty: "large jobs", Action: verb, Host: h.Name, Job: job, Reason: reason},
		change: setKeep{h.Name, value},
	}
}

// setKeep removes a host's keep if the value is empty.
type setKeep struct{ host, value string }

func (s setKeep) carryOut(ge *sge.Cell, _ *Pass) error {
	return ge.SetValue(s.host, loadvalue.KeepName, s.value)
}

// whyRelease returns "" for a keep that is to go on.
func (c *cell) whyRelease(h *cluster.Host, keep alloc.Keep, keptElsewhere bool, next *Pass) string {
	at := slices.IndexFunc(c.line, func(w waiting) bool {
		return w.number == keep.Job && slices.ContainsFunc(w.claims, func(claim why.Claim) bool { return claim.Host.Name == h.Name })
	})
	switch {
	case !c.pending[keep.Job]:
		return "the job waits no longer"
	case keep.Lapsed(c.now):
		return "no pass has renewed the keep"
	case keptElsewhere:
		return "another host is kept for the job"
	case at < 0, countCards(h, keep.Among).working < keep.Cards:
		return "the job could no longer start here"
	case c.line[at].tasks != c.last.Tasks[keep.Job]:
		return "a task of the job has started"
	case h.KeptFor() != keep.Job && c.now.Sub(keep.Since) > c.confirmTime():
		next.Resting[keep.Job] = c.now.Add(restTime)
		return fmt.Sprintf("the job still waits though its cards have been free, so it gets no keep for %.0f minutes", restTime.Minutes())
	}
	return ""
}

// hostFor picks the host that will have the job's cards soonest, and gives no reason if none is to be kept.
func (c *cell) hostFor(job waiting, ahead []why.Claim) (best why.Claim, reason string) {
	var least cards
	for _, claim := range job.claims {
		n := countCards(claim.Host, claim.Among)
		before := slices.DeleteFunc(slices.Clone(ahead), func(other why.Claim) bool { return other.Host != claim.Host })
		var because string
		switch {
		// A host cannot offer its cards to the job and not to a fraction, which books the same count.
		case n.working < claim.Cards, slices.ContainsFunc(before, func(other why.Claim) bool { return other.Part }):
		case job.reserves:
			because = "it has -R y"
		case len(before) > 0, n.free+n.shared < claim.Cards:
		// A card that is held whole goes to the first in line by itself, so that gets one pass to happen.
		case n.free+n.shared == n.working, slices.Contains(c.last.FirstInLine, job.number):
			because = "it is first in line"
		}
		if because != "" && (reason == "" || cmp.Or(least.free-n.free, n.jobs-least.jobs) < 0) {
			best, least = claim, n
			reason = fmt.Sprintf("%s and needs %d of the cards, of which shares hold %d", because, claim.Cards, n.shared)
		}
	}
	return best, reason
}

// cards counts some of a host's.
type cards struct{ working, free, shared, jobs int }

func countCards(h *cluster.Host, among []int) (n cards) {
	if h.Status != string(sensor.OK) && h.Status != string(sensor.Degraded) {
		return n
	}
	if !h.PerCard() {
		free, _ := h.Number("gpu_free")
		failed, _ := h.Number("gpu_failed")
		n.working = len(among) - int(failed)
		n.free = max(int(free)-len(h.Hardware)+len(among), 0)
		shared, _ := h.Number(loadvalue.BookShared)
		n.shared = min(int(shared), n.working-n.free)
		return n
	}
	for _, card := range h.Cards {
		state := sensor.Standing{State: sensor.State(card.State)}
		if !slices.Contains(among, *card.Index) || !state.InService() {
			continue
		}
		n.working, n.jobs = n.working+1, n.jobs+len(card.Jobs)
		switch state.State {
		case sensor.Free:
			n.free++
		case sensor.Shared:
			n.shared++
		}
	}
	return n
}
