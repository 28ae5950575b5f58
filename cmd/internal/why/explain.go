package why

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/sge"
)

// ExplainJob returns a few lines on why a job waits.
func (c *Cell) ExplainJob(number string) ([]string, error) {
	details, err := c.scheduler.Run("qstat", "-j", number, "-xml")
	if err == nil {
		_, err = sge.ParseHardRequests(details)
	}
	if errors.Is(err, sge.ErrUnknownJob) {
		return nil, fmt.Errorf("job %s is not in the queue: it has ended, or there never was one", number)
	} else if err != nil {
		return nil, err
	}
	out, err := c.scheduler.Run("qstat", "-u", sge.ParseJobInfo(details).Owner, "-s", "p", "-r", "-xml")
	if err != nil {
		return nil, err
	}
	tasks, err := sge.ParseJobs(out, c.Complexes)
	tasks = slices.DeleteFunc(tasks, func(j sge.Job) bool { return j.Number != number })
	if len(tasks) == 0 {
		return []string{fmt.Sprintf("job %s does not wait: it has started (gpusensor job %[1]s shows its cards)", number)}, err
	}
	// For an array, the tasks that could start are explained before the held ones.
	job := tasks[max(slices.IndexFunc(tasks, func(j sge.Job) bool { return !strings.ContainsAny(j.State, "hE") }), 0)]

	pointer := "qalter -w p " + number
	var own string
	switch start := sge.ParseStart(details); {
	case strings.Contains(job.State, "E"):
		own, pointer = "is in error", "qstat -j "+number
	case strings.Contains(job.State, "h"):
		own, pointer = "is on hold, or waits for other jobs", "qstat -j "+number
	case start.After(time.Now()):
		own = "may not start before " + start.Format(time.DateTime)
	}
	return c.explain(job, subject{"job " + number, own, pointer, details})
}

// ExplainRequest does the same for a job that has not been submitted.
func (c *Cell) ExplainRequest(job sge.Job) ([]string, error) {
	for _, r := range job.Resources {
		_, isNumber := sge.ParseNumber(r.Text)
		switch kind := c.Complexes.Column(r.Name, sge.ColumnType); {
		case kind == "" && !c.isOurs(r) && !c.Complexes.Partial:
			return nil, fmt.Errorf("the cell has no complex %q (qconf -sc lists them)", r.Name)
		case !isNumber && slices.Contains([]string{"INT", "DOUBLE", "MEMORY"}, kind) && c.isOurs(r):
			return nil, fmt.Errorf("%s: expected a number, or a size such as 10G", r)
		}
	}
	return c.explain(job, subject{name: "the job", pointer: "qsub -w p"})
}

// subject is what is known of a job besides its requests.
type subject struct {
	name    string
	own     string // what keeps it from being scheduled at all
	pointer string // the command that tells of other causes
	details string // the output of qstat -j
}

