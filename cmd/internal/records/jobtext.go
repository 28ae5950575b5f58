package records

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"gpusensor/format"
)

// staleTime is far longer than a host takes to renew the figures of its running jobs.
const staleTime = 10 * time.Minute

func (p Part) kind() string {
	switch model := cmp.Or(p.Model, "-"); {
	case p.Profile != "":
		return model + " " + p.Profile
	case p.Slice:
		return model + " share"
	default:
		return model
	}
}

// idleByClock compares with the time held, whatever part of the card the job had.
func (p Part) idleByClock() *float64 {
	if p.IdleSeconds == nil || p.GPUSeconds == 0 {
		return nil
	}
	return new(*p.IdleSeconds * p.Seconds / p.GPUSeconds)
}

func (j Job) figuresLine() string {
	said := []string{fmt.Sprintf("%.2f GPU-hours", j.GPUSeconds/3600)}
	if j.Util != nil {
		said = append(said, figure("%.0f%% utilisation", j.Util))
	}
	if j.PeakBytes != nil {
		said = append(said, "peak "+gibibytes(j.PeakBytes)+" GiB")
	}
	var idle amount
	for _, p := range j.GPUs {
		idle.Add(p.idleByClock(), 1)
	}
	if idle.Sum > 0 {
		said = append(said, span(&idle.Sum)+" idle")
	}
	var suspended amount
	for _, r := range j.records {
		suspended.Add(r.SuspendedSeconds, 1)
	}
	if suspended.Sum > 0 {
		said = append(said, span(&suspended.Sum)+" suspended")
	}
	if j.Joules != nil {
		said = append(said, energy(j.Joules))
	}
	return strings.Join(said, ", ")
}

// WriteTable prints the job for people.
func (j Job) WriteTable(w io.Writer) error {
	title := "job " + j.ID
	for _, detail := range [][2]string{{" (%.60s)", j.Name}, {" of %s", j.Owner}, {", project %s", j.Project}, {", in %s", j.Queue}} {
		if detail[1] != "" {
			title += fmt.Sprintf(detail[0], detail[1])
		}
	}
	if j.tasks > 1 {
		title += ", " + counted(j.tasks, "task")
	}
	if j.hosts > 1 {
		title += ", on " + counted(j.hosts, "host")
	}
	period := "from %s to %s"
	if j.Running && time.Since(j.End) > staleTime {
		period = "begun %s, and not heard of since %s: its host or sensor is down, or its records do not arrive"
	} else if j.Running {
		period = "running since %s; figures as of %s"
	}
	var t format.Sheet
	t.Text(title, fmt.Sprintf(period, stamp(j.Start), stamp(j.End)), j.figuresLine(), "")

	first := 0
	if j.tasks == 1 {
		first = 1
	}
	t.Table([]string{"TASK", "HOST", "GPU", "MODEL", "HELD", "UTIL", "OVER TIME", "PEAK GiB", "IDLE", "ENERGY"}[first:],
		format.ShortHosts(), format.Drop("ENERGY"), format.Fold("OVER TIME", "over time "), format.Fold("MODEL", ""))
	for _, p := range j.GPUs {
		t.Row([]string{
			p.Job, p.Host, strconv.Itoa(p.Index), p.kind(), span(&p.Seconds), fmt.Sprintf("%4s", figure("%.0f%%", p.Util)), cmp.Or(sparkline(p.Curve), "-"),
			gibibytes(p.PeakBytes) + "/" + gibibytes(p.MemoryBytes), span(p.idleByClock()), energy(p.Joules),
		}[first:]...)
	}
	if j.Ended != "" {
		t.Text("", "ended by gpusensor manage: "+j.Ended)
	}
	if len(j.Advice) > 0 {
		t.Text("")
		t.Text(j.Advice...)
	}
	return t.Print(w)
}

// Summary returns three lines on a job's one record.
func (j Job) Summary() string {
	first := j.GPUs[0]
	held := fmt.Sprintf("job %s had %s (%s) on %s for %s", j.ID, counted(len(j.GPUs), "GPU"), first.kind(), first.Host, format.Span(j.End.Sub(j.Start)))
	last := cmp.Or(strings.Join(j.Advice, "; "), "gpusensor job "+j.ID+" tells more")
	return fmt.Sprintf("gpusensor: %s\ngpusensor: %s\ngpusensor: %s\n", held, j.figuresLine(), last)
}
