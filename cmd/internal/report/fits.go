package report

import (
	"cmp"
	"maps"
	"slices"

	"gpusensor/cmd/internal/records"
	"gpusensor/format"
)

// Fits are the jobs that had one whole card, and whose memory would have fitted half of it or a smaller model.
type Fits struct {
	Jobs     int     `json:"jobs"`
	GPUHours float64 `json:"gpu_hours"`
	Largest  []Fit   `json:"largest"`
}

// Fit is one of them.
type Fit struct {
	Job         string  `json:"job"`
	Name        string  `json:"name,omitempty"`
	User        string  `json:"user"`
	Model       string  `json:"model"`
	GPUHours    float64 `json:"gpu_hours"`
	PeakBytes   uint64  `json:"peak_memory_bytes"`
	MemoryBytes uint64  `json:"memory_bytes"`
	// SliceBytes is the slice that would have done, and Smaller the smallest model. One of them may be missing.
	SliceBytes uint64 `json:"slice_bytes,omitempty"`
	Smaller    string `json:"smaller_model,omitempty"`

	number uint64
}

// size is a kind of job. Which kinds fit a smaller model is known only once all models are.
type size struct{ card, enough uint64 }

type fitting struct {
	kinds map[size]*Fits
	runs  []run
}

// run is one record. A job with several had cards on several hosts, or was requeued, and is not judged.
type run struct {
	job   uint64
	kind  *Fits // nil unless it had one whole card
	hours float64
}

func (f *fitting) add(r *records.Record, part float64) {
	u := &r.GPUs[0]
	number, _ := r.Number()
	if part == 0 {
		return
	}
	if r.Running || len(r.GPUs) != 1 || u.Slice || !u.Tells() {
		f.runs = append(f.runs, run{job: number})
		return
	}
	key, hours := size{*u.MemoryBytes, u.Enough()}, u.GPUSeconds*part/3600
	if f.kinds[key] == nil {
		f.kinds[key] = new(Fits)
	}
	kind := f.kinds[key]
	f.runs = append(f.runs, run{number, kind, hours})
	if len(kind.Largest) < listed || hours > kind.Largest[listed-1].GPUHours {
		kind.keep(Fit{
			number: number, Job: r.Job, Name: format.Printable(r.Name), User: format.Printable(r.Owner), Model: format.Printable(u.Model),
			GPUHours: records.Round(hours, 4), PeakBytes: *u.PeakBytes, MemoryBytes: *u.MemoryBytes,
		})
	}
}

func (f *Fits) keep(fit Fit) {
	f.Largest = append(f.Largest, fit)
	slices.SortFunc(f.Largest, func(a, b Fit) int { return cmp.Or(cmp.Compare(b.GPUHours, a.GPUHours), cmp.Compare(a.Job, b.Job)) })
	f.Largest = f.Largest[:min(len(f.Largest), listed)]
}

func (f *fitting) conclude(models map[string]*model) Fits {
	slices.SortFunc(f.runs, func(a, b run) int { return cmp.Compare(a.job, b.job) })
	for i, r := range f.runs {
		switch {
		case r.kind == nil:
		case i > 0 && f.runs[i-1].job == r.job, i+1 < len(f.runs) && f.runs[i+1].job == r.job:
			r.kind.Largest = slices.DeleteFunc(r.kind.Largest, func(fit Fit) bool { return fit.number == r.job })
		default:
			r.kind.Jobs, r.kind.GPUHours = r.kind.Jobs+1, r.kind.GPUHours+r.hours
		}
	}
	all, names := Fits{Largest: []Fit{}}, slices.Sorted(maps.Keys(models))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(models[a].memory, models[b].memory) })
	for key, kind := range f.kinds {
		var slice uint64
		if key.enough <= key.card/2 {
			slice = key.enough
		}
		// A card counts as smaller if it has at most two thirds of the memory.
		at := slices.IndexFunc(names, func(name string) bool {
			return key.enough <= models[name].memory && 3*models[name].memory <= 2*key.card
		})
		if slice == 0 && at < 0 {
			continue
		}
		all.Jobs, all.GPUHours = all.Jobs+kind.Jobs, all.GPUHours+kind.GPUHours
		for _, fit := range kind.Largest {
			if fit.SliceBytes = slice; at >= 0 {
				fit.Smaller = format.Printable(names[at])
			}
			all.keep(fit)
		}
	}
	all.GPUHours = records.Round(all.GPUHours, 4)
	return all
}
