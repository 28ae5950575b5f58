package format

import (
	"fmt"
	"strconv"
	"time"

	"gpusensor/format/internal/render"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// Page is a snapshot with what a reader needs to know about it.
type Page struct {
	Snapshot   *sensor.Snapshot
	Options    loadvalue.Options
	FromSensor bool      // it is the running sensor's, not a reading of the command's own
	Now        time.Time // for the snapshot's age
	Refusals   *int      // jobs that the sensor has turned away since it began
	UserName   func(uid int) string
	Width      int // of the terminal, if there is one
}

func (p Page) source() string {
	if p.FromSensor {
		return "sensor"
	}
	return "probe"
}

func (p Page) user(process sensor.Process) string {
	switch {
	case process.UID == nil:
		return ""
	case p.UserName == nil:
		return strconv.Itoa(*process.UID)
	}
	return render.Printable(p.UserName(*process.UID))
}

func (p Page) timestamp() string { return p.Snapshot.Time.UTC().Format(time.RFC3339) }

func cudaVersion(d sensor.Driver) string {
	if d.CUDA == nil {
		return ""
	}
	return strconv.Itoa(*d.CUDA/1000) + "." + strconv.Itoa(*d.CUDA%1000/10)
}

// jobsOn lists the jobs that hold a card or instance or run on it.
func jobsOn(s sensor.Standing, u sensor.Usage) (jobs []string) {
	seen := map[string]bool{"": true}
	add := func(job string) {
		if !seen[job] {
			seen[job], jobs = true, append(jobs, render.Printable(job))
		}
	}
	for _, h := range s.Holders {
		add(h.Job)
	}
	for _, p := range u.Processes {
		add(p.Job)
	}
	return jobs
}

// states lists the states from best to worst.
var states = []sensor.State{sensor.Free, sensor.InJob, sensor.Shared, sensor.MIG, sensor.Busy, sensor.Drained, sensor.Failed}

// Span writes a length of time in its two largest units.
func Span(d time.Duration) string {
	switch s := int64(d.Round(time.Second) / time.Second); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}

func seconds(d *time.Duration) *float64 {
	if d == nil {
		return nil
	}
	return new(d.Round(time.Second).Seconds())
}
