package daemon

import (
	"slices"
	"sync/atomic"
	"time"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
)

const (
	// quietReplies is how many replies must have lacked a value before qmaster should have dropped it too.
	quietReplies = 5
	// repeats gives qmaster time to acknowledge a value before it goes again.
	repeats = 3
	// maxTries ends the work on a value that keeps coming back. That is another sensor's, which the repeats would override.
	maxTries = 3
)

// leftovers withdraws values that qmaster has kept after the sensor stopped sending them.
//
// execd sends only changes. If a value appears or changes, and goes before qmaster has acknowledged that, the deletion
// is lost and execd forgets the value. So the sensor repeats what qmaster holds, and execd deletes it once more.
type leftovers struct {
	listed atomic.Pointer[gridengine.Object] // by the judge; the other fields belong to the caller of amend

	recent    [][]byte // the last replies
	repeating gridengine.Object
	left      int
	tries     map[string]int // by name, for as long as qmaster lists it
}

// amend returns the reply to send in place of a report.
func (l *leftovers) amend(report []byte, o format.Options) []byte {
	if listed := l.listed.Swap(nil); listed != nil && l.left == 0 && len(l.recent) == quietReplies {
		l.begin(*listed, o)
	}
	if l.left > 0 {
		l.repeating, l.left = without(l.repeating, o, report), l.left-1
		for _, v := range l.repeating {
			report = o.Add(report, v.Name, v.Value)
		}
	}
	if len(l.recent) == quietReplies {
		l.recent = slices.Delete(l.recent, 0, 1)
	}
	l.recent = append(l.recent, report)
	return report
}

func (l *leftovers) begin(listed gridengine.Object, o format.Options) {
	tries := map[string]int{}
	for _, v := range listed {
		tries[v.Name] = l.tries[v.Name]
	}
	l.repeating = slices.DeleteFunc(without(listed, o, l.recent...), func(v gridengine.Attribute) bool { return tries[v.Name] == maxTries })
	for _, v := range l.repeating {
		tries[v.Name]++
	}
	l.tries, l.left = tries, repeats
}

// without drops the values that are in any of the reports.
func without(values gridengine.Object, o format.Options, reports ...[]byte) gridengine.Object {
	return slices.DeleteFunc(values, func(v gridengine.Attribute) bool {
		return slices.ContainsFunc(reports, func(report []byte) bool { return o.Has(report, v.Name) })
	})
}

// prompt is false for a list of qmaster's values that took so long that it may be older than the quiet replies.
func (j *judge) prompt(asked time.Time) bool {
	return time.Since(asked) < 2*max(j.reportInterval(), time.Second)
}

// unsent returns the names that this sensor can report, but does not now.
func (j *judge) unsent() (names []string) {
	if j.view == nil {
		return nil
	}
	o := j.view.Settings.Report
	for _, c := range format.Complexes(o, j.indices, nil) {
		if c.Name != format.DrainName && c.Name != format.LockName && !o.Has(j.view.Report, c.Name) {
			names = append(names, c.Name)
		}
	}
	return names
}

// loadValues returns those of the named values that qmaster has from the host's reports.
func loadValues(h gridengine.HostStatus, names []string) gridengine.Object {
	return slices.DeleteFunc(slices.Clone(h.Values), func(v gridengine.Attribute) bool {
		return !slices.Contains(names, v.Name) || !slices.Contains(h.Reported, v.Name)
	})
}
