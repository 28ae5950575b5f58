package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/format"
	"gpusensor/sensor"
)

//go:embed page.html
var pageText string

// WriteHTML prints the page.
func (r Report) WriteHTML(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"number": number, "span": span, "gib": func(bytes uint64) string { return number(float64(bytes) / sensor.Gibibyte) },
		"count":  func(n int) string { return thousands(strconv.Itoa(n)) },
		"moment": func(t time.Time) string { return t.Local().Format("2 Jan 2006, 15:04") },
		"share":  func(part, whole float64) string { return fmt.Sprintf("%.2f%%", percent(part, whole)) },
	}).Parse(pageText)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}

// Empty reports whether there is nothing to tell of the period.
func (r Report) Empty() bool {
	return !slices.ContainsFunc(r.Models, func(m Model) bool { return m.Jobs+m.Counted+m.Waiting > 0 || m.FailedHours+m.DrainedHours > 0 })
}

// MostWanted returns the model for which jobs waited longest, by the 90th percentile, or nil if none did for a minute.
func (r Report) MostWanted() (wanted *Model) {
	for i, m := range r.Models {
		if m.P90 != nil && *m.P90 >= 60 && (wanted == nil || *m.P90 > *wanted.P90) {
			wanted = &r.Models[i]
		}
	}
	return wanted
}

// Step names the length of a chart's bars.
func (r Report) Step() string {
	step := time.Duration(r.StepSeconds) * time.Second
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{7 * day, "week"}, {day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}} {
		if step == unit.length {
			return "one " + unit.name
		} else if step%unit.length == 0 {
			return fmt.Sprintf("%d %ss", step/unit.length, unit.name)
		}
	}
	return step.String()
}

// Ticks returns the start, the middle and the end of a chart.
func (r Report) Ticks() (ticks []string) {
	layout := "2 Jan"
	if r.Until.Sub(r.Since) < 5*day {
		layout = "2 Jan 15:04"
	}
	for _, t := range []time.Time{r.Since, r.Since.Add(r.Until.Sub(r.Since) / 2), r.Until} {
		ticks = append(ticks, t.Local().Format(layout))
	}
	return ticks
}

// Chart is a row of bars in a box of 100 by 100.
type Chart struct {
	Title, Top, Class, Path string
}

// Charts returns the model's occupancy and its line.
func (m Model) Charts() []Chart {
	most := math.Ceil(slices.Max(append([]float64{1}, m.WaitingCourse...)))
	return []Chart{{"Cards held", "100%", "used", bars(m.Course, 100)}, {"Jobs waiting", number(most), "waiting", bars(m.WaitingCourse, most)}}
}

func bars(values []float64, top float64) string {
	path := "M0 100"
	for i, value := range values {
		path += fmt.Sprintf("V%.1fH%.2f", 100-100*value/top, 100*float64(i+1)/float64(len(values)))
	}
	return path + "V100Z"
}

// Piece is a part of a model's hours.
type Piece struct {
	Class       string
	Hours, From float64
}

// Pieces returns them in the order of the page's columns.
func (m Model) Pieces() []Piece {
	pieces := []Piece{{"used", m.UsedHours, 0}, {"idle", m.IdleHours, 0}, {"failed", m.FailedHours, 0}, {"drained", m.DrainedHours, 0}, {"free", m.FreeHours, 0}}
	for i := 1; i < len(pieces); i++ {
		pieces[i].From = pieces[i-1].From + pieces[i-1].Hours
	}
	return pieces
}

// AllHours is the sum of the pieces.
func (m Model) AllHours() float64 { return m.GPUHours + m.FailedHours + m.DrainedHours + m.FreeHours }

func number(x float64) string {
	if x < 10 {
		return strconv.FormatFloat(math.Round(x*100)/100, 'f', -1, 64)
	}
	return thousands(fmt.Sprintf("%.0f", x))
}

func thousands(digits string) string {
	var groups []string
	for ; len(digits) > 3; digits = digits[:len(digits)-3] {
		groups = slices.Insert(groups, 0, digits[len(digits)-3:])
	}
	return strings.Join(slices.Insert(groups, 0, digits), ",")
}

func span(seconds *float64) string {
	if seconds == nil {
		return "unknown"
	}
	return format.Span(time.Duration(*seconds) * time.Second)
}
