package format

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
)

const (
	tableWidth = 100
	barWidth   = 10
	indent     = "     "
)

// ANSI colours.
const (
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

var stateColors = map[sensor.State]string{
	sensor.Free: green, sensor.InJob: cyan, sensor.Shared: cyan, sensor.MIG: cyan,
	sensor.Busy: yellow, sensor.Drained: yellow, sensor.Failed: red,
}

type table struct {
	Page
	strings.Builder
	color bool
	width int
}

// WriteTable prints the page for people, in at most 100 columns.
func WriteTable(w io.Writer, p Page, color, header bool) error {
	t := &table{Page: p, color: color, width: min(cmp.Or(p.Width, tableWidth), tableWidth)}
	if header {
		t.heading()
	}
	modelWidth := len("MODEL")
	for i := range p.Snapshot.Cards {
		modelWidth = max(modelWidth, min(len(p.Snapshot.Cards[i].Model), 20))
	}
	const besideModel = 77
	memoryWidth, short := 28, func(cell string) string { return cell }
	if besideModel+modelWidth > t.width {
		memoryWidth, short, modelWidth = 15, WithoutBar, min(modelWidth, 16)
	}
	row := func(index, model, state, util, memory, temp, power string) {
		line := fmt.Sprintf("%-4s %-*.*s  %s  %-17s  %-*s  %4s  %6s", index, modelWidth, modelWidth, model, state, util, memoryWidth, short(memory), temp, power)
		t.WriteString(line + "\n")
	}
	if header && len(p.Snapshot.Cards) > 0 {
		t.WriteString("\n")
		row("GPU", "MODEL", "STATE  ", "UTILISATION", "MEMORY", "TEMP", "POWER")
	}
	for i := range p.Snapshot.Cards {
		c := &p.Snapshot.Cards[i]
		row(render.Whole(&c.Index), cmp.Or(c.Model, "-"), t.state(c.State), utilCell(c.Util), memoryCell(c.Memory),
			withUnit(render.Whole(c.Celsius), " C"), withUnit(render.Rounded(render.Watts(c)), " W"))
		t.details(c)
	}
	_, err := io.WriteString(w, t.String())
	return err
}

func (t *table) heading() {
	s := t.Snapshot
	color := red
	switch s.Status {
	case sensor.OK, sensor.NoGPU:
		color = green
	case sensor.Starting, sensor.Paused:
		color = yellow
	}
	status := fmt.Sprintf("%s: %s", t.Options.Host, s.Status)
	if s.Reason != "" {
		status += " (" + s.Reason + ")"
	}
	t.note("", color, status)

	origin := "from a reading of its own"
	if t.FromSensor {
		origin = fmt.Sprintf("from the running sensor, %v old", max(0, t.Now.Sub(s.Time)).Round(time.Second))
	}
	if s.Driver.Version != "" {
		origin = fmt.Sprintf("driver %s, CUDA %s; %s", s.Driver.Version, cmp.Or(cudaVersion(s.Driver), "unknown"), origin)
	}
	t.note("", "", origin)
	if s.Warning != "" {
		t.note("", yellow, "warning: "+s.Warning)
	}
	if len(s.Cards) == 0 {
		return
	}
	offer := "the scheduler is offered " + t.Options.Counts(&s.Offer)
	if s.Offer.ShareBytes > 0 {
		offer += ", and slices of up to " + gibibytes(s.Offer.ShareBytes) + " GiB"
	}
	if s.Offer.KeptFor != "" {
		offer += " (the cards are kept for job " + s.Offer.KeptFor + ")"
	}
	if s.Offer.Narrowed {
		offer += " (narrowed, since a job has just been refused)"
	}
	t.note("", "", offer)
}

func (t *table) details(c *sensor.Card) {
	reason := c.Reason
	if c.State == sensor.Failed && c.BusID != "" {
		reason = c.BusID + ": " + reason
	}
	if c.Reason != "" && c.Reason != t.Snapshot.Reason {
		t.note(indent, "", reason)
	}
	for _, warning := range c.Warnings {
		t.note(indent, yellow, "warning: "+warning)
	}
	if len(c.Xids) > 0 {
		var counts []string
		for _, code := range slices.Sorted(maps.Keys(c.Xids)) {
			counts = append(counts, fmt.Sprintf("%d x Xid %d", c.Xids[code].Total(), code))
		}
		t.note(indent, "", "seen: "+strings.Join(counts, ", "))
	}
	t.tenants(indent, c, c.UUID)
	t.processes(indent, c.Processes)
	for _, in := range c.Instances {
		fmt.Fprintf(t, "%sMIG %-12.12s %s  %s\n", indent, render.Word(in.Profile), t.state(in.State), memoryCell(in.Memory))
		if in.Reason != "" && in.Reason != c.Reason {
			t.note(indent+"  ", "", in.Reason)
		}
		t.tenants(indent+"  ", c, in.UUID)
		t.processes(indent+"  ", in.Processes)
	}
}

func (t *table) tenants(margin string, c *sensor.Card, uuid string) {
	for _, tenant := range c.Tenants {
		text, color := "job "+tenant.Job, ""
		if tenant.Owner != "" {
			text += " of " + tenant.Owner
		}
		idle := tenant.Idle != nil && *tenant.Idle > 0
		if idle {
			text, color = text+", idle for "+Span(*tenant.Idle), yellow
		}
		// With the driver paused or down, nothing else names the job, and the card has no instances.
		unread := t.Snapshot.Driver.Status != sensor.OK
		if unread || tenant.UUID == uuid && (idle || tenant.Owner != "") {
			t.note(margin, color, text)
		}
	}
}

func (t *table) processes(margin string, processes []sensor.Process) {
	for _, p := range processes {
		owner, memory := "no job", "-"
		switch {
		case p.Job != "":
			owner = "job " + p.Job
		case p.Ignored:
			owner = "ignored"
		}
		if p.Bytes != nil {
			memory = gibibytes(*p.Bytes) + " GiB"
		}
		t.note(margin, "", fmt.Sprintf("%-12s %-10s pid %-7d %9s  %s", owner, cmp.Or(t.user(p), "-"), p.PID, memory, cmp.Or(p.Name, "-")))
	}
}

// note prints text that may be anyone's, folded to the width.
func (t *table) note(margin, color, text string) {
	for _, line := range Wrap(render.Printable(text), t.width-len(margin)) {
		t.WriteString(margin + t.paint(color, line) + "\n")
	}
}

func (t *table) paint(color, text string) string {
	if !t.color || color == "" {
		return text
	}
	return "\x1b[" + color + "m" + text + "\x1b[0m"
}

func (t *table) state(s sensor.State) string {
	return t.paint(stateColors[s], fmt.Sprintf("%-7s", cmp.Or(s, "-")))
}

// Bar draws a fraction from 0 to 1.
func Bar(fraction float64) string {
	filled := int(math.Round(min(max(fraction, 0), 1) * barWidth))
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", barWidth-filled) + "]"
}

// WithoutBar returns what follows one in a cell.
func WithoutBar(cell string) string {
	if _, rest, has := strings.Cut(cell, "] "); has {
		return rest
	}
	return cell
}

func utilCell(percent *float64) string {
	if percent == nil {
		return "-"
	}
	return fmt.Sprintf("%s %3.0f%%", Bar(*percent/100), *percent)
}

func memoryCell(m *sensor.Memory) string {
	if m == nil {
		return "-"
	}
	used := m.InUse()
	return fmt.Sprintf("%s %5s/%s GiB", Bar(float64(used)/float64(m.Total)), gibibytes(used), gibibytes(m.Total))
}

func gibibytes(bytes uint64) string { return render.OneDecimal(render.Scaled(&bytes, 1<<30)) }

func withUnit(figure, unit string) string {
	if figure == "" {
		return "-"
	}
	return figure + unit
}
