package meter

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/sensor"
)

// run is a Record in the making.
type run struct {
	Job       string           `json:"job"`
	Serial    int64            `json:"serial,omitempty"` // of its grant
	Info      sensor.JobInfo   `json:"info"`
	Start     time.Time        `json:"start"`
	Seen      time.Time        `json:"seen"`
	Suspended float64          `json:"suspended,omitempty"` // seconds
	Tallies   []tally          `json:"tallies"`
	ErrorFile *spool.ErrorFile `json:"error_file,omitempty"` // if a summary is due there
	Accounted bool             `json:"accounted,omitempty"`  // if its figures are due in the scheduler's accounting
	CutShort  bool             `json:"-"`
}

// meter follows the host's jobs and cards from one snapshot to the next.
type meter struct {
	Runs  []run                `json:"runs,omitempty"`
	Cards map[string]condition `json:"cards,omitempty"` // by bus id
	Alive time.Time            `json:"alive,omitzero"`  // the last snapshot's time, rounded down to aliveStep

	resumed bool // it has been loaded, and has had no snapshot since
	listed  listing
}

func (m *meter) clone() meter {
	c := meter{Runs: slices.Clone(m.Runs), Cards: maps.Clone(m.Cards), Alive: m.Alive}
	for i := range c.Runs {
		c.Runs[i].Tallies = slices.Clone(c.Runs[i].Tallies)
		for j := range c.Runs[i].Tallies {
			t := &c.Runs[i].Tallies[j]
			t.Curve.Points = slices.Clone(t.Curve.Points)
		}
	}
	return c
}

// observe takes a snapshot with all the jobs that it was made from, and fills in how long its tenants have been idle.
func (m *meter) observe(s *sensor.Snapshot, jobs []sensor.Job, settings config.Settings) (ended []run, events []records.Event, inventories []records.Inventory) {
	earlier := len(m.Cards) > 0 && m.Alive.IsZero()
	events, xids := m.watchCards(s)
	var live []run
	for _, r := range m.Runs {
		own := slices.DeleteFunc(slices.Clone(jobs), func(j sensor.Job) bool { return !r.is(j) })
		// A job that has ended is charged for the time since the last reading only if that time is short.
		r.advance(s, own, xids, !m.resumed && s.Time.Sub(r.Seen) <= settings.Interval*3/2, settings)
		if len(own) == 0 {
			r.CutShort = s.Time.Sub(r.Seen) > 2*settings.Interval
			ended = append(ended, r)
		} else {
			live = append(live, r)
		}
	}
	m.Runs = live
	inventories = m.takeStock(s, earlier, settings)
	m.resumed = false

	for i := range s.Cards {
		c := &s.Cards[i]
		for j := range c.Tenants {
			m.follow(s.Time, c, &c.Tenants[j], jobs, settings)
		}
	}
	return ended, events, inventories
}

// is tells the runs of a requeued job apart. One with no grant may yet get one.
func (r run) is(j sensor.Job) bool { return j.ID == r.Job && (r.Serial == 0 || r.Serial == j.Serial) }

// follow takes up a tenant, unless it is no job of Grid Engine's.
func (m *meter) follow(now time.Time, c *sensor.Card, tenant *sensor.Tenant, jobs []sensor.Job, settings config.Settings) {
	job := slices.IndexFunc(jobs, func(j sensor.Job) bool {
		return j.ID == tenant.Job && j.Grant != nil && slices.Contains(j.Grant.Devices, tenant.UUID)
	})
	if job < 0 {
		job = slices.IndexFunc(jobs, func(j sensor.Job) bool { return j.ID == tenant.Job })
	}
	if job < 0 {
		return
	}
	at := slices.IndexFunc(m.Runs, func(r run) bool { return r.is(jobs[job]) })
	if at < 0 {
		at, m.Runs = len(m.Runs), append(m.Runs, run{Job: tenant.Job, Start: now, Seen: now})
	}
	r := &m.Runs[at]
	queue := cmp.Or(jobs[job].Queue, r.Info.Queue)
	r.Info, r.Serial = cmp.Or(jobs[job].Info, r.Info), jobs[job].Serial
	r.Info.Queue = queue

	p := placeOf(c, tenant.UUID)
	at = slices.IndexFunc(r.Tallies, func(t tally) bool { return t.Use.UUID == tenant.UUID })
	if at < 0 {
		use := records.Use{UUID: tenant.UUID, Model: c.Model, Profile: p.profile, Slice: c.MIG}
		at, r.Tallies = len(r.Tallies), append(r.Tallies, tally{Use: use, Card: c.UUID, Curve: curve{Step: settings.Interval.Seconds()}})
	}
	t := &r.Tallies[at]
	t.hold(r.Job, p)
	tenant.Idle = new(time.Duration)
	if c.State != sensor.Failed {
		*tenant.Idle = time.Duration(t.Counted * float64(time.Second))
	}
}

// advance counts the time since the last snapshot, for each place that the job had then.
func (r *run) advance(s *sensor.Snapshot, own []sensor.Job, xids map[string][]int, countsLast bool, settings config.Settings) {
	length := max(s.Time.Sub(r.Seen), 0)
	since := stretch{
		began: r.Seen, length: length, end: s.Time.Sub(r.Start).Seconds(), watched: length <= settings.Interval+settings.Timeout,
		suspended: slices.ContainsFunc(own, func(j sensor.Job) bool { return j.Suspended }),
	}
	if since.suspended {
		r.Suspended += length.Seconds()
	}
	for i := range r.Tallies {
		t := &r.Tallies[i]
		if !t.Held {
			continue
		}
		c := new(sensor.Card) // of which nothing is known
		if at := slices.IndexFunc(s.Cards, func(c sensor.Card) bool { return c.UUID == t.Card }); at >= 0 {
			c = &s.Cards[at]
		}
		t.Use.Xids = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Use.Xids, xids[t.Card]))))
		t.Use.Failed = t.Use.Failed || c.State == sensor.Failed && s.Driver.Status == sensor.OK
		// A grant stands even while the driver names no instance.
		t.Held = slices.ContainsFunc(own, func(j sensor.Job) bool { return j.Grant != nil && slices.Contains(j.Grant.Devices, t.Use.UUID) }) ||
			slices.ContainsFunc(c.Tenants, func(tenant sensor.Tenant) bool { return tenant.Job == r.Job && tenant.UUID == t.Use.UUID })
		switch {
		case t.Held, countsLast && t.alone():
			t.advance(since, c, t.work(r.Job, placeOf(c, t.Use.UUID), length), settings.IdleAfter)
		case countsLast: // its processes have gone, and their samples with them
			t.advance(since, c, &work{}, settings.IdleAfter)
		}
	}
	if len(own) > 0 || countsLast {
		r.Seen = s.Time
	}
}

func (r *run) record(settings config.Settings, running bool) records.Record {
	start := r.Start.UTC().Truncate(time.Millisecond)
	record := records.Record{
		Version: records.Version, Job: r.Job, Host: settings.Report.Host, JobInfo: r.Info, Running: running, CutShort: r.CutShort, Sharing: settings.Policy.Share,
		SuspendedSeconds: new(records.Round(r.Suspended, 3)),
		Start:            start, End: start.Add(max(r.Seen.Sub(r.Start), 0)).Truncate(time.Millisecond),
	}
	for i := range r.Tallies {
		record.GPUs = append(record.GPUs, r.Tallies[i].use())
		if t := &r.Tallies[i]; t.idle() && (t.Held || !running) {
			record.GPUs[i].IdleSince = t.QuietSince.UTC().Truncate(time.Millisecond)
		}
	}
	return record
}
