package sge

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gpusensor/cmd/internal/config"
)

// Job is a job as qstat lists it, or one that is about to be submitted.
type Job struct {
	Number    string
	State     string
	Tasks     string // of an array, those that wait
	Slots     int
	MostSlots int // of a parallel job's range
	Resources []Resource
	Owner     string
	Queues    []string // its hard -q
	PE        string
	// MasterQueues is the hard -q for its script alone.
	MasterQueues []string
}

// Options returns the job's -l, as it holds for its script, and its -q.
func (j Job) Options() (args []string) {
	for _, r := range OnHost(j.Resources, 1, false) {
		args = append(args, "-l", r.Name+"="+r.Text)
	}
	if len(j.Queues) > 0 {
		args = append(args, "-q", strings.Join(j.Queues, ","))
	}
	return args
}

var digits = regexp.MustCompile(`[0-9]+`)

// SetRange reads the slots of a -pe option, such as 4, 2-8 or 2-.
func (j *Job) SetRange(text string) {
	const unbounded = 9999999 // as Grid Engine has it
	j.Slots, j.MostSlots = unbounded, 1
	for _, number := range digits.FindAllString(text, -1) {
		n, _ := strconv.Atoi(number) // too many digits give the largest
		j.Slots, j.MostSlots = max(min(j.Slots, n), 1), min(max(j.MostSlots, n), unbounded)
	}
	if j.Slots > j.MostSlots || strings.HasPrefix(text, "-") {
		j.Slots = 1
	}
	if strings.HasSuffix(text, "-") {
		j.MostSlots = unbounded
	}
}

// ParseJobs reads the pending jobs in the output of qstat -r -xml, which come in the order of priority.
func ParseJobs(text string, complexes Complexes) (jobs []Job, err error) {
	type request struct {
		Name string `xml:"name,attr"`
		Text string `xml:",chardata"`
	}
	var document struct {
		Jobs []struct {
			Number  string   `xml:"JB_job_number"`
			State   string   `xml:"state"`
			Tasks   string   `xml:"tasks"`
			Owner   string   `xml:"JB_owner"`
			Queues  []string `xml:"hard_req_queue"`
			Masterq []string `xml:"master_hard_req_queue"`
			PE      struct {
				Name  string `xml:"name,attr"`
				Range string `xml:",chardata"`
			} `xml:"requested_pe"`
			Global []request `xml:"hard_request"`
			Master []request `xml:"master_hard_request"`
			Slave  []request `xml:"slave_hard_request"`
		} `xml:"job_info>job_list"`
	}
	if err := newDecoder(text).Decode(&document); err != nil {
		return nil, fmt.Errorf("qstat printed broken XML: %w", err)
	}
	for _, j := range document.Jobs {
		job := Job{Number: j.Number, State: j.State, Tasks: j.Tasks, Owner: j.Owner, Queues: j.Queues, MasterQueues: j.Masterq, PE: j.PE.Name}
		job.SetRange(j.PE.Range)
		for scope, requests := range [][]request{GlobalScope: j.Global, MasterScope: j.Master, SlaveScope: j.Slave} {
			for _, r := range requests {
				resource := complexes.Resource(r.Name, r.Text)
				resource.Scope = Scope(scope)
				job.Resources = append(job.Resources, resource)
			}
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// Reserves reports whether the output of qstat -j ID -xml is of a job with -R y.
func Reserves(text string) bool { return strings.Contains(text, "<JB_reserve>true<") }

// ParseStart returns a job's -a from the same output, or else the start of 1970.
func ParseStart(text string) time.Time {
	var stamp string
	_ = element(text, "JB_execution_time").Decode(&stamp) // a job with none may start at once
	return parseStamp(stamp)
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

// parseStamp reads a moment in the forms that the forks print: a local date and time, or a count whose first ten digits are seconds.
// Anything else is the start of 1970.
func parseStamp(text string) time.Time {
	if moment, err := time.ParseInLocation("2006-01-02T15:04:05", text, time.Local); err == nil {
		return moment
	}
	seconds, _ := strconv.ParseInt(text[:min(len(text), 10)], 10, 64)
	return time.Unix(seconds, 0)
}
