package daemon

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"gpusensor/cmd/internal/config"
	"gpusensor/sensor"
)

// backlog is how many lines wait while the log cannot be written. Later ones are dropped.
const backlog = 1000

// logger logs each change once. Lines pass through a queue, so that a log that blocks or fails
// holds up nothing.
type logger struct {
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

func newLogger() *logger {
	l := &logger{
		lines: make(chan string, backlog), closing: make(chan struct{}), written: make(chan struct{}),
		status: string(sensor.NoGPU), troubles: map[string]string{}, // so that a host without cards logs nothing
	}
	l.Logger = slog.New(slog.NewTextHandler(l, nil))
	go l.deliver()
	return l
}

func (l *logger) follow(s config.Settings) { l.settings.Store(&s) }

func (l *logger) Write(line []byte) (int, error) {
	select {
	case l.lines <- string(line):
	default:
	}
	return len(line), nil
}

func (l *logger) deliver() {
	defer close(l.written)
	for line := range l.lines {
		if line == "" {
			return
		}
		for s := l.settings.Load(); s == nil || s.WriteLog(line) != nil; s = l.settings.Load() {
			retry := time.Second
			if s != nil {
				retry = s.Interval
			}
			select {
			case <-l.closing:
				return
			case <-time.After(retry):
			}
		}
	}
}

func (l *logger) flush() {
	close(l.closing)
	select {
	case l.lines <- "": // marks the end
	case <-l.written:
	}
	<-l.written
}

// trouble logs an error when it first appears, and its end when err is nil again.
func (l *logger) trouble(what string, err error) {
	switch {
	case err != nil && err.Error() != l.troubles[what]:
		l.troubles[what] = err.Error()
		l.Warn(what, "reason", err)
	case err == nil && l.troubles[what] != "":
		delete(l.troubles, what)
		l.Info("no longer: " + what)
	}
}

func (l *logger) changes(s *sensor.Snapshot) {
	if s.Driver.Status == sensor.Starting {
		return
	}
	status := string(s.Status)
	if s.Status != sensor.Hung { // one hang can be noticed in two ways
		status += s.Reason
	}
	if status != l.status {
		l.status = status
		good := slices.Contains([]sensor.Status{sensor.OK, sensor.NoGPU, sensor.Paused}, s.Status)
		l.change(good, "status changed", s.Reason, slog.String("status", string(s.Status)), slog.Int("cards", len(s.Cards)))
	}
	if s.Warning != l.warning {
		l.warning = s.Warning
		if s.Warning != "" {
			l.change(false, "host warning", s.Warning)
		}
	}
	if s.Driver.Status != sensor.OK {
		return // the status line covers every card
	}
	cards := make(map[string]logged, len(s.Cards))
	for i := range s.Cards {
		c := &s.Cards[i]
		gpu, id := slog.Int("gpu", c.Index), slog.String("id", c.Key())
		before, now := l.cards[c.Key()], logged{state: string(cmp.Or(c.State, "unknown")), xids: c.Xids}
		state := slog.String("state", now.state)
		if c.State == sensor.Failed {
			now.state += c.Reason
		}
		if now.state != cmp.Or(before.state, string(sensor.Free)) {
			l.change(c.State != sensor.Failed, "card changed", c.Reason, gpu, id, state)
		}
		for _, warning := range c.Warnings {
			// Figures in a warning change from one reading to the next.
			gist := strings.Join(strings.FieldsFunc(warning, unicode.IsDigit), "")
			now.warnings = append(now.warnings, gist)
			if !slices.Contains(before.warnings, gist) {
				l.change(false, "card warning", warning, gpu, id)
			}
		}
		for _, code := range slices.Sorted(maps.Keys(c.Xids)) {
			if count := c.Xids[code].Total(); count > before.xids[code].Total() {
				l.change(true, "Xid", "", gpu, id, slog.Int("xid", code), slog.Int("count", count))
			}
		}
		cards[c.Key()] = now
	}
	l.cards = cards
}

func (l *logger) change(good bool, what, reason string, attrs ...slog.Attr) {
	level := slog.LevelWarn
	if good {
		level = slog.LevelInfo
	}
	if reason != "" {
		attrs = append(attrs, slog.String("reason", reason))
	}
	l.LogAttrs(context.Background(), level, what, attrs...)
}
