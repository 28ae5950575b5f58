package records

import (
	"cmp"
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
		if ok && !a.Time.Before(since) && sge.SameHost(a.Host, cmp.Or(host, a.Host)) {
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
