package gridengine

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gpusensor/cmd/internal/config"
)

// PendingJob is a job that the scheduler could start.
type PendingJob struct {
	Number    string
	Slots     int
	Resources []Resource
	Owner     string
	Queues    []string // its hard -q
	PE        string
}

// ParsePending reads the output of qstat -s p -r -xml, which comes in the order of priority.
func ParsePending(text string, complexes Complexes) (jobs []PendingJob, err error) {
	var document struct {
		Jobs []struct {
			Number string   `xml:"JB_job_number"`
			State  string   `xml:"state"`
			Slots  int      `xml:"slots"`
			Owner  string   `xml:"JB_owner"`
			Queues []string `xml:"hard_req_queue"`
			PE     struct {
				Name string `xml:"name,attr"`
			} `xml:"requested_pe"`
			Requests []struct {
				Name string `xml:"name,attr"`
				Text string `xml:",chardata"`
			} `xml:"hard_request"`
		} `xml:"job_info>job_list"`
	}
	if err := newDecoder(text).Decode(&document); err != nil {
		return nil, fmt.Errorf("qstat printed broken XML: %w", err)
	}
	for _, j := range document.Jobs {
		if strings.ContainsAny(j.State, "hE") {
			continue
		}
		job := PendingJob{Number: j.Number, Slots: max(j.Slots, 1), Owner: j.Owner, Queues: j.Queues, PE: j.PE.Name}
		for _, r := range j.Requests {
			job.Resources = append(job.Resources, complexes.Resource(r.Name, r.Text))
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// Prospects is what decides whether it helps a pending job to keep cards for it.
type Prospects struct {
	Reserves bool // it has -R y
	HeldBack bool // by its start time, or by a quota if the scheduler says why jobs wait
}

var startTime = regexp.MustCompile(`<JB_execution_time>([0-9]{1,10})`) // in seconds, or with further digits in less

// ParseProspects reads the output of qstat -j ID -xml.
func ParseProspects(text string, now time.Time) Prospects {
	p := Prospects{strings.Contains(text, "<JB_reserve>true<"), strings.Contains(text, "<MES_message>cannot run because it exceeds limit")}
	if match := startTime.FindStringSubmatch(text); match != nil {
		seconds, _ := strconv.ParseInt(match[1], 10, 64) // the pattern admits only numbers that fit
		p.HeldBack = p.HeldBack || seconds > now.Unix()
	}
	return p
}

// Resource returns the request for so much of a complex, as qmaster would fill it in.
func (c Complexes) Resource(name, text string) Resource {
	r := Resource{Name: name, Text: text}
	r.Number, _ = ParseNumber(text)
	if columns := strings.Fields(c.Rows.Get(name)); len(columns) > 0 {
		r.Consumable = map[string]int{"YES": perSlot, "JOB": perJob, "HOST": perHost}[columns[ColumnConsumable]]
	}
	return r
}

// Defaults returns what the scheduler debits for a job that does not ask for it.
func (c Complexes) Defaults() (defaults []Resource) {
	for _, row := range c.Rows {
		if r := c.Resource(row.Name, strings.Fields(row.Value)[ColumnDefault]); r.Consumable != 0 && r.Number > 0 {
			r.Default = true
			defaults = append(defaults, r)
		}
	}
	return defaults
}

// ParseNumber reads a plain number or a size.
func ParseNumber(text string) (float64, bool) {
	if x, err := strconv.ParseFloat(text, 64); err == nil {
		return x, true
	}
	size, err := config.ParseSize(text)
	return float64(size), err == nil
}

// ParseTime reads seconds, or hours:minutes:seconds.
func ParseTime(text string) (d time.Duration) {
	for part := range strings.SplitSeq(text, ":") {
		n, _ := strconv.Atoi(part)
		d = 60*d + time.Duration(n)*time.Second
	}
	return d
}
