// Package report tells how full a cell's cards were, how long jobs waited for them and where their hours went.
package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gpusensor/cmd/internal/records"
	"gpusensor/format"
)

// listed is how many users, jobs or cards a list names.
const listed = 10

// Report has all that the page shows.
type Report struct {
	Version int       `json:"version"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"` // no later than now
	// StepSeconds is the length of each point in a model's course.
	StepSeconds int     `json:"step_seconds"`
	Models      []Model `json:"models"`

	Heaviest []User  `json:"heaviest_users"`
	Wasters  []User  `json:"most_idle_users"`
	Fits     Fits    `json:"smaller_fits"`
	Failing  []Flaky `json:"failing_cards"`

	// CellRead says that the cell's present cards and waiting jobs are included.
	CellRead bool `json:"cell_read"`
	// Unserved counts the waiting jobs that no model could serve.
	Unserved int           `json:"unserved_waiting_jobs"`
	Gaps     []records.Gap `json:"incomplete_hosts"`
	Skipped  int           `json:"skipped_lines"`
}

// Model is what became of all cards of one.
type Model struct {
	Model     string  `json:"model"`
	Cards     int     `json:"cards"` // the most at one time
	Jobs      int     `json:"jobs"`
	GPUHours  float64 `json:"gpu_hours"` // held by jobs, idle or not
	Occupancy float64 `json:"occupancy_percent"`
	Waits

	UsedHours    float64 `json:"used_gpu_hours"`
	IdleHours    float64 `json:"idle_gpu_hours"`
	FailedHours  float64 `json:"failed_gpu_hours"`
	DrainedHours float64 `json:"drained_gpu_hours"`
	FreeHours    float64 `json:"free_gpu_hours"`

	// These have a point for each step: how full the cards were, and how many jobs waited, on average.
	Course        []float64 `json:"occupancy_percent_by_step"`
	WaitingCourse []float64 `json:"waiting_jobs_by_step"`
}

// User is what one held.
type User struct {
	User      string  `json:"user"`
	GPUHours  float64 `json:"gpu_hours"`
	IdleHours float64 `json:"idle_gpu_hours"`
}

// model gathers a Model. Its times are in seconds.
type model struct {
	cards                  int
	jobs                   []uint64
	held, idle             float64
	failed                 float64
	drained                float64
	memory                 uint64    // of its smallest card
	capacity, course, line []float64 // by step
	waits                  []wait
	waiting                int
}

// slot is where a card is in the cell.
type slot struct {
	host  string
	index int
}

type gathering struct {
	steps
	begins   time.Time // the records
	fleet    fleet
	models   map[string]*model
	users    map[string]*User
	outages  map[slot][]outage
	releases map[string][]time.Time
	fits     fitting
}

func (g *gathering) model(name string) *model {
	if g.models[name] == nil {
		g.models[name] = &model{capacity: make([]float64, g.count), course: make([]float64, g.count), line: make([]float64, g.count)}
	}
	return g.models[name]
}

// Make reads the records of a period.
func Make(folder *records.Folder, cell Cell, since, until, now time.Time) (Report, error) {
	since = later(since, time.Unix(0, 0)) // a Duration holds only 292 years
	until = later(since, earlier(until, now))
	g := &gathering{steps: newSteps(since, until), models: map[string]*model{}, users: map[string]*User{}, fits: fitting{kinds: map[size]*Fits{}}}
	history, err := folder.History("", time.Time{})
	if err != nil {
		return Report{}, err
	}
	if g.releases, err = folder.Releases(since.AddDate(0, -3, 0)); err != nil {
		return Report{}, err
	}
	if g.begins, err = folder.Begins(); err != nil {
		return Report{}, err
	}
	inventories, err := folder.Inventories(now)
	if err != nil {
		return Report{}, err
	}
	g.fleet, g.outages = newFleet(inventories), outages(history.Events, until)
	if err := folder.Each(since, "", g.add); err != nil {
		return Report{}, err
	}
	g.fleet.addPresent(cell.Cards)
	g.addOutages(cell.Read)
	g.addCapacity()

	r := Report{
		Version: records.Version, Since: since.Truncate(time.Second), Until: until.Truncate(time.Second), StepSeconds: int(g.length.Seconds()), Models: []Model{},
		Failing: g.failing(history.Events), CellRead: cell.Read, Unserved: g.addWaiting(cell.Waiting, now), Gaps: append([]records.Gap{}, cell.Gaps...), Skipped: folder.Skipped,
	}
	for _, card := range cell.Cards {
		m := g.model(card.Model)
		m.memory = smaller(m.memory, card.Memory)
	}
	for name, m := range g.models {
		if m.cards+len(m.jobs)+len(m.waits)+m.waiting > 0 {
			r.Models = append(r.Models, g.conclude(name, m))
		}
	}
	slices.SortFunc(r.Models, func(a, b Model) int {
		return cmp.Or(cmp.Compare(b.GPUHours, a.GPUHours), cmp.Compare(a.Model, b.Model))
	})
	r.Heaviest, r.Wasters = g.top(func(u User) float64 { return u.GPUHours }), g.top(func(u User) float64 { return u.IdleHours })
	r.Fits = g.fits.conclude(g.models)
	return r, nil
}

