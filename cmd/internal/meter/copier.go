package meter

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
)

// refreshIntervals is how often the running jobs' figures are brought up to date. A job's start or end does that at once.
const refreshIntervals = 6

// copier alone touches records_dir, so it alone hangs when that does.
type copier struct {
	updates chan update // their lines say only that the backlog has grown
	backlog backlog
	due     atomic.Pointer[time.Time] // by when the copy under way should be done
	outcome atomic.Pointer[string]    // of the last one
}

func startCopier() *copier {
	c := &copier{updates: make(chan update, 1)}
	go func() {
		var last []run
		var done time.Time
		for u := range c.updates {
			sameJobs := slices.EqualFunc(u.Meter.Runs, last, func(a, b run) bool { return a.Job == b.Job })
			upToDate := sameJobs && len(u.Lines) == 0 && c.status() == Arriving && time.Since(done) < refreshIntervals*u.settings.Interval
			if u.settings.Records().Path == "" || upToDate {
				continue
			}
			c.due.Store(new(time.Now().Add(u.settings.Timeout)))
			outcome := Arriving
			if err := c.copy(u); err != nil {
				outcome = err.Error()
			}
			c.outcome.Store(&outcome)
			c.due.Store(nil)
			last, done = u.Meter.Runs, time.Now()
		}
	}()
	return c
}

func (c *copier) status() string {
	if due := c.due.Load(); due != nil && time.Now().After(*due) {
		return "records_dir does not answer"
	}
	return *cmp.Or(c.outcome.Load(), new(string))
}

// copy never makes records_dir itself, which may be a share that is not mounted.
func (c *copier) copy(u update) error {
	shared := u.settings.Records()
	host := safefs.Dir{Path: shared.Join(u.settings.Report.Host), Trust: shared.Trust}
	if err := shared.AsOwner(host.Make); err != nil {
		return err
	}
	if err := c.copyBacklog(usageDir(u.settings), host); err != nil {
		return err
	}
	// This comes last, so that a reader finds each job in the one file or the other.
	var running []byte
	for i := range u.Meter.Runs {
		running = append(running, records.Encode(u.Meter.Runs[i].record(u.settings, true))...)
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
