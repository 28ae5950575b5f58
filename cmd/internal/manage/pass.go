package manage

import (
	"cmp"
	"path/filepath"
	"time"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/why"
)

// Pass is what one pass leaves for the next, and for doctor and why. It is stored before the actions too, so that the next knows of all that a killed one may have done.
type Pass struct {
	Time time.Time `json:"time"`
	Host string    `json:"host"`
	// Trouble says what it could not do.
	Trouble string `json:"trouble,omitempty"`

	// FirstInLine names the whole-card jobs that were. Resting has those that left free cards unused, and until when they are passed over.
	FirstInLine []string             `json:"first_in_line,omitempty"`
	Resting     map[string]time.Time `json:"resting,omitempty"`
	// Tasks has, for each array in line, those that waited.
	Tasks map[string]string `json:"tasks,omitempty"`

	Standings map[string]why.Standing `json:"standings,omitempty"` // by user
	// Given has the numbers of tickets that each user's jobs may have from manage. Any other is an operator's.
	Given map[string][]int `json:"given,omitempty"`

	Evictions map[string]Eviction `json:"evictions,omitempty"` // by the number of the job that waits
	Evicted   []string            `json:"evicted,omitempty"`   // the numbers of jobs that have been requeued as guests
	// Barred has the kinds of job that no queue but a guests' admits, and until when they are not asked about again.
	Barred map[string]time.Time `json:"barred,omitempty"`

	// Held has the GPU jobs that were, or that waited for other jobs.
	Held []string `json:"held,omitempty"`

	Warnings map[string]Warning `json:"warnings,omitempty"` // by job and task
}

// LastPass returns the latest that was applied, or the zero value.
func LastPass(ge *sge.Cell) Pass {
	last, _ := state.Load[Pass](ge.Files(), sge.PassFile) // the next pass replaces a damaged file
	return *cmp.Or(last, new(Pass))
}

func (p Pass) save(ge *sge.Cell) error {
	// Only setup makes this directory, so a pass that comes after an undo leaves nothing behind.
	dir := safefs.Dir{Path: ge.Files().Join(filepath.Dir(sge.PassFile)), Trust: ge.Trust()}
	return dir.AsOwner(func() error { return state.Save(dir, filepath.Base(sge.PassFile), p) })
}
