package records

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"gpusensor/format"
	"gpusensor/sensor"
)

// reuseTime is the pause after which a job number is taken to have been given out again.
const reuseTime = 30 * 24 * time.Hour

var jobID = regexp.MustCompile(`^[1-9][0-9]{0,9}(\.[1-9][0-9]{0,9})?$`)

// IsJobID reports whether text is a job's number, or that and a task's.
func IsJobID(text string) bool { return jobID.MatchString(text) }

// Job is what a job did with its GPUs, on all hosts and in all tasks.
type Job struct {
	Version int    `json:"version"`
	ID      string `json:"job"`
	sensor.JobInfo
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Running bool      `json:"running"`
	Ended   string    `json:"ended,omitempty"` // why manage has deleted it
	Figures
	GPUs   []Part   `json:"gpus"`
	Advice []string `json:"advice,omitempty"`

	tasks, hosts int
	records      []Record
}

// Part is one card of one task on one host.
type Part struct {
	Job     string `json:"job"`
	Host    string `json:"host"`
	Running bool   `json:"running,omitempty"`
	Use
}

// Job finds a job, or one task of it.
func (f *Folder) Job(id string) (Job, error) {
	var records []Record
	err := f.Each(time.Time{}, `"`+id, func(r *Record) {
		if r.Job == id || strings.HasPrefix(r.Job, id+".") {
			records = append(records, r.clone())
		}
	})
	if err != nil {
		return Job{}, err
	}
	if len(records) == 0 {
		return Job{}, fmt.Errorf("%s has no record of job %s: it waits (see gpusensor why), it has had no GPU, no reading has seen it on a card where cards are not assigned, or its host's records do not arrive (see gpusensor doctor)", f.Path, id)
	}
	return Summarize(id, latest(records)), nil
}

// latest leaves out earlier jobs with the same number.
func latest(records []Record) []Record {
	slices.SortFunc(records, func(a, b Record) int { return a.Start.Compare(b.Start) })
	first, end, owner := 0, records[0].End, ""
	for i, r := range records {
		if r.Start.Sub(end) > reuseTime || r.Owner != "" && owner != "" && r.Owner != owner {
			first = i
		}
		owner = cmp.Or(r.Owner, owner)
		if r.End.After(end) {
			end = r.End
		}
	}
	return records[first:]
}

// Summarize sums up the records of one job's tasks and hosts.
func Summarize(id string, records []Record) Job {
	slices.SortStableFunc(records, func(a, b Record) int {
		x, _ := a.Number()
		y, _ := b.Number()
		return cmp.Or(cmp.Compare(x, y), cmp.Compare(a.Host, b.Host))
	})
	j := Job{Version: Version, ID: id, records: records}
	j.Start = slices.MinFunc(records, func(a, b Record) int { return a.Start.Compare(b.Start) }).Start
	j.End = slices.MaxFunc(records, func(a, b Record) int { return a.End.Compare(b.End) }).End
	var total Sum
	tasks, hosts := map[string]bool{}, map[string]bool{}
	for _, r := range records {
		j.Owner, j.Project, j.Name = cmp.Or(j.Owner, format.Printable(r.Owner)), cmp.Or(j.Project, format.Printable(r.Project)), cmp.Or(j.Name, format.Printable(r.Name))
		j.Queue, j.Request, j.Submitted = cmp.Or(j.Queue, format.Printable(r.Queue)), cmp.Or(j.Request, format.Printable(r.Request)), cmp.Or(j.Submitted, r.Submitted)
		j.Ended = cmp.Or(j.Ended, format.Printable(r.Ended))
		j.Running, tasks[r.Job], hosts[r.Host] = j.Running || r.Running, true, true
		for _, u := range r.GPUs {
			total.Add(&u.Figures, 1)
			u.UUID, u.Model, u.Profile = format.Printable(u.UUID), format.Printable(u.Model), format.Printable(u.Profile)
			j.GPUs = append(j.GPUs, Part{r.Job, format.Printable(r.Host), r.Running, u})
		}
	}
	j.Figures, j.tasks, j.hosts = total.Figures(), len(tasks), len(hosts)
	j.Advice = j.advise()
	return j
}
