package records

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpusensor/sensor"
)

const (
	// leastReadings keeps advice from resting on a glance.
	leastReadings = 3
	// leastBytes is less than any CUDA program holds.
	leastBytes = 64 << 20
	// headroom is added to a peak, which can lie between two readings.
	headroom  = 1.25
	mostNamed = 3
)

// Tells reports whether a use says how much memory its job needs.
func (p *Use) Tells() bool {
	return p.Granted && !p.unused() && !p.Failed && p.MemoryBytes != nil && p.PeakBytes != nil && p.Readings >= leastReadings
}

// Enough returns that, in whole GiB.
func (p *Use) Enough() uint64 {
	return max(uint64(math.Ceil(float64(*p.PeakBytes)*headroom/sensor.Gibibyte)), 1) * sensor.Gibibyte
}

func (p *Use) unused() bool {
	if p.Failed {
		return false
	}
	noMemory := p.PeakBytes != nil && *p.PeakBytes < leastBytes
	if p.Util == nil {
		return p.Readings >= leastReadings && noMemory
	}
	// The first samples can hold the last of another job's work.
	return p.Readings >= leastReadings && (*p.Util == 0 || noMemory && *p.Util < IdlePercent)
}

func (j *Job) advise() (advice []string) {
	say := func(applies func(Part) bool, one, several string) {
		var parts []Part
		named := map[[3]string]bool{} // a job that has been requeued may have had a card several times
		for _, p := range j.GPUs {
			if key := [3]string{p.Job, p.Host, p.UUID}; applies(p) && !named[key] {
				parts, named[key] = append(parts, p), true
			}
		}
		switch len(parts) {
		case 0:
		case 1:
			advice = append(advice, j.name(parts)+" "+one)
		default:
			advice = append(advice, j.name(parts)+" "+several)
		}
	}
	say(func(p Part) bool { return p.unused() && !p.Running }, "was never used", "were never used")
	say(func(p Part) bool { return p.unused() && p.Running }, "has not been used so far", "have not been used so far")
	say(func(p Part) bool { return !p.unused() && p.IdleSeconds != nil && *p.IdleSeconds > p.GPUSeconds/2 }, "stood idle for most of the time", "stood idle for most of the time")
	say(func(p Part) bool {
		return p.Slice && p.PeakBytes != nil && p.MemoryBytes != nil && *p.PeakBytes > *p.MemoryBytes
	},
		"held more memory than the job's slice: ask for more", "held more memory than the job's slice: ask for more")
	advice = append(advice, j.smallerSlice()...)

	say(func(p Part) bool { return p.Failed && len(p.Xids) == 0 }, "failed while the job held it", "failed while the job held them")
	if slices.ContainsFunc(j.records, func(r Record) bool { return r.CutShort }) {
		advice = append(advice, "the job ended while no sensor ran, so its last stretch is missing")
	}

	var xids []int
	for _, p := range j.GPUs {
		xids = append(xids, p.Xids...)
	}
	slices.Sort(xids)
	for _, code := range slices.Compact(xids) {
		raised := fmt.Sprintf("raised Xid %d", code)
		say(func(p Part) bool { return slices.Contains(p.Xids, code) }, raised, raised)
	}
	return advice
}

// name says no more of each part than it takes to tell it from the job's others.
func (j *Job) name(parts []Part) string {
	var names []string
	for _, p := range parts[:min(len(parts), mostNamed)] {
		name := "card " + strconv.Itoa(p.Index)
		if j.hosts > 1 {
			name += " on " + p.Host
		}
		if j.tasks > 1 {
			name += " of " + p.Job
		}
		names = append(names, name)
	}
	if len(parts) > mostNamed {
		names = append(names, fmt.Sprintf("%d more", len(parts)-mostNamed))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return names[0]
}

// smallerSlice is for a job that is over, has had one card for each task, and has left half of the memory alone in all.
func (j *Job) smallerSlice() []string {
	if j.Running || len(j.GPUs) != j.tasks {
		return nil
	}
	smallest, enough := uint64(math.MaxUint64), uint64(0)
	for _, p := range j.GPUs {
		if !p.Tells() {
			return nil
		}
		smallest, enough = min(smallest, *p.MemoryBytes), max(enough, p.Enough())
	}
	if *j.PeakBytes < leastBytes || enough > smallest/2 {
		return nil
	}
	advice := fmt.Sprintf("peak %s GiB of %s: gpu_share=%dG would do", gibibytes(j.PeakBytes), gibibytes(&smallest), enough/sensor.Gibibyte)
	if !j.records[0].Sharing {
		advice += ", if a host offers such a slice"
	}
	return []string{advice}
}
