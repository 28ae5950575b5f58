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

// refreshIntervals is how often the running jobs' figures are brought up to date. The start or end of a job, or of an idle stretch, does that at once.
const refreshIntervals = 6

// idleIntervals is how often a host with no job sees whether records_dir still answers.
const idleIntervals = 60

// copyRequest is the host's latest word. What an earlier one left undone is still in the backlog.
type copyRequest struct {
	settings config.Settings
	runs     []run
	newLines bool
}

// copier alone waits for records_dir.
type copier struct {
	requests chan copyRequest
	done     chan struct{}
	backlog  backlog
	due      atomic.Pointer[time.Time] // by when the copy under way should be done
	outcome  atomic.Pointer[string]    // of the last one
}

func startCopier() *copier {
	c := &copier{requests: make(chan copyRequest, 1), done: make(chan struct{})}
	go func() {
		defer close(c.done)
		var last []run
		var done time.Time
		var dir safefs.Dir
		for req := range c.requests {
			sameJobs := slices.EqualFunc(req.runs, last, func(a, b run) bool {
				return a.Job == b.Job && slices.EqualFunc(a.Tallies, b.Tallies, func(a, b tally) bool { return a.idle() == b.idle() })
			})
			pause := refreshIntervals * req.settings.Interval
			if len(req.runs) == 0 {
				pause = idleIntervals * req.settings.Interval
			}
			upToDate := sameJobs && !req.newLines && c.status() == Arriving && time.Since(done) < pause && req.settings.Records() == dir
			if req.settings.Records().Path == "" || upToDate {
				continue
			}
			outcome := Arriving
			if err := c.copy(req); err != nil {
				outcome = err.Error()
			}
			c.outcome.Store(&outcome)
			c.due.Store(nil)
			last, done, dir = req.runs, time.Now(), req.settings.Records()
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

// copy sends the running jobs along with the last lines, which is usually all in one delivery.
func (c *copier) copy(req copyRequest) error {
	var running []byte
	for i := range req.runs {
		running = append(running, records.Encode(req.runs[i].record(req.settings, true))...)
	}
	local := usageDir(req.settings)
	for sent := false; ; {
		next, localErr := c.backlog.next(local)
		if sent && len(next.lines) == 0 {
			return localErr
		}
		d, size := delivery{Shared: req.settings.Records(), Host: req.settings.Report.Host, Lines: next.lines}, 0
		for _, l := range next.lines {
			size += len(l.Text)
		}
		if sent = size < batchSize; sent {
			d.Running = new(string(running))
			if localErr == nil {
				next := time.Now().Add(2*idleIntervals*req.settings.Interval + req.settings.Timeout)
				d.Complete = records.Delivered{Version: records.Version, Time: time.Now().UTC(), Next: next.UTC()}
			}
		}
		c.due.Store(new(time.Now().Add(req.settings.Timeout)))
		if err := d.send(); err != nil || len(next.lines) == 0 {
			return cmp.Or(err, localErr)
		}
		if err := c.backlog.markCopied(local, next); err != nil {
			return err
		}
	}
}
