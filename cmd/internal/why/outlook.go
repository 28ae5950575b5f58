package why

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

const (
	// Beyond mostRivalKinds of request, a waiting job's queues are not looked into, since each takes a call of qmaster.
	mostRivalKinds = 20
	mostModelKinds = 200
	mostReservers  = 10
)

// line is the waiting jobs that want some of the same cards as one job.
type line struct {
	ahead  []string
	owners []string // of those, each once
	behind int
}

// wanted returns the cards of a host that would be of use to a job.
func (c *Cell) wanted(a ask, h *host) (indices []int) {
	w, err := c.request(c.placements(a)[0], h, h.idle)
	if err != nil || w.Empty() || !c.serves(a, h, h.idle) {
		return nil
	}
	for _, card := range h.idle.Select(func(card *sensor.Card) bool { return ofUse(w, *card) }) {
		indices = append(indices, card.Index)
	}
	return indices
}

func (c *Cell) lineFor(job sge.Job, a ask, queues map[*host][]sge.Queue) (l line) {
	ours := map[*host][]int{}
	for h, allowed := range queues {
		if len(allowed) > 0 {
			ours[h] = c.wanted(a, h)
		}
	}
	rivals, seen, passed := map[string]bool{}, map[string]bool{}, false
	for _, other := range c.listing.InLine() {
		if passed = passed || other.Number == job.Number; other.Number == job.Number || seen[other.Number] || len(c.Ours(other.Resources)) == 0 {
			continue
		}
		seen[other.Number] = true
		kind := RequestKey(other)
		if _, known := rivals[kind]; !known {
			rivals[kind] = c.isRival(other, ours, len(rivals) < mostRivalKinds)
		}
		switch {
		case !rivals[kind]:
		case passed:
			l.behind++
		default:
			l.ahead = append(l.ahead, other.Number)
			if !slices.Contains(l.owners, other.Owner) {
				l.owners = append(l.owners, other.Owner)
			}
		}
	}
	return l
}

// Models returns those of the cards that could serve each of some waiting jobs.
func (c *Cell) Models(jobs []sge.Job) (models [][]string) {
	byCards, byKind, unread := map[string]map[*host][]int{}, map[string][]string{}, map[string][]string{}
	for _, job := range jobs {
		a, kind := c.newAsk(job), RequestKey(job)
		if byCards[a.key()] == nil {
			byCards[a.key()] = map[*host][]int{}
			for _, h := range c.hosts {
				if indices := c.wanted(a, h); len(indices) > 0 {
					byCards[a.key()][h] = indices
				}
			}
			if len(byCards[a.key()]) == 0 {
				unread[a.key()] = c.unreadModels(job)
			}
		}
		if len(byCards[a.key()]) == 0 {
			models = append(models, unread[a.key()])
			continue
		}
		if len(byKind) >= mostModelKinds && byKind[kind] == nil {
			kind, job = a.key(), sge.Job{}
		}
		if byKind[kind] == nil {
			byKind[kind] = c.modelsAmong(job, a, byCards[a.key()])
		}
		models = append(models, byKind[kind])
	}
	return models
}

// unreadModels returns those that a job waits for on hosts that are down, or whose cards are all lost.
func (c *Cell) unreadModels(job sge.Job) (models []string) {
	v, _ := c.Judge(job) // without an answer, no model can serve it
	named := slices.IndexFunc(v.ask.Resources, func(r sge.Resource) bool { return c.modelOf(r) != "" })
	for _, h := range v.unsure {
		for _, card := range h.Cards {
			if card.Model != "" && !slices.Contains(models, card.Model) && (named < 0 || card.Model == c.modelOf(v.ask.Resources[named])) {
				models = append(models, card.Model)
			}
		}
	}
	return models
}

// modelsAmong goes by the job's queues too, unless it is the zero value.
func (c *Cell) modelsAmong(job sge.Job, a ask, wanted map[*host][]int) []string {
	hosts, models := slices.Collect(maps.Keys(wanted)), []string{}
	if job.Number != "" {
		if queues, err := c.queuesFor(job, a, hosts); err == nil {
			hosts = slices.DeleteFunc(hosts, func(h *host) bool { return len(queues[h]) == 0 })
		}
	}
	for _, h := range hosts {
		for i := range h.idle.Cards {
			if card := &h.idle.Cards[i]; slices.Contains(wanted[h], card.Index) && !slices.Contains(models, card.Model) {
				models = append(models, card.Model)
			}
		}
	}
	return models
}

