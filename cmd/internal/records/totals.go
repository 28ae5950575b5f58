package records

import (
	"cmp"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"time"

	"gpusensor/format"
)

// Key is what usage is summed by.
type Key string

// The keys.
const (
	ByUser    Key = "user"
	ByProject Key = "project"
	ByModel   Key = "model"
	ByHost    Key = "host"
	ByQueue   Key = "queue"
	ByJob     Key = "job"
)

// AllKeys returns them.
func AllKeys() []Key { return []Key{ByUser, ByProject, ByModel, ByHost, ByQueue, ByJob} }

// values has a row's for each of the query's keys, in their order.
type values [6]string

func (k Key) of(r *Record, u *Use) string {
	switch k {
	case ByProject:
		return r.Project
	case ByModel:
		return u.Model
	case ByHost:
		return r.Host
	case ByQueue:
		return r.Queue
	case ByJob:
		return r.Job
	}
	return r.Owner
}

// Keys has those that a row is summed by.
type Keys struct {
	User    *string `json:"user,omitempty"`
	Project *string `json:"project,omitempty"`
	Model   *string `json:"model,omitempty"`
	Host    *string `json:"host,omitempty"`
	Queue   *string `json:"queue,omitempty"`
	Job     *string `json:"job,omitempty"`
}

func (k *Keys) field(key Key) **string {
	return [...]**string{&k.User, &k.Project, &k.Model, &k.Host, &k.Queue, &k.Job}[slices.Index(AllKeys(), key)]
}

// Query says what to sum. By has each key at most once. An empty filter keeps all.
type Query struct {
	Since, Until    time.Time
	By              []Key
	Users, Projects []string
}

// Row is the usage under some keys, or all of it.
type Row struct {
	Key string `json:"key"` // all of them, with commas between
	Keys
	Jobs      int      `json:"jobs"` // each task of an array is one
	GPUHours  Hours    `json:"gpu_hours"`
	Util      *float64 `json:"util_percent,omitempty"`
	IdleHours *float64 `json:"idle_gpu_hours,omitempty"`
	KWh       *float64 `json:"energy_kwh,omitempty"`
	// Cost is that of the models that have a rate, and nil if none has. Unpriced are the hours of the others.
	Cost     *Cost `json:"cost,omitempty"`
	Unpriced Hours `json:"unpriced_gpu_hours,omitempty"`
}

// Totals is the cell's usage in a period, the heaviest first.
type Totals struct {
	Version  int       `json:"version"`
	Since    time.Time `json:"since"`
	Until    time.Time `json:"until"`
	By       string    `json:"by"`
	Rows     []Row     `json:"rows"`
	Total    Row       `json:"total"`
	Unpriced []string  `json:"unpriced_models,omitempty"`
	Gaps     []Gap     `json:"incomplete_hosts"`
	Skipped  int       `json:"skipped_lines"`

	by     []Key
	priced bool // the site has rates
}

type group struct {
	Sum
	jobs []uint64 // a job has a record for each host and each attempt, and counts once
	held []holding
}

// holding is a group's time on one model in one month. It is whole milliseconds, so that periods add up exactly.
type holding struct {
	month  int64 // its end, in seconds
	model  string
	millis int64
}

func (g *group) add(r *Record, u *Use, part float64) {
	g.Add(&u.Figures, part)
	if n, _ := r.Number(); len(g.jobs) == 0 || g.jobs[len(g.jobs)-1] != n {
		g.jobs = append(g.jobs, n)
	}
}

