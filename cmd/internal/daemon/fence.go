package daemon

import (
	"errors"
	"time"

	"gpusensor/cmd/internal/assign/fence"
)

const fenceCheckTime = time.Minute

// fencing is what the judge knows of fences. The jobs' launchers raise them.
type fencing struct {
	fenceErr     error // why none can be raised, though the settings ask for them
	fenceChecked time.Time
	swept        bool // none was left at the last sweep
}

func (j *judge) fenced() bool { return j.settings.Fence && j.fenceErr == nil }

func (j *judge) followFences() {
	switch {
	case !j.settings.Fence || j.snapshot != nil && len(j.snapshot.Cards) == 0:
		j.fenceErr, j.fenceChecked = nil, time.Time{}
	case len(j.shepherds) == 0:
		j.fenceErr, j.fenceChecked = errors.New("it takes gpusensor setup --apply --assign"), time.Time{}
	case j.fenceErr != nil || time.Since(j.fenceChecked) > fenceCheckTime:
		j.fenceErr, j.fenceChecked = fence.Check(j.origin.Common), time.Now()
	}
	if j.settings.Fence || !j.swept {
		j.swept = fence.Sweep() == 0
	}
}

func (j *judge) unfenced() string {
	if j.fenceErr == nil {
		return ""
	}
	return j.fenceErr.Error()
}
