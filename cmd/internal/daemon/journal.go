package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"log/syslog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unicode"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/store"
	"gpusensor/sensor"
)

// backlog is how many lines wait while the log cannot be written. Later ones are dropped.
const backlog = 1000

// journal logs each change once. Lines pass through a queue, so that a log that blocks or fails
// holds up nothing.
type journal struct {
	*slog.Logger
	settings atomic.Pointer[config.Settings]
	lines    chan string
	closing  chan struct{}
	written  chan struct{}

	status   string
	warning  string
	cards    map[string]logged
	troubles map[string]string
}

type logged struct {
	state    string
	warnings []string
	xids     map[int]sensor.XidCount
}

func newJournal() *journal {
	j := &journal{
		lines: make(chan string, backlog), closing: make(chan struct{}), written: make(chan struct{}),
		status: string(sensor.NoGPU), troubles: map[string]string{}, // so that a host without cards logs nothing
	}
	j.Logger = slog.New(slog.NewTextHandler(j, nil))
	go j.deliver()
	return j
}

func (j *journal) follow(s config.Settings) { j.settings.Store(&s) }

func (j *journal) Write(line []byte) (int, error) {
	select {
	case j.lines <- string(line):
	default:
	}
	return len(line), nil
}

func (j *journal) deliver() {
	defer close(j.written)
	for line := range j.lines {
		if line == "" {
			return
		}
		for s := j.settings.Load(); s == nil || writeLog(s, line) != nil; s = j.settings.Load() {
			retry := time.Second
			if s != nil {
				retry = s.Interval
			}
			select {
			case <-j.closing:
				return
			case <-time.After(retry):
			}
		}
	}
}

func (j *journal) flush() {
	close(j.closing)
	select {
	case j.lines <- "": // marks the end
	case <-j.written:
	}
	<-j.written
}

// writeLog opens the log for each line, which are few, and so follows rotation and a restarted syslog.
func writeLog(s *config.Settings, line string) error {
	if s.Log == config.Syslog || store.Untrusted(s.CheckLog()) {
		return writeSyslog(line)
	}
	f, err := os.OpenFile(s.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line)
	return errors.Join(err, f.Close())
}

func writeSyslog(line string) error {
	_, line, _ = strings.Cut(line, " ") // syslog adds its own time
	priority := syslog.LOG_WARNING
	if strings.HasPrefix(line, "level=INFO") {
		priority = syslog.LOG_INFO
	}
	w, err := syslog.New(syslog.LOG_DAEMON|priority, "gpusensor")
	if err != nil {
		return err
	}
	_, err = w.Write([]byte(line))
	return errors.Join(err, w.Close())
}

// trouble logs an error when it first appears, and its end when err is nil again.
func (j *journal) trouble(what string, err error) {
	switch {
	case err != nil && err.Error() != j.troubles[what]:
		j.troubles[what] = err.Error()
		j.Warn(what, "reason", err)
	case err == nil && j.troubles[what] != "":
		delete(j.troubles, what)
		j.Info("no longer: " + what)
	}
}

func (j *journal) changes(s *sensor.Snapshot) {
	if s.Driver.Status == sensor.Starting {
		return
	}
	status := string(s.Status)
	if s.Status != sensor.Hung { // one hang can be noticed in two ways
		status += s.Reason
	}
	if status != j.status {
		j.status = status
		good := slices.Contains([]sensor.Status{sensor.OK, sensor.NoGPU, sensor.Paused}, s.Status)
		j.change(good, "status changed", s.Reason, slog.String("status", string(s.Status)), slog.Int("cards", len(s.Cards)))
	}
	if s.Warning != j.warning {
		j.warning = s.Warning
		if s.Warning != "" {
			j.change(false, "host warning", s.Warning)
		}
	}
	if s.Driver.Status != sensor.OK {
		return // the status line covers every card
	}
	cards := make(map[string]logged, len(s.Cards))
	for i := range s.Cards {
		c := &s.Cards[i]
		gpu, id := slog.Int("gpu", c.Index), slog.String("id", c.Key())
		before, now := j.cards[c.Key()], logged{state: string(cmp.Or(c.State, "unknown")), xids: c.Xids}
		state := slog.String("state", now.state)
		if c.State == sensor.Failed {
			now.state += c.Reason
		}
		if now.state != cmp.Or(before.state, string(sensor.Free)) {
			j.change(c.State != sensor.Failed, "card changed", c.Reason, gpu, id, state)
		}
		for _, warning := range c.Warnings {
			// Figures in a warning change from one reading to the next.
			gist := strings.Join(strings.FieldsFunc(warning, unicode.IsDigit), "")
			now.warnings = append(now.warnings, gist)
			if !slices.Contains(before.warnings, gist) {
				j.change(false, "card warning", warning, gpu, id)
			}
		}
		for _, code := range slices.Sorted(maps.Keys(c.Xids)) {
			if count := c.Xids[code].Total(); count > before.xids[code].Total() {
				j.change(true, "Xid", "", gpu, id, slog.Int("xid", code), slog.Int("count", count))
			}
		}
		cards[c.Key()] = now
	}
	j.cards = cards
}

func (j *journal) change(good bool, what, reason string, attrs ...slog.Attr) {
	level := slog.LevelWarn
	if good {
		level = slog.LevelInfo
	}
	if reason != "" {
		attrs = append(attrs, slog.String("reason", reason))
	}
	j.LogAttrs(context.Background(), level, what, attrs...)
}
