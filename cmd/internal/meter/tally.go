package meter

import (
	"slices"
	"time"

	"gpusensor/cmd/internal/records"
	"gpusensor/sensor"
)

// tally is a Use in the making.
type tally struct {
	Use   records.Use `json:"use"`  // without its figures and its curve
	Card  string      `json:"card"` // the UUID of the card, also for a MIG instance
	Sum   records.Sum `json:"sum"`
	Curve curve       `json:"curve"`

	// As at the last reading:
	Held       bool      `json:"held"`
	Part       float64   `json:"part"`
	Counter    *uint64   `json:"counter,omitempty"` // the card's millijoules
	Quiet      float64   `json:"quiet,omitempty"`   // seconds since the job last worked there
	Counted    float64   `json:"counted,omitempty"` // how many of those are in Sum as idle
	Unseen     float64   `json:"unseen,omitempty"`  // seconds since then in which it could not be watched
	QuietSince time.Time `json:"quiet_since,omitzero"`
	Worked     bool      `json:"-"`
}

// place is a card or a MIG instance in a snapshot.
type place struct {
	card    *sensor.Card
	usage   *sensor.Usage
	holders []sensor.Holder
	profile string
}

func placeOf(c *sensor.Card, uuid string) place {
	if c.UUID == uuid {
		return place{c, &c.Usage, c.Holders, ""}
	}
	for i := range c.Instances {
		if in := &c.Instances[i]; in.UUID == uuid {
			return place{c, &in.Usage, in.Holders, in.Profile}
		}
	}
	return place{card: c, usage: new(sensor.Usage)}
}

// part returns how much of its card the place is, if that is known.
func (p place) part() (part float64, known bool) {
	if !p.card.MIG {
		return 1, true
	}
	if p.usage.Memory == nil {
		return 0, false
	}
	var whole uint64
	for _, in := range p.card.Instances {
		if in.Memory != nil {
			whole += in.Memory.Total
		}
	}
	if p.card.Memory != nil {
		whole = max(whole, p.card.Memory.Total)
	}
	return float64(p.usage.Memory.Total) / float64(whole), true
}

// alone reports whether all that happens in the place is the job's.
func (t *tally) alone() bool { return t.Use.Granted && (!t.Use.Slice || t.Use.UUID != t.Card) }

// hold notes on what terms the job has the place now.
func (t *tally) hold(job string, p place) {
	if !t.Held {
		t.Held, t.Counter, t.Quiet, t.Counted = true, p.card.Millijoules, 0, 0
	}
	t.Use.Index = p.card.Index
	part, known := p.part()
	var size *uint64
	if m := p.usage.Memory; m != nil {
		size = new(m.Total)
	}
	switch at := slices.IndexFunc(p.holders, func(h sensor.Holder) bool { return h.Job == job }); {
	case at < 0 && len(p.holders) > 0:
		part = 0 // the card counts for those who were granted it
	case at < 0:
		part /= float64(len(slices.DeleteFunc(slices.Clone(p.card.Tenants), func(other sensor.Tenant) bool { return other.UUID != t.Use.UUID })))
	case p.holders[at].ShareBytes > 0 && !p.card.MIG:
		t.Use.Granted, t.Use.Slice = true, true
		known = size != nil
		if known {
			part = float64(p.holders[at].ShareBytes) / float64(*size)
		}
		size = new(p.holders[at].ShareBytes)
	default:
		t.Use.Granted = true
	}
	if known {
		t.Part = part
	}
	if size != nil {
		t.Use.MemoryBytes = size
	}
	t.Sum.NotePeak(t.memory(job, p.usage))
}

func (t *tally) memory(job string, u *sensor.Usage) *uint64 {
	if t.alone() && u.Memory != nil && u.Memory.Used != nil {
		used := *u.Memory.Used
		for _, p := range u.Processes {
			if p.Job != "" && p.Job != job && p.Bytes != nil {
				used -= min(used, *p.Bytes)
			}
		}
		return &used
	}
	own, strangers := processesOf(job, u)
	var bytes uint64
	for _, p := range own {
		if p.Bytes == nil {
			return nil
		}
		bytes += *p.Bytes
	}
	if !u.Listed || len(own) == 0 && strangers {
		return nil
	}
	return &bytes
}

// processesOf also reports whether one belongs to no job. That may be the job's after all, as under Docker.
func processesOf(job string, u *sensor.Usage) (own []sensor.Process, strangers bool) {
	for _, p := range u.Processes {
		if p.Job == job {
			own = append(own, p)
		}
		strangers = strangers || p.Job == "" && !p.Ignored && !p.Graphics
	}
	return own, strangers
}

// work is a job's utilisation since the last reading.
type work struct {
	core, memory *float64      // nil on a MIG instance, and where the driver has no new sample
	covered      time.Duration // by samples
}

