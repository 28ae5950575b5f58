package records

import (
	"time"

	"github.com/segmentio/encoding/json"

	"gpusensor/cmd/internal/safefs"
)

// Release says when a job was last seen on hold, or waiting for other jobs.
type Release struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Job     string    `json:"job"` // without a task
}

// StoreReleases adds some of one time to the month's file, at the top of records_dir.
func StoreReleases(dir safefs.Dir, releases []Release) error {
	if len(releases) == 0 {
		return nil
	}
	var lines [][]byte
	for _, r := range releases {
		lines = append(lines, Encode(r))
	}
	return dir.AsOwner(func() error { return Append(dir, MonthFile(releases[0].Time, releasesSuffix), lines...) })
}

// Releases returns their times by job, from the month of since on.
func (f *Folder) Releases(since time.Time) (map[string][]time.Time, error) {
	times := map[string][]time.Time{}
	return times, f.eachMonth(f.Path, releasesSuffix, since, func(line []byte) bool {
		var r Release
		ok := json.Unmarshal(line, &r) == nil && r.Version == Version && !r.Time.IsZero()
		if ok {
			times[r.Job] = append(times[r.Job], r.Time)
		}
		return ok
	})
}