func (g *group) hold(r *Record, u *Use, q Query) {
	// upTo returns the milliseconds before a moment.
	upTo := func(t time.Time) int64 {
		part := 1.0
		if !t.After(r.Start) {
			part = 0
		} else if t.Before(r.End) {
			part = float64(t.Sub(r.Start)) / float64(r.End.Sub(r.Start))
		}
		return int64(math.Round(u.GPUSeconds * 1000 * part))
	}
	for from := later(r.Start, q.Since).In(q.Since.Location()); from.Before(q.Until) && !from.After(r.End); {
		next := NextMonth(from)
		at := len(g.held) - 1
		for at >= 0 && (g.held[at].month != next.Unix() || g.held[at].model != u.Model) {
			at--
		}
		if at < 0 {
			at, g.held = len(g.held), append(g.held, holding{month: next.Unix(), model: u.Model})
		}
		g.held[at].millis += min(upTo(next), upTo(q.Until)) - upTo(from)
		from = next
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (g *group) row() Row {
	slices.Sort(g.jobs)
	f := g.Figures()
	in := func(x *float64, unit float64) *float64 {
		if x == nil {
			return nil
		}
		return new(Round(*x/unit, 6))
	}
	return Row{Jobs: len(slices.Compact(g.jobs)), Util: f.Util, IdleHours: in(f.IdleSeconds, 3600), KWh: in(f.Joules, 3.6e6)}
}

// Totals sums the records. One that straddles the period's start or end counts by the part of its time that is inside.
func (f *Folder) Totals(q Query) (Totals, error) {
	groups, all := map[values]*group{}, new(group)
	err := f.Each(q.Since, "", func(r *Record) {
		if len(q.Users) > 0 && !slices.Contains(q.Users, r.Owner) || len(q.Projects) > 0 && !slices.Contains(q.Projects, r.Project) {
			return
		}
		part := r.PartWithin(q.Since, q.Until)
		for i := 0; part > 0 && i < len(r.GPUs); i++ {
			var key values
			for j, by := range q.By {
				key[j] = by.of(r, &r.GPUs[i])
			}
			g := groups[key]
			if g == nil {
				g = new(group)
				groups[key] = g
			}
			g.add(r, &r.GPUs[i], part)
			g.hold(r, &r.GPUs[i], q)
			all.add(r, &r.GPUs[i], part)
		}
	})
	t := Totals{
		Version: Version, Since: q.Since.Truncate(time.Second), Until: q.Until.Truncate(time.Second), Rows: []Row{}, Total: all.row(), Gaps: []Gap{}, Skipped: f.Skipped,
		by: q.By, priced: len(f.Rates) > 0,
	}
	t.By = strings.Join(t.keyNames(), ",")
	var held [][]holding
	for _, key := range slices.SortedFunc(maps.Keys(groups), func(a, b values) int { return slices.Compare(a[:], b[:]) }) {
		row := groups[key].row()
		for j, by := range q.By {
			*row.field(by) = new(format.Printable(key[j]))
		}
		row.Key = strings.Join(t.valuesOf(row), ",")
		t.Rows, held = append(t.Rows, row), append(held, groups[key].held)
	}
	f.price(&t, held)
	slices.SortStableFunc(t.Rows, func(a, b Row) int { return cmp.Compare(b.GPUHours, a.GPUHours) })
	return t, err
}

func (t Totals) keyNames() (names []string) {
	for _, by := range t.by {
		names = append(names, string(by))
	}
	return names
}

func (t Totals) valuesOf(row Row) (texts []string) {
	for _, by := range t.by {
		texts = append(texts, *cmp.Or(*row.field(by), new(string)))
	}
	return texts
}

// price fills in each row's hours and cost. It rounds month by month, so that rows add up to the total whatever the keys, and months to the year.
func (f *Folder) price(t *Totals, held [][]holding) {
	const millisPerHour = 3_600_000
	type month struct {
		rows        []*Row
		hours, cost []*big.Int
	}
	months, unpriced := map[int64]*month{}, map[string]bool{}
	for i, holdings := range held {
		row := &t.Rows[i]
		var unpricedMillis int64
		for _, h := range holdings {
			if months[h.month] == nil {
				months[h.month] = new(month)
			}
			m := months[h.month]
			if len(m.rows) == 0 || m.rows[len(m.rows)-1] != row {
				m.rows, m.hours, m.cost = append(m.rows, row), append(m.hours, new(big.Int)), append(m.cost, new(big.Int))
			}
			add := func(sums []*big.Int, factor int64) {
				sums[len(sums)-1].Add(sums[len(sums)-1], new(big.Int).Mul(big.NewInt(h.millis), big.NewInt(factor)))
			}
			add(m.hours, 1e6)
			if rate, has := f.Rates[h.model]; has {
				add(m.cost, int64(rate))
				row.Cost, t.Total.Cost = cmp.Or(row.Cost, new(Cost)), cmp.Or(t.Total.Cost, new(Cost))
			} else if t.priced && h.millis > 0 {
				unpriced[format.Printable(cmp.Or(h.model, "unknown"))], unpricedMillis = true, unpricedMillis+h.millis
			}
		}
		row.Unpriced = Hours(math.Round(float64(unpricedMillis) / millisPerHour * 1e6))
		t.Total.Unpriced += row.Unpriced
	}
	for _, m := range months {
		hours, cents := apportion(m.hours, millisPerHour), apportion(m.cost, millisPerHour*1e4)
		for i, row := range m.rows {
			row.GPUHours, t.Total.GPUHours = row.GPUHours+Hours(hours[i]), t.Total.GPUHours+Hours(hours[i])
			if row.Cost != nil {
				*row.Cost, *t.Total.Cost = *row.Cost+Cost(cents[i]), *t.Total.Cost+Cost(cents[i])
			}
		}
	}
	t.Unpriced = slices.Sorted(maps.Keys(unpriced))
}