// RequestKey is the same for jobs that could run in the same places. It leaves out how long they run, which often differs.
func RequestKey(job sge.Job) string {
	job.Resources = slices.DeleteFunc(slices.Clone(job.Resources), func(r sge.Resource) bool { return r.Name == sge.RunTimeName })
	return fmt.Sprint(job.Owner, job.Resources, job.Queues, job.MasterQueues, job.PE, job.Slots, job.MostSlots)
}

func (c *Cell) isRival(other sge.Job, ours map[*host][]int, byQueues bool) bool {
	a := c.newAsk(other)
	shared := slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool {
		return len(ours[h]) == 0 || !slices.ContainsFunc(c.wanted(a, h), func(index int) bool { return slices.Contains(ours[h], index) })
	})
	if len(shared) == 0 || !byQueues {
		return len(shared) > 0
	}
	queues, err := c.queuesFor(other, a, shared)
	return err != nil || slices.ContainsFunc(shared, func(h *host) bool { return len(queues[h]) > 0 })
}

func (l line) describe(submitted bool) string {
	if !submitted && len(l.ahead) == 0 {
		return ""
	}
	text := fmt.Sprintf("number %d of %d that want such cards", len(l.ahead)+1, len(l.ahead)+1+l.behind)
	if len(l.ahead) > 0 {
		text += ", after job " + cluster.Some(l.ahead, ", ")
	}
	return text
}

// Standing is a user's under fair share.
type Standing struct {
	Hours   float64 `json:"hours"`   // of GPUs, decayed
	Tickets int     `json:"tickets"` // for each waiting GPU job
}

// favoured says whose jobs fair share has put ahead of an owner's, if anyone's.
func (c *Cell) favoured(l line, owner string) string {
	own, ranked := c.Standings[owner]
	var others []string
	for _, other := range l.owners {
		if theirs := c.Standings[other]; ranked && theirs.Tickets > own.Tickets {
			others = append(others, fmt.Sprintf("%s (%.2f)", other, theirs.Hours))
		}
	}
	if len(others) == 0 {
		return ""
	}
	return fmt.Sprintf("%s has had %.2f GPU-hours of late, so jobs of %s go first", owner, own.Hours, cluster.Some(others, ", "))
}

// reserver returns a job ahead in line for which the scheduler keeps free cards, or "".
func (c *Cell) reserver(l line) string {
	for _, number := range l.ahead[:min(len(l.ahead), mostReservers)] {
		if details, _ := c.once("qstat", "-j", number, "-xml"); sge.Reserves(details) {
			if _, scheduler, _ := c.scheduler.Configuration(); scheduler.Get("max_reservation") != "0" {
				return number
			}
		}
	}
	return ""
}

// holder is a running job's part of one host.
type holder struct {
	sge.Job
	queue string
	end   time.Time // zero if it has no h_rt
}

func (c *Cell) holders(h *host) (holders []holder) {
	for _, job := range h.running {
		if len(c.Ours(c.withDefaults(job.Resources))) == 0 {
			continue
		}
		held := holder{Job: job, queue: job.ClusterQueue()}
		if runTime := sge.Shorter(sge.RunTime(job.Resources), sge.ParseTime(c.listing.Values[job.Queue].Get(sge.RunTimeName))); runTime > 0 {
			held.end = job.Started.Add(runTime)
		}
		holders = append(holders, held)
	}
	return holders
}

// earliest says when the holders' h_rt lets the job start, on the host where that is soonest.
func (c *Cell) earliest(a ask, queues map[*host][]sge.Queue) string {
	var soonest time.Time
	var where string
	var endless []string
	for _, h := range c.hosts {
		if len(queues[h]) == 0 || a.spreads() || !h.working() {
			continue
		}
		holders := c.holders(h)
		var ends []time.Time
		for _, held := range holders {
			ends = append(ends, held.end)
		}
		for _, r := range h.Reserved {
			ends = append(ends, r.End)
		}
		slices.SortFunc(ends, time.Time.Compare)
		at := slices.IndexFunc(ends, func(end time.Time) bool { return !end.IsZero() && c.startsBy(a, h, queues[h], holders, end) })
		if at >= 0 && (soonest.IsZero() || ends[at].Before(soonest)) {
			soonest, where = ends[at], h.Name
		}
		for _, held := range holders {
			if held.end.IsZero() && !slices.Contains(endless, held.Number) {
				endless = append(endless, held.Number)
			}
		}
	}
	switch {
	case where != "":
		return fmt.Sprintf("%s on %s, if the holders run to their h_rt and no other job comes first", soonest.Local().Format(time.DateTime), where)
	case len(endless) > 0:
		return "not known, for want of an h_rt on job " + cluster.Some(endless, ", ")
	}
	return ""
}

