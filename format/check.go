package format

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
)

// Verdict is a monitoring plugin's exit status.
type Verdict int

// The verdicts.
const (
	CheckOK Verdict = iota
	CheckWarning
	CheckCritical
	CheckUnknown
)

// maxSummary leaves room for performance data in the 1024 bytes that NRPE 2 carries.
const maxSummary = 500

// Limits say what is reported.
type Limits struct {
	// Warning and Critical are temperature limits in Celsius. Nil is no limit.
	Warning, Critical *int
	// IgnoreDrained leaves out a card that an administrator has drained, whatever else is wrong with it.
	IgnoreDrained bool
}

// Check judges the page, and returns the plugin's line.
func Check(p Page, limits Limits) (Verdict, string) {
	s := p.Snapshot
	var findings [CheckUnknown + 1][]string
	add := func(v Verdict, text string) { findings[v] = append(findings[v], text) }

	switch driver := fmt.Sprintf("%s: %s", s.Driver.Status, s.Driver.Reason); {
	case s.Status == sensor.NoGPU, s.Driver.Status == sensor.OK:
	case s.Driver.Down() && len(s.Cards) > 0:
		add(CheckCritical, driver)
	case s.Driver.Status == sensor.Paused:
		add(CheckWarning, s.Driver.Reason)
	default:
		add(CheckUnknown, driver)
	}
	if s.Status == sensor.BadConfig {
		add(CheckUnknown, "bad_config: "+s.Reason)
	}
	if s.Warning != "" {
		add(CheckWarning, s.Warning)
	}
	for i := 0; i < len(s.Cards) && s.Driver.Status == sensor.OK; i++ {
		checkCard(&s.Cards[i], limits, add)
	}

	verdict, summary := CheckOK, []string(nil)
	for _, v := range []Verdict{CheckCritical, CheckWarning, CheckUnknown} {
		summary = append(summary, findings[v]...)
		if verdict == CheckOK && len(summary) > 0 {
			verdict = v
		}
	}
	text := strings.Join(summary, ", ")
	if verdict == CheckOK {
		text = census(s)
	}
	if took := s.SlowStart(); took > 0 {
		text += fmt.Sprintf(", the driver took %v to start: %s", took.Round(time.Second), sensor.PersistenceAdvice)
	}
	return verdict, fmt.Sprintf("%s (%s) | %s", CheckLine(verdict, text), p.source(), performance(s, limits))
}

// CheckLine returns the part of a plugin's line that comes before its performance data.
func CheckLine(v Verdict, text string) string {
	text = strings.NewReplacer("|", "/", ";", ",").Replace(render.Printable(text))
	if len(text) > maxSummary {
		text = strings.ToValidUTF8(text[:maxSummary], "") + "..."
	}
	return "GPU " + [...]string{"OK", "WARNING", "CRITICAL", "UNKNOWN"}[v] + " - " + text
}

func checkCard(c *sensor.Card, limits Limits, add func(Verdict, string)) {
	if limits.IgnoreDrained && c.Drain != nil && c.Drain.By != "" { // a damaged record names nobody
		return
	}
	name := fmt.Sprintf("gpu %d", c.Index)
	switch c.State {
	case sensor.Failed:
		add(CheckCritical, name+" failed: "+c.Reason)
	case sensor.Drained:
		add(CheckWarning, name+" drained: "+c.Reason)
	case sensor.Unknown:
		add(CheckUnknown, name+": "+c.Reason)
	}
	above := func(limit *int) bool { return limit != nil && c.Celsius != nil && *c.Celsius > *limit }
	switch {
	case above(limits.Critical):
		add(CheckCritical, fmt.Sprintf("%s at %d C", name, *c.Celsius))
	case above(limits.Warning):
		add(CheckWarning, fmt.Sprintf("%s at %d C", name, *c.Celsius))
	}
	for _, warning := range c.Warnings {
		add(CheckWarning, name+": "+warning)
	}
}

func census(s *sensor.Snapshot) string {
	if len(s.Cards) == 0 {
		return cmp.Or(s.Reason, "no NVIDIA card on this host")
	}
	var counts []string
	for _, state := range states {
		if n := s.Count(state); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, state))
		}
	}
	return strings.Join(counts, ", ")
}

func performance(s *sensor.Snapshot, limits Limits) string {
	data := fmt.Sprintf("cards=%d free=%d failed=%d drained=%d", len(s.Cards), s.Count(sensor.Free), s.Count(sensor.Failed), s.Count(sensor.Drained))
	for i := range s.Cards {
		c := &s.Cards[i]
		if c.Util != nil {
			data += fmt.Sprintf(" gpu%d_util=%s%%", c.Index, render.OneDecimal(c.Util))
		}
		if used := render.MemUsed(c); used != "" {
			data += fmt.Sprintf(" gpu%d_mem=%sB", c.Index, used)
		}
		if c.Celsius != nil {
			data += strings.TrimRight(fmt.Sprintf(" gpu%d_temp=%d;%s;%s", c.Index, *c.Celsius, render.Whole(limits.Warning), render.Whole(limits.Critical)), ";")
		}
	}
	return data
}
