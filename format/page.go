package format

import (
	"strconv"
	"time"

	"gpusensor/sensor"
)

// Page is a snapshot with what a reader needs to know about it.
type Page struct {
	Snapshot   *sensor.Snapshot
	Options    Options
	FromSensor bool      // it is the running sensor's, not a reading of the command's own
	Now        time.Time // for the snapshot's age
	Refusals   *int      // jobs that the sensor has turned away since it began
	UserName   func(uid int) string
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
	return Printable(p.UserName(*process.UID))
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
			seen[job], jobs = true, append(jobs, Printable(job))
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
