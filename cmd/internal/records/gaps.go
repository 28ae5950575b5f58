package records

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
)

// Delivered is a host's word that the folder has all of its records up to a time.
type Delivered struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Next    time.Time `json:"next"` // by when it will have renewed that
}

// Sender is a GPU host of the cell.
type Sender struct {
	Host    string
	Trouble string // why its records cannot be arriving now
}

// The states of a Gap.
const (
	Missing = "missing"
	Late    = "late"
)

// Gap is a host whose records may lack some of a period.
type Gap struct {
	Host   string `json:"host"`
	State  string `json:"state"`
	Reason string `json:"reason"`
}

// Gaps goes by the folder, and by the cell's GPU hosts as far as they are known.
func (f *Folder) Gaps(since, until, now time.Time, senders []Sender) ([]Gap, error) {
	gaps := []Gap{}
	dirs, err := f.hosts("")
	senders = slices.Clone(senders)
	for _, dir := range dirs {
		host := filepath.Base(dir)
		var trouble string
		at := slices.IndexFunc(senders, func(s Sender) bool { return sge.SameHost(s.Host, host) })
		if at >= 0 {
			trouble = senders[at].Trouble
			senders = slices.Delete(senders, at, at+1)
		}
		last, readErr := f.delivered(dir)
		months, packed := monthsFrom(dir, since, until)
		switch err = cmp.Or(err, readErr); {
		case packed != "":
			gaps = append(gaps, Gap{host, Missing, packed + " is not read: unpack it"})
		case !last.Time.Before(until), !since.Before(now):
		case last.Time.IsZero() && trouble != "":
			gaps = append(gaps, Gap{host, Late, trouble})
		case last.Time.IsZero(), trouble == "" && now.Before(last.Next):
		case at < 0 && last.Time.Before(since) && !months && !f.hasRunning(dir): // it was retired before
		default:
			gaps = append(gaps, Gap{host, Late, fmt.Sprintf("they are complete only up to %s, and %s", stamp(last.Time), cmp.Or(trouble, "nothing has come since"))})
		}
	}
	for _, s := range senders {
		gaps = append(gaps, Gap{s.Host, Missing, cmp.Or(s.Trouble, "it has GPUs, but no folder in "+f.Path)})
	}
	for i, gap := range gaps {
		gaps[i].Host, gaps[i].Reason = format.Printable(gap.Host), format.Printable(gap.Reason)
	}
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Compare(a.Host, b.Host) })
	return gaps, err
}

// monthsFrom reports whether a host has a file of jobs for a period, and names one that has been compressed in its place.
func monthsFrom(dir string, since, until time.Time) (has bool, packed string) {
	names, _ := monthNames(dir) // which fails where the records are read too
	for _, name := range names {
		if name.month < since.UTC().Format(monthLayout) || name.month > until.UTC().Format(monthLayout) {
			continue
		}
		has = has || name.suffix == JobsSuffix
		if slices.Contains([]string{".gz", ".xz", ".bz2", ".zst"}, strings.TrimPrefix(name.suffix, JobsSuffix)) {
			packed = name.month + name.suffix
		}
	}
	return has, packed
}

// delivered goes by the running jobs' figures for a host that gives no word.
func (f *Folder) delivered(dir string) (last Delivered, err error) {
	err = f.eachLine(filepath.Join(dir, DeliveredFile), func(line []byte) bool {
		if json.Unmarshal(line, &last) != nil {
			last = Delivered{}
		}
		return true // it is no record, and will be replaced
	})
	if err != nil || !last.Time.IsZero() {
		return last, err
	}
	err = f.eachLine(filepath.Join(dir, RunningFile), func(line []byte) bool {
		var r Record
		if json.Unmarshal(line, &r) == nil && r.End.After(last.Time) {
			last = Delivered{Time: r.End, Next: r.End.Add(staleTime)}
		}
		return true // it is counted where the records are read
	})
	return last, err
}

func (f *Folder) hasRunning(dir string) (has bool) {
	_ = f.eachLine(filepath.Join(dir, RunningFile), func([]byte) bool { // which fails where the records are read too
		has = true
		return true
	})
	return has
}
