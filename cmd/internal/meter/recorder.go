package meter

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

// The values of Recorder.Status that are no trouble.
const (
	Arriving = "ok"
	Off      = "off"
)

// storeTime is the longest that a slow state_dir holds up a job.
const storeTime = 2 * time.Second

// Recorder is the sensor's side of the records. One goroutine may use it.
type Recorder struct {
	// Spool is execd's directory for the host, if there is one.
	Spool string
	// Warn is told of what has been lost. Any goroutine may call it.
	Warn func(what string, reason error)

	meter   meter
	saver   *saver // nil until what an earlier sensor left has been taken up
	stored  <-chan struct{}
	lock    *os.File
	waiting time.Time // when the wait for an earlier sensor's lock began
	off     bool

	accountant *accountant // nil until a job has needed it
}

// Summary is what a job that has ended is to be told.
type Summary struct {
	File spool.ErrorFile
	Text string
}

// Observe takes a snapshot that nobody else has yet, with all the jobs that it was made from.
// It fills in how long the tenants have been idle, and after the first call touches no disk but execd's.
func (r *Recorder) Observe(s *sensor.Snapshot, jobs []sensor.Job, settings config.Settings) (summaries []Summary) {
	var ended []run
	var lines []line
	if r.saver == nil {
		if !r.takeLock(settings) {
			return nil
		}
		ended, lines = r.resume(settings)
	}
	nowEnded, events, inventories := r.meter.observe(s, jobs, settings)
	if settings.JobSummary {
		r.prepareSummaries(s.Time, safefs.Dir{Path: r.Spool, Trust: settings.Trust})
	}

	for _, run := range append(ended, nowEnded...) {
		record := run.record(settings, false)
		lines = append(lines, newLine(record.End, records.JobsSuffix, record))
		if run.ErrorFile != nil && settings.JobSummary {
			summaries = append(summaries, Summary{*run.ErrorFile, records.Summarize(record.Job, []records.Record{record}).Summary()})
		}
	}
	for _, e := range events {
		e.Host = settings.Report.Host
		lines = append(lines, newLine(e.Time, records.EventsSuffix, e))
	}
	for _, i := range inventories {
		lines = append(lines, newLine(i.Time, records.CardsSuffix, i))
	}
	r.off = settings.Records().Path == ""
	if r.off {
		lines = nil
	}
	r.stored = r.saver.post(savedState{state.Boot(), r.meter.clone(), lines}, settings)
	return summaries
}

// OnceStored calls then when the next sensor would know of all that has been observed, or when state_dir has had its time. It does not wait.
func (r *Recorder) OnceStored(then func()) {
	stored := r.stored
	if stored == nil {
		then()
		return
	}
	go func() {
		select {
		case <-stored:
		case <-time.After(storeTime):
		}
		then()
	}()
}

// prepareSummaries learns where those of new jobs go, and gives the accountant the latest figures.
func (r *Recorder) prepareSummaries(now time.Time, dir safefs.Dir) {
	var accounts []account
	for i := range r.meter.Runs {
		run := &r.meter.Runs[i]
		task := spool.Task{Spool: dir, Name: run.Job}
		if run.Start.Equal(now) {
			run.ErrorFile, run.Accounted = task.ErrorFile(), task.Accounts()
		}
		if run.Accounted {
			accounts = append(accounts, newAccount(task, run))
		}
	}
	if r.accountant == nil && len(accounts) > 0 {
		var err error
		if r.accountant, err = newAccountant(); err != nil {
			r.Warn("the accounting gets no GPU figures", err)
		}
	}
	if r.accountant != nil {
		r.accountant.expect(accounts)
	}
}

// takeLock waits, without blocking, for a sensor that is on its way out: two would each finish the same record.
func (r *Recorder) takeLock(settings config.Settings) bool {
	dir := usageDir(settings)
	if r.lock == nil && dir.Make() == nil {
		r.lock, _ = dir.Trust.OpenLock(dir.Join("lock")) // if state_dir is unusable, no other sensor can be using it
	}
	if r.lock == nil {
		return true
	}
	r.waiting = cmp.Or(r.waiting, time.Now())
	now, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	return !errors.Is(safefs.Lock(now, r.lock), context.DeadlineExceeded) || time.Since(r.waiting) > settings.Timeout
}

// resume takes up an earlier sensor's state, and returns the runs that a reboot has ended and the lines that may not be in the backlog.
func (r *Recorder) resume(settings config.Settings) (ended []run, lines []line) {
	r.saver = startSaver(r.Warn)
	earlier, err := state.Load[savedState](usageDir(settings), stateFile)
	if err != nil {
		r.Warn("the records of the jobs that were running begin anew", err)
	}
	if earlier == nil {
		return nil, nil
	}
	r.meter = earlier.Meter
	if earlier.Boot != state.Boot() {
		ended, r.meter.Runs = r.meter.Runs, nil
		for key, card := range r.meter.Cards {
			card.Jobs = nil // a failure in this boot has not ended them
			r.meter.Cards[key] = card
		}
	}
	for i := range ended {
		ended[i].CutShort = true
	}
	r.meter.resumed = true
	return ended, earlier.Lines
}

// MayRest reports whether a job has shown no work at the last reading, which spares most a look at whether they are suspended.
func (r *Recorder) MayRest(job string) bool {
	return slices.ContainsFunc(r.meter.Runs, func(run run) bool {
		return run.Job == job && slices.ContainsFunc(run.Tallies, func(t tally) bool { return !t.Worked })
	})
}

// Follows reports whether the recorder waits for the end of a job.
func (r *Recorder) Follows() bool { return len(r.meter.Runs) > 0 }

// Status returns Arriving, Off, why records do not reach records_dir, or "" before that is known.
func (r *Recorder) Status() string {
	switch {
	case r.saver == nil:
		return ""
	case r.off:
		return Off
	}
	return r.saver.status()
}

// Close waits until state_dir has all that has been observed.
func (r *Recorder) Close() {
	if r.saver != nil {
		r.saver.close()
	}
	if r.accountant != nil {
		_ = r.accountant.events.Close()
	}
	_ = r.lock.Close()
}
