package records

import (
	"bytes"
	"slices"
	"time"

	"github.com/segmentio/encoding/json"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
)

// Action is something that manage has done.
type Action struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Duty    string    `json:"duty"`
	Action  string    `json:"action"`
	Host    string    `json:"host,omitempty"`
	Job     string    `json:"job,omitempty"`
	Reason  string    `json:"reason"`
}

// EndAction is that of deleting a job. It is stored before it is done, so that the job's host finds it. SpareAction follows if that has failed.
const (
	EndAction   = "end"
	SpareAction = "spare"
)

// endingTime is how long a job that has been deleted may take to end, and how far the hosts' clocks may differ.
const endingTime = time.Hour

// WithEnding adds to the line of a job that has ended idle why manage has deleted it, if it has. It returns any other line as it is.
func (f *Folder) WithEnding(line []byte) []byte {
	var r Record
	if !bytes.Contains(line, []byte(`"idle_since"`)) || json.Unmarshal(line, &r) != nil {
		return line
	}
	actions, _ := f.Actions("", r.End.Add(-endingTime)) // the record must arrive all the same
	for _, a := range slices.Backward(actions) {
		if (a.Action == EndAction || a.Action == SpareAction) && (a.Job == r.Job || a.Job+".1" == r.Job) && a.Time.Before(r.End.Add(endingTime)) {
			if a.Action == SpareAction {
				break
			}
			r.Ended = a.Reason
			return Encode(r)
		}
	}
	return line
}

// Store adds the action to the month's file, at the top of records_dir.
func (a Action) Store(dir safefs.Dir) error {
	return dir.AsOwner(func() error { return Append(dir, MonthFile(a.Time, actionsSuffix), Encode(a)) })
}

// Actions returns those on one host, or with none named on all, oldest first.
func (f *Folder) Actions(host string, since time.Time) ([]Action, error) {
	actions := []Action{}
	err := f.eachMonth(f.Path, actionsSuffix, since, func(line []byte) bool {
		var a Action
		ok := json.Unmarshal(line, &a) == nil && a.Version == Version && !a.Time.IsZero() && a.Action != ""
		if ok && !a.Time.Before(since) && (host == "" || sge.SameHost(a.Host, host)) {
			for _, text := range []*string{&a.Duty, &a.Action, &a.Host, &a.Job, &a.Reason} {
				*text = format.Printable(*text)
			}
			actions = append(actions, a)
		}
		return ok
	})
	slices.SortStableFunc(actions, func(a, b Action) int { return a.Time.Compare(b.Time) })
	return actions, err
}