func (c *Cell) explain(job sge.Job, s subject) ([]string, error) {
	if err := c.Read(); err != nil {
		return nil, err
	}
	notGPUs := fmt.Sprintf("the cause is not GPUs: see %s", s.pointer)
	if len(c.Ours(c.Complexes.WithDefaults(job.Resources))) == 0 {
		return []string{fmt.Sprintf("%s asks for no GPU, so %s", s.name, notGPUs)}, nil
	}
	v, err := c.Judge(job)
	if err != nil {
		return nil, err
	}
	if v.Never != "" {
		return v.lines(s), nil
	}
	candidates, err := c.candidates(v)
	if err != nil {
		return nil, err
	}
	lines := []string{fmt.Sprintf("%s asks for %s, which can be met on %s.", s.name, Text(v.ask.Resources), hostNames(candidates))}
	if !slices.ContainsFunc(v.ask.Resources, func(r sge.Resource) bool { return r.Consumable != 0 }) && c.names.Consumable != "" {
		lines = append(lines, fmt.Sprintf("That only says what kind: without %s=N it gets no card.", c.names.Consumable))
	}
	refusal := sge.ParseRefusal(s.details)
	if s.own != "" && strings.Contains(job.State, "E") && refusal != "" {
		return append(lines, fmt.Sprintf("It %s: %s", s.own, refusal)), nil
	} else if s.own != "" {
		return append(lines, fmt.Sprintf("It %s, so %s", s.own, notGPUs)), nil
	}

	f, allowed, err := c.examineAll(job, v.ask, candidates)
	if err != nil {
		return nil, err
	}
	if allowed == 0 {
		return append(lines, "But its other requests, or its owner's access, leave it no queue there: see "+s.pointer), nil
	}
	enough := len(f.ready) > 0 && (!v.ask.spreads() || f.slots >= v.ask.slotsWithCards())
	ready := f.ready
	if enough {
		f = newCauses()
	}
	quotas, ownQuota := c.quotas(job, v.ask, candidates, s.details)
	f.items[causeQuota] = quotas
	switch waits := f.lines(); {
	case len(waits) > 0:
		lines = slices.Concat(lines, []string{"It waits for:"}, waits)
	case enough && ownQuota:
		lines = append(lines, fmt.Sprintf("Such cards are free on %s, but the quota %s* holds it back. If that outlasts a few scheduling runs, "+
			"the quota may be out of date: see gpusensor doctor, and %s", hostNames(ready), sge.QuotaPrefix, s.pointer))
	case enough:
		lines = append(lines, fmt.Sprintf("Such cards are free on %s. If it does not start within a scheduling run or two, %s", hostNames(ready), notGPUs))
	default:
		lines = append(lines, fmt.Sprintf("But the hosts that have such cards can take only %d of its %d slots now: see %s", f.slots, v.ask.Slots, s.pointer))
	}
	past := newCauses()
	for _, a := range slices.Backward(c.Actions) {
		if a.Job == job.Number && a.Job != "" && len(past.items) == 0 {
			past.add(causeManage, fmt.Sprintf("%s on %s at %s: %s", a.Action, a.Host, a.Time.Local().Format(time.DateTime), a.Reason))
		}
	}
	if refusal != "" {
		past.add(causeRefusal, refusal)
	}
	return append(lines, past.lines()...), nil
}

func (v Verdict) lines(s subject) []string {
	lines := []string{fmt.Sprintf("%s asks for %s, which can never be met in this cell: %s.", s.name, Text(v.ask.Resources), v.Never)}
	if v.Nearest != "" {
		lines = append(lines, "The nearest request that can: "+v.Nearest)
	}
	return lines
}

// candidates returns the hosts that could serve the job, with those that are down and might.
func (c *Cell) candidates(v Verdict) (hosts []*host, err error) {
	decided := slices.ContainsFunc(v.ask.Resources, c.decides)
	if decided && v.unsure == nil {
		v.unsure, err = c.unsure(v)
	}
	return slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool {
		return decided && !slices.Contains(v.able, h) && !slices.Contains(v.unsure, h) || !decided && len(h.Cards) == 0
	}), err
}

// examineAll looks at the candidates that the job's other requests allow, and counts them.
func (c *Cell) examineAll(job sge.Job, a ask, candidates []*host) (f *causes, allowed int, err error) {
	f = newCauses()
	queues, err := c.queuesFor(job, a, candidates)
	for _, h := range candidates {
		if len(queues[h]) > 0 {
			allowed++
			c.examine(f, a, h, queues[h])
		}
	}
	return f, allowed, err
}

// queuesFor returns each candidate's queues that the job's other requests allow.
func (c *Cell) queuesFor(job sge.Job, a ask, candidates []*host) (map[*host][]sge.Queue, error) {
	if len(candidates) == 0 {
		return nil, nil
	}
	job.Resources = slices.DeleteFunc(slices.Clone(job.Resources), c.isOurs)
	up := max(slices.IndexFunc(candidates, func(h *host) bool { return !h.Unheard }), 0)
	job = c.scheduler.WithoutLoads(job, candidates[up].Name)
	master := job
	if len(job.MasterQueues) > 0 {
		master.Queues = job.MasterQueues
	}
	names, err := c.scheduler.Select(master)
	// The script's host must meet the requests of the tasks too.
	if !slices.ContainsFunc(candidates, func(h *host) bool {
		return slices.ContainsFunc(names, func(queue string) bool { return sge.HostOf(queue) == h.Name })
	}) {
		return nil, err
	}
	if len(job.MasterQueues) > 0 && a.spreads() {
		names, err = c.scheduler.Select(job)
	}
	queues := map[*host][]sge.Queue{}
	for _, h := range candidates {
		queues[h] = slices.DeleteFunc(slices.Clone(h.Queues), func(q sge.Queue) bool { return !slices.Contains(names, q.Name+"@"+h.Name) })
	}
	return queues, err
}