// work returns nil if the driver does not tell, which on a MIG instance it does only by listing no process.
func (t *tally) work(job string, p place, length time.Duration) *work {
	own, strangers := processesOf(job, p.usage)
	listed := p.usage.Listed && !p.usage.ListFailed
	absent := listed && len(own) == 0 && !strangers
	if p.card.MIG && absent {
		return &work{covered: length}
	}
	if p.card.Recent == nil || p.card.Util == nil {
		return nil
	}
	var card work
	card.core, card.memory, card.covered = p.card.Recent.Means(length)
	// Under MPS the work shows as that of the server, which is ignored.
	byProxy := slices.ContainsFunc(p.usage.Processes, func(q sensor.Process) bool { return q.Ignored && q.Util != nil && *q.Util >= records.IdlePercent })
	switch {
	case t.alone():
		return &card
	case absent:
		return &work{new(0.0), new(0.0), card.covered}
	case !listed, len(own) == 0:
		return nil
	case own[0].Util != nil && !byProxy:
		var core, memory float64
		for _, q := range own {
			core, memory = core+*q.Util, memory+*q.MemUtil
		}
		return &work{new(min(core, 100)), new(min(memory, 100)), card.covered}
	case !slices.ContainsFunc(p.usage.Processes, func(q sensor.Process) bool { return q.Job != job && !q.Ignored }), card.core != nil && *card.core == 0:
		return &card
	}
	return nil
}

// stretch is the time between two readings.
type stretch struct {
	began     time.Time
	suspended bool
	length    time.Duration
	end       float64 // in seconds since the job's start
	watched   bool    // it is short enough for one reading to speak for it
}

// advance counts a stretch in which the job has had the place. w is nil if its work is not known.
func (t *tally) advance(s stretch, c *sensor.Card, w *work, idleAfter time.Duration) {
	seconds := s.length.Seconds()
	t.Use.Seconds, t.Sum.GPUSeconds = t.Use.Seconds+seconds, t.Sum.GPUSeconds+seconds*t.Part
	t.addEnergy(s, c)
	t.Use.Readings++
	// A pause, a restart or a failure neither ends an idle stretch nor adds to it, unless it is long enough to hide much work.
	unread := c.State == sensor.Failed || c.State == sensor.Unknown
	if unread || !s.watched {
		t.Unseen += seconds
	} else {
		t.Unseen = 0
	}
	t.Worked = w != nil && w.core != nil && *w.core >= records.IdlePercent
	if t.Unseen > idleAfter.Seconds() || w == nil && !unread && s.watched || s.suspended {
		t.Quiet, t.Counted = 0, 0
	}
	if w == nil || unread {
		return
	}
	t.Sum.Core.Add(w.core, w.covered.Seconds())
	t.Sum.Memory.Add(w.memory, w.covered.Seconds())
	if !s.watched {
		seconds = min(seconds, w.covered.Seconds())
	}
	if w.covered > 0 {
		t.Curve.add(w.core, s.end-seconds, s.end)
	}

	if t.Quiet == 0 || t.QuietSince.IsZero() {
		t.QuietSince = s.began
	}
	switch {
	case s.suspended, w.covered == 0 && t.Quiet == 0:
	case w.covered == 0, w.core == nil, *w.core < records.IdlePercent:
		t.Quiet += seconds
	default:
		t.Quiet, t.Counted = 0, 0
	}
	var idle float64
	if t.Quiet >= idleAfter.Seconds() {
		idle, t.Counted = t.Quiet-t.Counted, t.Quiet
	}
	if w.covered > 0 || idle > 0 {
		t.Sum.Idle.Add(&idle, t.Part)
	}
}

// idle reports whether the last reading has seen the job idle there.
func (t *tally) idle() bool { return t.Counted > 0 && t.Unseen == 0 }

// addEnergy prefers the card's counter, which runs on while no sensor does. Cards before Volta have none.
func (t *tally) addEnergy(s stretch, c *sensor.Card) {
	switch {
	case c.Millijoules != nil:
		if t.Counter != nil && *c.Millijoules >= *t.Counter { // a reload of the driver resets it
			t.Sum.Joules.Add(new(float64(*c.Millijoules-*t.Counter)/1000), t.Part)
		}
		t.Counter = c.Millijoules
	case t.Counter == nil && c.Milliwatts != nil && s.watched:
		t.Sum.Joules.Add(new(float64(*c.Milliwatts)/1000*s.length.Seconds()), t.Part)
	}
}

func (t *tally) use() records.Use {
	u := t.Use
	u.Seconds, u.Figures, u.Curve = records.Round(u.Seconds, 3), t.Sum.Figures(), t.Curve.percentages()
	return u
}
