package usage

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/store"
)

const (
	// refreshIntervals is how often the running jobs' figures are brought up to date. A job's start or end does that at once.
	refreshIntervals = 6
	// batchSize is about how much is appended at a time.
	batchSize = 64 << 10
)

// errand is the host's latest word. What an earlier one left undone is still in the outbox.
type errand struct {
	settings config.Settings
	runs     []run
	newLines bool
}

// courier alone touches records_dir, so it alone hangs when that does.
type courier struct {
	errands chan errand
	due     atomic.Pointer[time.Time] // by when the errand under way should be done
	outcome atomic.Pointer[string]    // of the last one
}

func startCourier() *courier {
	c := &courier{errands: make(chan errand, 1)}
	go func() {
		var last errand
		var done time.Time
		for e := range c.errands {
			sameJobs := slices.EqualFunc(e.runs, last.runs, func(a, b run) bool { return a.Job == b.Job })
			upToDate := sameJobs && !e.newLines && c.status() == Arriving && time.Since(done) < refreshIntervals*e.settings.Interval
			if e.settings.Records().Path != "" && !upToDate {
				c.due.Store(new(time.Now().Add(e.settings.Timeout)))
				c.finish(e.deliver())
				last, done = e, time.Now()
			}
		}
	}()
	return c
}

// post never waits.
func (c *courier) post(e errand) {
	select {
	case earlier := <-c.errands:
		e.newLines = e.newLines || earlier.newLines
	default:
	}
	c.errands <- e
}

func (c *courier) finish(err error) {
	outcome := Arriving
	if err != nil {
		outcome = err.Error()
	}
	c.outcome.Store(&outcome)
	c.due.Store(nil)
}

func (c *courier) status() string {
	if due := c.due.Load(); due != nil && time.Now().After(*due) {
		return "records_dir does not answer"
	}
	return *cmp.Or(c.outcome.Load(), new(string))
}

// deliver never makes records_dir itself, which may be a share that is not mounted.
func (e errand) deliver() error {
	records, local := e.settings.Records(), usageDir(e.settings)
	host := store.Dir{Path: records.Join(e.settings.Report.Host), Trust: records.Trust}
	if err := records.AsOwner(host.Make); err != nil {
		return err
	}
	files, err := local.List(outbox)
	if err != nil && !store.Absent(err) {
		return err
	}
	var names []string
	for _, f := range files {
		if !strings.HasPrefix(f.Name(), ".") && strings.Contains(f.Name(), "_") {
			names = append(names, f.Name())
		}
	}
	for len(names) > 0 {
		var sent int
		if sent, err = sendBatch(names, local, host); err != nil {
			return err
		}
		names = names[sent:]
	}

	// This comes last, so that a reader finds each job in the one file or the other.
	var running []byte
	for i := range e.runs {
		running = append(running, newLine(time.Time{}, "", e.runs[i].record(e.settings, true)).Text...)
	}
	return host.AsOwner(func() error {
		if len(running) == 0 {
			return host.Remove(runningFile)
		}
		return host.Replace(runningFile, running, 0o644)
	})
}

// sendBatch moves the first few files of the outbox that are for the same file, and returns how many.
func sendBatch(names []string, local, host store.Dir) (sent int, err error) {
	_, target, _ := strings.Cut(names[0], "_")
	var lines [][]byte
	for size := 0; size < batchSize && len(lines) < len(names) && strings.HasSuffix(names[len(lines)], "_"+target); {
		text, err := local.Read(outbox+"/"+names[len(lines)], longestLine)
		if err != nil {
			return 0, err
		}
		lines, size = append(lines, text), size+len(text)
	}
	if err := host.AsOwner(func() error { return appendOnce(host, target, lines) }); err != nil {
		return 0, err
	}
	for _, name := range names[:len(lines)] {
		if err := local.Remove(outbox + "/" + name); err != nil {
			return 0, err
		}
	}
	return len(lines), nil
}

// appendOnce leaves out the lines that are at the file's end already, from a sensor that was ended in mid-batch.
func appendOnce(dir store.Dir, name string, lines [][]byte) error {
	f, err := dir.OpenFile(name, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	tail := make([]byte, min(size, 4*batchSize))
	if _, err := f.ReadAt(tail, size-int64(len(tail))); err != nil {
		return err
	}
	var text []byte
	if len(tail) > 0 && !bytes.HasSuffix(tail, []byte("\n")) {
		text, tail = append(text, '\n'), append(tail, '\n') // so that half a line does not spoil the next
	}
	for _, l := range lines {
		if !bytes.Contains(tail, l) {
			text = append(text, l...)
		}
	}
	if _, err := f.Write(text); err != nil {
		return errors.Join(err, f.Truncate(size))
	}
	return f.Sync()
}
