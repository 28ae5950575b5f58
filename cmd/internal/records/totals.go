package records

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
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
)

func (k Key) of(r *Record, u *Use) string {
	switch k {
	case ByProject:
		return r.Project
	case ByModel:
		return u.Model
	case ByHost:
		return r.Host
	}
	return r.Owner
}

// Row is the usage under one key, or all of it.
type Row struct {
	Key       string   `json:"key"`
	Jobs      int      `json:"jobs"` // each task of an array is one
	GPUHours  float64  `json:"gpu_hours"`
	Util      *float64 `json:"util_percent,omitempty"`
	IdleHours *float64 `json:"idle_gpu_hours,omitempty"`
	KWh       *float64 `json:"energy_kwh,omitempty"`
}

// Totals is the cell's usage in a period, the heaviest first.
type Totals struct {
	Version int       `json:"version"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
	By      Key       `json:"by"`
	Rows    []Row     `json:"rows"`
	Total   Row       `json:"total"`
	Skipped int       `json:"skipped_lines"`
}

type group struct {
	Sum
	jobs []uint64 // a job has a record for each host and each attempt, and counts once
}

func (g *group) add(r *Record, u *Use, part float64) {
	g.Add(&u.Figures, part)
	if n, _ := r.number(); len(g.jobs) == 0 || g.jobs[len(g.jobs)-1] != n {
		g.jobs = append(g.jobs, n)
	}
}

func (g *group) row(key string) Row {
	slices.Sort(g.jobs)
	f := g.Figures()
	in := func(x *float64, unit float64) *float64 {
		if x == nil {
			return nil
		}
		return new(Round(*x/unit, 6))
	}
	return Row{key, len(slices.Compact(g.jobs)), *in(&f.GPUSeconds, 3600), f.Util, in(f.IdleSeconds, 3600), in(f.Joules, 3.6e6)}
}

// Totals sums the records. One that straddles since or until counts by the part of its time that is inside.
func (f *Folder) Totals(since, until time.Time, by Key) (Totals, error) {
	groups, all := map[string]*group{}, new(group)
	err := f.eachRecord(since, "", func(r *Record) {
		part := r.partWithin(since, until)
		for i := 0; part > 0 && i < len(r.GPUs); i++ {
			key := by.of(r, &r.GPUs[i])
			if groups[key] == nil {
				groups[key] = new(group)
			}
			groups[key].add(r, &r.GPUs[i], part)
			all.add(r, &r.GPUs[i], part)
		}
	})
	t := Totals{Version, since.Truncate(time.Second), until.Truncate(time.Second), by, []Row{}, all.row(""), f.Skipped}
	for key, g := range groups {
		t.Rows = append(t.Rows, g.row(format.Printable(key)))
	}
	slices.SortFunc(t.Rows, func(a, b Row) int { return cmp.Or(cmp.Compare(b.GPUHours, a.GPUHours), cmp.Compare(a.Key, b.Key)) })
	return t, err
}

// WriteCSV prints a row for each key. An unknown figure is an empty field.
func (t Totals) WriteCSV(w io.Writer) error {
	field := func(x *float64) string {
		if x == nil {
			return ""
		}
		return strconv.FormatFloat(*x, 'f', -1, 64)
	}
	rows := [][]string{{string(t.By), "jobs", "gpu_hours", "util_percent", "idle_gpu_hours", "energy_kwh"}}
	for _, r := range t.Rows {
		rows = append(rows, []string{format.CSVText(r.Key), strconv.Itoa(r.Jobs), field(&r.GPUHours), field(r.Util), field(r.IdleHours), field(r.KWh)})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// WriteTable prints the totals for people.
func (t Totals) WriteTable(w io.Writer) error {
	period := fmt.Sprintf("from %s to %s", stamp(t.Since), stamp(t.Until))
	if len(t.Rows) == 0 {
		_, err := fmt.Fprintln(w, "no job has used a GPU", period)
		return err
	}
	table := new(format.Columns)
	fmt.Fprintf(table, "GPU use %s\n\n%s\tJOBS\tGPU-HOURS\tUTILISATION\tIDLE HOURS\tKWH\n", period, strings.ToUpper(string(t.By)))
	total := t.Total
	total.Key = "(all)"
	for _, r := range append(slices.Clone(t.Rows), total) {
		util := "-"
		if r.Util != nil {
			util = fmt.Sprintf("%s %3.0f%%", format.Bar(*r.Util/100), *r.Util)
		}
		fmt.Fprintf(table, "%s\t%*d\t%s %*.2f\t%s\t%s\t%s\n", cmp.Or(r.Key, "-"), len(strconv.Itoa(total.Jobs)), r.Jobs,
			format.Bar(r.GPUHours/max(total.GPUHours, 1e-9)), widthOf(&total.GPUHours), r.GPUHours, util, aligned(r.IdleHours, total.IdleHours), aligned(r.KWh, total.KWh))
	}
	return table.Print(w)
}

func widthOf(x *float64) int { return len(figure("%.2f", x)) }

func aligned(x, largest *float64) string {
	return fmt.Sprintf("%*s", widthOf(largest), figure("%.2f", x))
}