func (g *gathering) add(r *records.Record) {
	part := r.PartWithin(g.since, g.until)
	number, _ := r.Number()
	began, waited := g.waitOf(r)
	for i := range r.GPUs {
		u := &r.GPUs[i]
		if waited && (i == 0 || u.Model != r.GPUs[i-1].Model) {
			m := g.model(u.Model)
			m.waits = append(m.waits, wait{job: number, began: began.Unix(), seconds: float32(r.Start.Sub(began).Seconds())})
		}
		if part == 0 {
			continue
		}
		m, at := g.model(u.Model), slot{r.Host, u.Index}
		if h := g.fleet.host(r.Host); h.unlisted(later(r.Start, g.since)) {
			h.named[indexed{u.Index, u.Model}] = true
		}
		if len(m.jobs) == 0 || m.jobs[len(m.jobs)-1] != number {
			m.jobs = append(m.jobs, number)
		}
		held, idle := u.GPUSeconds*part, min(*cmp.Or(u.IdleSeconds, new(0.0)), u.GPUSeconds)*part
		m.held, m.idle = m.held+held, m.idle+idle
		if !u.Slice && u.MemoryBytes != nil {
			m.memory = smaller(m.memory, *u.MemoryBytes)
		}
		if length := r.End.Sub(r.Start).Seconds(); length > 0 {
			g.spread(m.course, r.Start, r.End, u.GPUSeconds/length)
			for j := range g.outages[at] {
				o := &g.outages[at][j]
				o.held += g.within(later(o.from, r.Start), earlier(o.to, r.End)) * u.GPUSeconds / length
			}
		}
		if g.users[r.Owner] == nil {
			g.users[r.Owner] = &User{User: format.Printable(cmp.Or(r.Owner, "unknown"))}
		}
		g.users[r.Owner].GPUHours += held / 3600
		g.users[r.Owner].IdleHours += idle / 3600
	}
	g.fits.add(r, part)
}

// smaller takes 0 for not known.
func smaller(a, b uint64) uint64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func (g *gathering) conclude(name string, m *model) Model {
	slices.Sort(m.jobs)
	var capacity float64
	for _, seconds := range m.capacity {
		capacity += seconds
	}
	hours := func(seconds float64) float64 { return records.Round(max(seconds, 0)/3600, 4) }
	result := Model{
		Model: format.Printable(cmp.Or(name, "unknown")), Cards: m.cards, Jobs: len(slices.Compact(m.jobs)), GPUHours: hours(m.held), Occupancy: percent(m.held, capacity),
		Waits: g.summarize(m), UsedHours: hours(m.held - m.idle), IdleHours: hours(m.idle), FailedHours: hours(m.failed), DrainedHours: hours(m.drained),
		FreeHours: hours(capacity - m.held - m.failed - m.drained), Course: m.course, WaitingCourse: m.line,
	}
	for i := range m.course {
		length := g.within(g.start(i), g.start(i+1))
		m.course[i], m.line[i] = percent(m.course[i], m.capacity[i]), records.Round(m.line[i]/length, 2)
	}
	return result
}

func percent(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return records.Round(min(100*part/whole, 100), 2)
}

func (g *gathering) top(figure func(User) float64) []User {
	users := []User{}
	for _, name := range slices.Sorted(maps.Keys(g.users)) {
		if u := *g.users[name]; figure(u) > 0 {
			users = append(users, User{u.User, records.Round(u.GPUHours, 4), records.Round(u.IdleHours, 4)})
		}
	}
	slices.SortStableFunc(users, func(a, b User) int { return cmp.Compare(figure(b), figure(a)) })
	return users[:min(len(users), listed)]
}
