package daemon

import (
	"time"

	"gpusensor/cmd/internal/fence"
)

const fenceCheckTime = time.Minute

// fences checks that jobs can be fenced in, and removes the fences that they have left. The jobs' launchers raise them.
type fences struct {
	trouble string // why none can be raised, though they are wanted
	checked time.Time
	swept   bool // none was left at the last sweep
}

func (f *fences) follow(wanted, assigns bool, common string, now time.Time) {
	switch {
	case !wanted:
		f.trouble, f.checked = "", time.Time{}
	case !assigns:
		f.trouble, f.checked = "it takes gpusensor setup --apply --assign", time.Time{}
	case f.trouble != "" || now.Sub(f.checked) > fenceCheckTime:
		f.trouble, f.checked = "", now
		if err := fence.Check(common); err != nil {
			f.trouble = err.Error()
		}
	}
	if wanted || !f.swept {
		f.swept = fence.Sweep() == 0
	}
}

func (f *fences) warning() string {
	if f.trouble == "" {
		return ""
	}
	return "jobs are not fenced: " + f.trouble
}
