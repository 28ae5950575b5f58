package sge

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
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
	RunTime      time.Duration // its h_rt, once its other requests have been left out
	Project      string
	Tickets      int    // its own override tickets
	Reservation  string // only With fills this in
	// A running job has these.
	Queue     string
	Started   time.Time
	Elsewhere bool // it has slots on other hosts too
}

// ID returns a running job's number and its task's.
func (j Job) ID() string { return j.Number + "." + cmp.Or(j.Tasks, "1") }

// Is reports whether two running jobs are the same task.
func (j Job) Is(other Job) bool { return j.Number == other.Number && j.Tasks == other.Tasks }

// Name returns a running job as commands take it: with its task's number only in an array.
func (j Job) Name() string { return strings.TrimSuffix(j.Number+"."+j.Tasks, ".") }

// ClusterQueue returns a running job's queue without its host.
func (j Job) ClusterQueue() string {
	name, _, _ := strings.Cut(j.Queue, "@")
	return name
}

// CountTasks returns how many of a waiting job's there are in its Tasks, such as 1,4-10:2.
func (j Job) CountTasks() (n int) {
	for part := range strings.SplitSeq(j.Tasks, ",") {
		first, last, step := 1, 0, 1
		_, _ = fmt.Sscanf(part, "%d-%d:%d", &first, &last, &step) // all but the first may be missing
		n += max(last-first, 0)/max(step, 1) + 1
	}
	return n
}

// Interactive reports whether the output of qstat -j ID -xml is of a qsh, a qlogin, a qrsh or a job with -now y, which a requeue would end.
func Interactive(text string) bool {
	const interactiveTypes = 0x1 | 0x2 | 0x4 | 0x8 | 0x10
	var kind int
	return element(text, "JB_type").Decode(&kind) != nil || kind&interactiveTypes != 0
}

// ParseContext returns a variable of a job's context, from the same output. Its owner can set that too.
func ParseContext(text, name string) string {
	var context struct {
		All []struct {
			Name  string `xml:"VA_variable"`
			Value string `xml:"VA_value"`
		} `xml:",any"`
	}
	_ = element(text, "JB_context").Decode(&context) // most jobs have none
	for _, v := range context.All {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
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

// With adds what only the output of qstat -j ID -xml has.
func (j Job) With(details string) Job {
	j.Project, j.Reservation = ParseJobInfo(details).Project, ParseReservationID(details)
	return j
}

// Booked returns how much of a consumable a running job holds in its queue instance, if its script runs there.
func (j Job) Booked(name string) (amount float64) {
	for _, r := range j.Resources {
		if r.Name == name {
			amount += r.Amount(j.Slots, false)
		}
	}
	return amount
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

// Reserves reports whether the output of qstat -j ID -xml is of a job with -R y.
func Reserves(text string) bool { return strings.Contains(text, "<JB_reserve>true<") }

// Notifies reports whether it is of a job with -notify.
func Notifies(text string) bool { return strings.Contains(text, "<JB_notify>true<") }

// MostTasks returns an array's -tc from the same output, or 0.
func MostTasks(text string) (most int) {
	_ = element(text, "JB_ja_task_concurrency").Decode(&most) // a fork may have none
	return most
}

// ParseStart returns a job's -a from the same output, or else the start of 1970.
func ParseStart(text string) time.Time {
	var stamp string
	_ = element(text, "JB_execution_time").Decode(&stamp) // a job with none may start at once
	return ParseStamp(stamp)
}

// ParseNumber reads a plain number or a size.
func ParseNumber(text string) (float64, bool) {
	if x, err := strconv.ParseFloat(text, 64); err == nil {
		return x, true
	}
	size, err := config.ParseSize(text)
	return float64(size), err == nil
}

// RunTimeName is the complex that limits how long a job runs.
const RunTimeName = "h_rt"

// RunTime returns the h_rt among some requests, or 0 if there is no limit.
func RunTime(resources []Resource) time.Duration {
	if at := slices.IndexFunc(resources, func(r Resource) bool { return r.Name == RunTimeName }); at >= 0 {
		return ParseTime(resources[at].Text)
	}
	return 0
}

// Shorter returns the stricter of two limits, of which 0 is none.
func Shorter(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// ParseTime reads seconds, or hours:minutes:seconds with or without days in front. INFINITY is 0.
func ParseTime(text string) (d time.Duration) {
	if days, rest, _ := strings.Cut(text, ":"); strings.Count(text, ":") == 3 {
		return 24*60*60*ParseTime(days) + ParseTime(rest)
	}
	for part := range strings.SplitSeq(text, ":") {
		n, _ := strconv.Atoi(part)
		d = 60*d + time.Duration(n)*time.Second
	}
	return d
}

// ParseStamp reads a moment in the forms that the forks print: a local date and time, or a count whose first ten digits are seconds.
// Anything else is the start of 1970.
func ParseStamp(text string) time.Time {
	if moment, err := time.ParseInLocation("2006-01-02T15:04:05", text, time.Local); err == nil {
		return moment
	}
	seconds, _ := strconv.ParseInt(text[:min(len(text), 10)], 10, 64)
	return time.Unix(seconds, 0)
}
