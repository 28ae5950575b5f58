package daemon

import (
	"time"

	"gpusensor/cmd/internal/fence"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/sensor"
)

const fenceCheckTime = time.Minute

// fences checks that jobs can be fenced in, and removes the fences that they have left. The jobs' launchers raise them.
type fences struct {
	trouble string // why none can be raised, though they are wanted
	closed  string // the cgroup for jobs that want no card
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
	if f.closed = ""; wanted && f.trouble == "" {
		var err error
		if f.closed, err = fence.Closed(); err != nil {
			f.closed, f.trouble = "", err.Error()
		}
	}
	if wanted || !f.swept {
		f.swept = fence.Sweep(wanted) == 0
	}
}

// endLogins takes the cards from the logins whose job has ended. That comes before any card is granted anew.
func (l *loop) endLogins(jobs []sensor.Job) {
	var lasting []string
	for _, j := range jobs {
		if j.Survivor == 0 {
			lasting = append(lasting, spool.LoginName(j.ID, j.Serial))
		}
	}
	l.log.trouble("cannot take the cards from an adopted login", fence.EndLogins(lasting))
}

func (f *fences) warning() string {
	if f.trouble == "" {
		return ""
	}
	return "jobs are not fenced: " + f.trouble
}
