package records

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/sensor"
)

// Version is that of each line. It rises only if a key changes its meaning or goes.
const Version = 1

// Record is what one job, or one task of an array, did on one host.
type Record struct {
	Version int    `json:"version"`
	Job     string `json:"job"` // such as 12.1
	Host    string `json:"host"`
	sensor.JobInfo
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"` // of a running job, its latest reading
	Running bool      `json:"running,omitempty"`
	// CutShort says that the job ended unseen, some time after End.
	CutShort bool `json:"cut_short,omitempty"`
	// Ended says why manage has deleted the job.
	Ended            string   `json:"ended,omitempty"`
	SuspendedSeconds *float64 `json:"suspended_seconds,omitempty"`
	// Sharing says that the host lets jobs share whole cards.
	Sharing bool  `json:"sharing,omitempty"`
	GPUs    []Use `json:"gpus"`
}

// Use is what a job did with one card, slice or MIG instance.
type Use struct {
	Index   int    `json:"index"`
	UUID    string `json:"uuid"`
	Model   string `json:"model,omitempty"`
	Profile string `json:"profile,omitempty"`
	Slice   bool   `json:"slice,omitempty"`
	// Granted is false if only the job's processes tie it to the card.
	Granted bool    `json:"granted,omitempty"`
	Seconds float64 `json:"seconds"`
	Figures
	MemoryBytes *uint64 `json:"memory_bytes,omitempty"` // of the card, or of the slice
	Failed      bool    `json:"failed,omitempty"`       // while the job held it
	// IdleSince is the start of an idle stretch that lasted until the record's end.
	IdleSince time.Time `json:"idle_since,omitzero"`
	Xids      []int     `json:"xids,omitempty"`
	Readings  int       `json:"readings"`
	// Curve has the utilisation in equal steps from the record's start, and -1 where that is not known.
	Curve []int `json:"curve,omitempty"`
}

// Figures can be summed. In times and energy, a slice counts as its part of the card.
type Figures struct {
	GPUSeconds  float64  `json:"gpu_seconds"`
	Util        *float64 `json:"util_percent,omitempty"`
	MemUtil     *float64 `json:"memory_util_percent,omitempty"`
	PeakBytes   *uint64  `json:"peak_memory_bytes,omitempty"`
	Joules      *float64 `json:"energy_joules,omitempty"`
	IdleSeconds *float64 `json:"idle_seconds,omitempty"`
}

// reset empties the record, but keeps its slices' memory.
func (r *Record) reset() {
	uses := r.GPUs[:cap(r.GPUs)]
	for i := range uses {
		uses[i] = Use{Curve: uses[i].Curve[:0]}
	}
	*r = Record{GPUs: uses[:0]}
}

func (r *Record) clone() Record {
	c := *r
	c.GPUs = slices.Clone(r.GPUs)
	for i := range c.GPUs {
		c.GPUs[i].Curve = slices.Clone(c.GPUs[i].Curve)
	}
	return c
}

// Valid tells a record from a line that only looks like one.
func (r *Record) Valid() bool {
	for i := range r.GPUs {
		f := &r.GPUs[i].Figures
		if !within(&f.GPUSeconds, 1e10) || !within(f.IdleSeconds, 1e10) || !within(f.Joules, 1e15) || !within(f.Util, 100) || !within(f.MemUtil, 100) {
			return false
		}
	}
	_, numbered := r.Number()
	return r.Version == Version && numbered && len(r.GPUs) > 0 && !r.Start.IsZero() && !r.End.Before(r.Start)
}

func within(x *float64, most float64) bool { return x == nil || *x >= 0 && *x <= most }

// Number packs the job's and the task's.
func (r *Record) Number() (n uint64, ok bool) {
	jobText, taskText, _ := strings.Cut(r.Job, ".")
	job, jobErr := strconv.ParseUint(jobText, 10, 32)
	task, taskErr := strconv.ParseUint(taskText, 10, 32)
	return job<<32 | task, jobErr == nil && taskErr == nil
}

// AccountingPattern matches the names under which a job's figures go into the scheduler's accounting.
const AccountingPattern = "gpu_*"

// IdlePercent is the utilisation under which a card does nothing.
const IdlePercent = 1

// MostPoints is the length of a curve.
const MostPoints = 24
