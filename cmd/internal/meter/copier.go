package meter

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
)

// refreshIntervals is how often the running jobs' figures are brought up to date. A job's start or end does that at once.
const refreshIntervals = 6

// copyRequest is the host's latest word. What an earlier one left undone is still in the backlog.
type copyRequest struct {
	settings config.Settings
	runs     []run
	newLines bool
}

// copier alone touches records_dir, so it alone hangs when that does.
type copier struct {
	requests chan copyRequest
	backlog  backlog
	due      atomic.Pointer[time.Time] // by when the copy under way should be done
	outcome  atomic.Pointer[string]    // of the last one
}

func startCopier() *copier {
	c := &copier{requests: make(chan copyRequest, 1)}
	go func() {
		var last []run
		var done time.Time
		for req := range c.requests {
			sameJobs := slices.EqualFunc(req.runs, last, func(a, b run) bool { return a.Job == b.Job })
			upToDate := sameJobs && !req.newLines && c.status() == Arriving && time.Since(done) < refreshIntervals*req.settings.Interval
			if req.settings.Records().Path == "" || upToDate {
				continue
			}
			c.due.Store(new(time.Now().Add(req.settings.Timeout)))
			outcome := Arriving
			if err := c.copy(req); err != nil {
				outcome = err.Error()
			}
			c.outcome.Store(&outcome)
			c.due.Store(nil)
			last, done = req.runs, time.Now()
		}
	}()
	return c
}

// post never waits.
func (c *copier) post(req copyRequest) {
	select {
	case earlier := <-c.requests:
		req.newLines = req.newLines || earlier.newLines
	default:
	}
	c.requests <- req
}

func (c *copier) status() string {
	if due := c.due.Load(); due != nil && time.Now().After(*due) {
		return "records_dir does not answer"
	}
	return *cmp.Or(c.outcome.Load(), new(string))
}

// copy never makes records_dir itself, which may be a share that is not mounted.
func (c *copier) copy(req copyRequest) error {
	shared := req.settings.Records()
	host := safefs.Dir{Path: shared.Join(req.settings.Report.Host), Trust: shared.Trust}
	if err := shared.AsOwner(host.Make); err != nil {
		return err
	}
	if err := c.copyBacklog(usageDir(req.settings), host); err != nil {
		return err
	}
	// This comes last, so that a reader finds each job in the one file or the other.
	var running []byte
	for i := range req.runs {
		running = append(running, records.Encode(req.runs[i].record(req.settings, true))...)
	}
	return host.AsOwner(func() error {
		if len(running) == 0 {
			return host.Remove(records.RunningFile)
		}
		return host.Replace(records.RunningFile, running, 0o644)
	})
}

func (c *copier) copyBacklog(local, host safefs.Dir) error {
	for {
		next, err := c.backlog.next(local)
		if err != nil || len(next.lines) == 0 {
			return err
		}
		if err := host.AsOwner(func() error { return records.Append(host, next.name, next.lines...) }); err != nil {
			return err
		}
		if err := c.backlog.markCopied(local, next.end); err != nil {
			return err
		}
	}
}