// startsBy reports whether the job fits once the holders that must end by some time have.
func (c *Cell) startsBy(a ask, h *host, queues []sge.Queue, holders []holder, when time.Time) bool {
	gone := slices.DeleteFunc(slices.Clone(holders), func(held holder) bool { return held.end.IsZero() || held.end.After(when) })
	if cards := h.now(); cards != nil {
		for i, card := range cards.Cards {
			reported := h.card(card.Index)
			inUse := slices.Contains([]sensor.State{sensor.InJob, sensor.Shared, sensor.MIG}, card.State) && len(reported.Jobs) > 0
			if inUse && !slices.ContainsFunc(reported.Jobs, func(id string) bool {
				return !slices.ContainsFunc(gone, func(held holder) bool { return id == held.ID() })
			}) {
				cards.Cards[i] = h.idle.Cards[i]
			}
		}
		if !c.serves(a, h, cards) {
			return false
		}
	}
	slots := c.placements(a)[0].Slots
	return slices.ContainsFunc(queues, func(q sge.Queue) bool {
		return !slices.ContainsFunc(sge.OnHost(a.Resources, slots, false), func(r sge.Resource) bool {
			onHost, inQueue := h.unbooked(r.Name, holders), q.Left(r.Name)
			for _, held := range gone {
				if onHost += held.Booked(r.Name); held.queue == q.Name {
					inQueue += held.Booked(r.Name)
				}
			}
			reserved, _ := h.ReservedOf(r.Name, c.crossing(a.Job, q, when))
			return r.Consumable != 0 && r.Amount(slots, false) > min(onHost-reserved, inQueue)
		})
	})
}

// unbooked goes by the capacity where qhost shows a lower load value, which the cards' states explain.
func (h *host) unbooked(name string, holders []holder) float64 {
	left, known := sge.ParseNumber(sge.Capacity(h.Values).Get(name))
	if slices.Contains(h.Booked, name) || !known || !slices.Contains(h.Loads, name) {
		return h.left(name)
	}
	if slices.ContainsFunc(h.Queues, func(q sge.Queue) bool { return q.Values.Get(name) != "" }) {
		return math.Inf(1) // the host may have no capacity at all
	}
	for _, held := range holders {
		left -= held.Booked(name)
	}
	return left
}

// crossing returns a test for the advance reservations that a job would meet if it started in a queue at some time.
func (c *Cell) crossing(job sge.Job, q sge.Queue, start time.Time) func(sge.Reservation) bool {
	runTime := sge.Shorter(job.RunTime, sge.ParseTime(q.Values.Get(sge.RunTimeName)))
	return func(r sge.Reservation) bool { return job.Reservation == "" && r.Overlaps(start, runTime) }
}

// reservedFrom returns the advance reservation that keeps a host's free cards from a job, or "".
func (c *Cell) reservedFrom(a ask, h *host, now *sensor.Snapshot, q sge.Queue) string {
	if len(h.Reserved) == 0 {
		return ""
	}
	slots, crosses := c.placements(a)[0].Slots, c.crossing(a.Job, q, time.Now())
	for _, r := range sge.OnHost(a.Resources, slots, false) {
		if reserved, by := h.ReservedOf(r.Name, crosses); reserved > 0 && r.Amount(slots, false) > h.left(r.Name)-reserved {
			return cluster.Describe(by)
		}
	}
	if now == nil {
		return ""
	}
	// The host keeps the reserved cards from a job that books them under another name, or by no model.
	w, _ := c.request(c.placements(a)[0], h, now)
	wanted := h.Wanted(now, crosses)
	aside, rest := request.SetAside(now, wanted, w.Need), *now
	rest.Cards = slices.Clone(now.Cards)
	for i := range rest.Cards {
		if card := &rest.Cards[i]; slices.Contains(aside, card.UUID) {
			card.State, card.Room = sensor.Busy, 0
		}
	}
	if len(aside) > 0 && !c.serves(a, h, &rest) {
		return cluster.Describe(request.Taking(now, wanted, slices.DeleteFunc(aside, func(uuid string) bool {
			return !slices.ContainsFunc(now.Cards, func(card sensor.Card) bool { return card.UUID == uuid && ofUse(w, card) })
		})))
	}
	return ""
}
