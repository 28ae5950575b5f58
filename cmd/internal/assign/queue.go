package assign

import (
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/socket"
	"gpusensor/format"
	"gpusensor/sensor"
)

// EvenChance is that of the shares' turn while no job waits for a card.
const EvenChance = 0.5

const (
	// mostInLine bounds the work on a long queue.
	mostInLine = 1000
	passTime   = 10 * time.Minute
	freeName   = "gpu_free"
	// frontOfLine is how many jobs have a say in the turns, and leastChance keeps any other from starving.
	frontOfLine = 32
	leastChance = 1.0 / 32
)

// candidate is a pending job that this host's whole cards could serve once jobs have left them.
type candidate struct {
	Wish
	number   string
	suitable []*sensor.Card
}

// lineUp keeps the order of priority.
func lineUp(pending []gridengine.Job, complexes gridengine.Complexes, settings config.Settings, s *sensor.Snapshot) (line []candidate) {
	for _, job := range pending {
		w, err := Interpret(socket.Applicant{Resources: complexes.WithDefaults(job.Resources), Slots: job.Slots}, settings, s.Offer)
		if cards := suitable(s, w); err == nil && !w.Empty() && len(w.Instances) == 0 && len(cards) >= max(w.Cards, 1) {
			line = append(line, candidate{w, job.Number, cards})
		}
		if len(line) == mostInLine {
			break
		}
	}
	return line
}

func suitable(s *sensor.Snapshot, w Wish) (cards []*sensor.Card) {
	for i := range s.Cards {
		c := &s.Cards[i]
		otherModel := len(w.Booked) == 1 && w.Booked[c.Model] == 0
		usable := c.State == sensor.Free || c.State == sensor.InJob || c.State == sensor.Shared
		if usable && w.Suits(c) && !otherModel && c.Memory != nil && c.Memory.Total >= max(w.ShareBytes, 1) {
			cards = append(cards, c)
		}
	}
	return cards
}

// slicesPart returns the part of the cards that slices would take at the front of the line, or nil if no job waits.
func slicesPart(line []candidate) *float64 {
	var inSlices, all float64
	for _, c := range line[:min(len(line), frontOfLine)] {
		slice := float64(c.ShareBytes) / float64(c.suitable[0].Memory.Total)
		inSlices, all = inSlices+slice, all+slice+c.Part+float64(c.Cards)
	}
	if all == 0 {
		return nil
	}
	return new(inSlices / all)
}

// queue watches the pending jobs for one that the other kind keeps from ever starting. The scheduler
// cannot see that: to its books a shared card is free, and a count below a request prevents its reservation.
type queue struct {
	first    string               // the first in line at the last look
	servable bool                 // this host could have served it then
	passed   map[string]time.Time // the jobs that wait for something else, and when that was seen
}

// overtaken returns the job that is first in line for this host's cards, if it has been so since the last look.
func (q *queue) overtaken(line []candidate, s *sensor.Snapshot) *candidate {
	before := *q
	*q = queue{passed: map[string]time.Time{}}
	for _, job := range line {
		_, err := s.Choose(job.Request)
		again := job.number == before.first
		switch since := before.passed[job.number]; {
		case time.Since(since) < passTime:
			q.passed[job.number] = since
			continue
		case again && before.servable && err == nil: // it has twice left free cards alone
			q.passed[job.number] = time.Now()
			continue
		}
		q.first, q.servable = job.number, err == nil
		if again {
			return &job
		}
		break
	}
	return nil
}

// Demand is what the pending jobs call for.
type Demand struct {
	// Waiting is the number of a job for whose sake no shares are offered, if there is one.
	Waiting string
	// KeepFor is that job's request, if it needs several cards and so has the whole ones kept too.
	// Son of Grid Engine cannot keep them itself: it never again reserves for a job that one report's count fell short of.
	KeepFor *sensor.Request

	slicesPart   *float64
	sliceIsFirst bool // in line, and has been so since the last look
}

// SharesChance returns how often a report should be on the shares' turn. A card that is opened to slices
// stays so while any wait, so only what they lack of their part counts. A turn that no job wants idles the card.
func (d Demand) SharesChance(s *sensor.Snapshot) float64 {
	if d.slicesPart == nil {
		return EvenChance
	}
	var sliced, others float64
	for i := range s.Cards {
		switch c := &s.Cards[i]; {
		case c.State == sensor.Shared && !slices.ContainsFunc(c.Holders, func(h sensor.Holder) bool { return h.Part > 0 }):
			sliced++
		case c.State == sensor.Shared, c.State == sensor.InJob, c.State == sensor.Free:
			others++
		}
	}
	least := 0.0
	if d.sliceIsFirst {
		least = EvenChance
	} else if sliced == 0 {
		least = leastChance
	}
	lacking := *d.slicesPart*(sliced+others) - sliced
	return min(max(lacking/max(others, 1), least), 1-leastChance)
}

func (q *queue) demand(line []candidate, s *sensor.Snapshot, inspect func(number string) gridengine.Prospects) Demand {
	d := Demand{slicesPart: slicesPart(line)}
	job := q.overtaken(line, s)
	if job == nil {
		return d
	}
	switch p := inspect(job.number); {
	case p.HeldBack:
		q.passed[job.number] = time.Now()
	case job.ShareBytes > 0:
		d.sliceIsFirst = true
	case job.Cards == 1 && (p.Reserves || job.findsAllShared()):
		d.Waiting = job.number
	case job.Cards > 1 && p.Reserves:
		d.Waiting, d.KeepFor = job.number, &job.Request
	}
	return d
}

func (c *candidate) findsAllShared() bool {
	return !slices.ContainsFunc(c.suitable, func(card *sensor.Card) bool { return card.State != sensor.Shared })
}

// outdone reports whether another of the hosts that keep their cards for a job is to go on with that,
// and this one not. The one with most free cards does; among equals, one that has begun, and then the first by name.
func outdone(keepers []gridengine.HostStatus, host string, free int) bool {
	isOwn := func(h gridengine.HostStatus) bool { return gridengine.SameHost(h.Name, host) }
	own := slices.IndexFunc(keepers, isOwn)
	return slices.ContainsFunc(keepers, func(h gridengine.HostStatus) bool {
		theirs, known := gridengine.ParseNumber(h.Values.Get(freeName))
		before := own < 0 || h.Name < keepers[own].Name
		return known && !h.Unheard && !isOwn(h) && h.Values.Get(format.KeptName) != "" && (int(theirs) > free || int(theirs) == free && before)
	})
}
