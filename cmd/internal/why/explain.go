package why

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/sge"
)

// explanation is the answer for one job.
type explanation struct {
	lines []string
	brief string // the gist, for a list of jobs
}

// ExplainJob returns a few lines on why a job waits.
func (c *Cell) ExplainJob(number string) ([]string, error) {
	if err := c.Read(); err != nil {
		return nil, err
	}
	e, err := c.explainJob(number)
	if errors.Is(err, sge.ErrUnknownJob) {
		return nil, fmt.Errorf("job %s is not in the queue: it has ended, or there never was one", number)
	}
	return e.lines, err
}

// mostExplained bounds the calls of qmaster. Further jobs get the gist of a like one.
const mostExplained = 50

// ExplainAll returns a line for each of a user's waiting GPU jobs.
func (c *Cell) ExplainAll(owner string) (lines []string, err error) {
	if err := c.Read(); err != nil {
		return nil, err
	}
	seen, alike := map[string]bool{}, map[string]string{}
	for _, job := range c.listing.Waiting {
		ours := c.Ours(c.withDefaults(job.Resources))
		if job.Owner != owner || seen[job.Number] || len(ours) == 0 {
			continue
		}
		seen[job.Number] = true
		kind := RequestKey(job) + job.State
		brief := "like job " + alike[kind]
		if len(lines) < mostExplained || alike[kind] == "" {
			e, err := c.explainJob(job.Number)
			if errors.Is(err, sge.ErrUnknownJob) {
				continue
			} else if err != nil {
				return lines, err
			}
			brief, alike[kind] = e.brief, job.Number
		}
		lines = append(lines, fmt.Sprintf("%s  %s  %s", job.Number, Text(ours), brief))
	}
	if len(lines) == 0 {
		return []string{owner + " has no GPU job that waits"}, nil
	}
	return lines, nil
}

func (c *Cell) explainJob(number string) (explanation, error) {
	details, err := c.once("qstat", "-j", number, "-xml")
	if err == nil {
		_, err = sge.ParseHardRequests(details)
	}
	if err != nil {
		return explanation{}, err
	}
	tasks := slices.DeleteFunc(slices.Clone(c.listing.Waiting), func(j sge.Job) bool { return j.Number != number })
	if len(tasks) == 0 {
		return explanation{lines: []string{c.explainStarted(number)}}, nil
	}
	// For an array, the tasks that could start are explained before the held ones.
	job := tasks[max(slices.IndexFunc(tasks, func(j sge.Job) bool { return !strings.ContainsAny(j.State, "hE") }), 0)].With(details)
	pointer := "qalter -w p " + number
	var own string
	switch start, reserved := sge.ParseStart(details), c.startOf(job.Reservation); {
	case strings.Contains(job.State, "E"):
		own, pointer = "is in error", "qstat -j "+number
	case strings.Contains(job.State, "h"):
		own, pointer = "is on hold, or waits for other jobs", "qstat -j "+number
	case start.After(time.Now()):
		own = "may not start before " + start.Format(time.DateTime)
	case reserved.After(time.Now()):
		own, pointer = "waits for its advance reservation, which begins at "+reserved.Format(time.DateTime), "qrstat -ar "+job.Reservation
	}
	return c.explain(job, subject{"job " + number, own, pointer, details})
}

func (c *Cell) explainStarted(number string) string {
	for _, h := range c.hosts {
		granted := !h.PerCard() || slices.ContainsFunc(h.Cards, func(card cluster.Card) bool {
			return slices.ContainsFunc(card.Jobs, func(job string) bool { return strings.HasPrefix(job, number+".") })
		})
		for _, held := range c.holders(h) {
			if guests := h.policy.From(held.queue).Guests; held.Number == number && !granted && h.policy.Assigns && len(guests) > 0 {
				return fmt.Sprintf("job %s has been sent to %s, and waits there for jobs of %s to leave their cards", number, h.Name, strings.Join(guests, " and "))
			}
		}
	}
	return fmt.Sprintf("job %s does not wait: it has started (gpusensor job %[1]s shows its cards)", number)
}

func (c *Cell) startOf(reservation string) time.Time {
	for _, h := range c.hosts {
		if at := slices.IndexFunc(h.Reserved, func(r cluster.Reserved) bool { return r.ID == reservation }); at >= 0 {
			return h.Reserved[at].Start
		}
	}
	return time.Time{}
}

// ExplainRequest does the same for a job that has not been submitted.
func (c *Cell) ExplainRequest(job sge.Job) ([]string, error) {
	for _, r := range job.Resources {
		_, isNumber := sge.ParseAmount(r.Text)
		switch kind := c.Complexes.Column(r.Name, sge.ColumnType); {
		case kind == "" && !c.isOurs(r) && !c.Complexes.Partial:
			return nil, fmt.Errorf("the cell has no complex %q (qconf -sc lists them)", r.Name)
		case !isNumber && slices.Contains([]string{"INT", "DOUBLE", "MEMORY"}, kind) && c.isOurs(r):
			return nil, fmt.Errorf("%s: expected a number, or a size such as 10G", r)
		}
	}
	if err := c.Read(); err != nil {
		return nil, err
	}
	if c.verifies {
		job.Resources = Corrected(job.Resources, c.Corrections(job))
	}
	e, err := c.explain(job, subject{name: "the job", pointer: "qsub -w p"})
	return e.lines, err
}

// subject is what is known of a job besides its requests.
type subject struct {
	name    string
	own     string // what keeps it from being scheduled at all
	pointer string // the command that tells of other causes
	details string // the output of qstat -j
}

func (s subject) notGPUs() string { return "the cause is not GPUs: see " + s.pointer }

func (c *Cell) explain(job sge.Job, s subject) (e explanation, err error) {
	if len(c.Ours(c.withDefaults(job.Resources))) == 0 {
		return explanation{lines: []string{fmt.Sprintf("%s asks for no GPU, so %s", s.name, s.notGPUs())}}, nil
	}
	v, err := c.Judge(job)
	if err != nil || v.Never != "" {
		return v.explanation(s), err
	}
	candidates, err := c.candidates(v)
	if err != nil {
		return e, err
	}
	queues, err := c.queuesFor(job, v.ask, candidates)
	if err != nil {
		return e, err
	}
	allowed := slices.ContainsFunc(candidates, func(h *host) bool { return len(queues[h]) > 0 })
	blamed := c.blame(job, s.details)
	if b, err := c.removeBarred(job, v.ask, queues, blamed.all); err != nil {
		return e, err
	} else if b != nil {
		v.Never, v.Nearest = b.reason, c.within(v.ask, *b)
		return v.explanation(s), nil
	}
	e.lines = []string{fmt.Sprintf("%s asks for %s, which can be met on %s.", s.name, Text(v.ask.Resources), hostNames(candidates))}
	if !slices.ContainsFunc(v.ask.Resources, func(r sge.Resource) bool { return r.Consumable != 0 }) && c.names.Consumable != "" {
		e.lines = append(e.lines, fmt.Sprintf("That only says what kind: without %s=N it gets no card.", c.names.Consumable))
	}
	switch refusal := sge.ParseRefusal(s.details); {
	case s.own != "" && strings.Contains(job.State, "E") && refusal != "":
		return e.with(fmt.Sprintf("It %s: %s", s.own, refusal)), nil
	case s.own != "":
		return e.with(fmt.Sprintf("It %s, so %s", s.own, s.notGPUs())), nil
	case !allowed:
		return e.with("But its other requests, or its owner's access, leave it no queue there: see " + s.pointer), nil
	}
	return c.explainWait(e, job, v.ask, s, queues, blamed), nil
}

// with adds the sentence that settles the matter.
func (e explanation) with(sentence string) explanation {
	return explanation{append(e.lines, sentence), sentence}
}

// explainWait is for a job that could run in these queues.
func (c *Cell) explainWait(e explanation, job sge.Job, a ask, s subject, queues map[*host][]sge.Queue, blamed blame) explanation {
	f, rivals := newCauses(), c.lineFor(job, a, queues)
	hosts := slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool { return len(queues[h]) == 0 })
	for _, h := range hosts {
		c.examine(f, a, h, queues[h])
	}
	ready, enough := f.ready, len(f.ready) > 0 && (!a.spreads() || f.slots >= a.slotsWithCards())
	if enough {
		f = newCauses()
		if first := c.reserver(rivals); first != "" {
			f.add(causeReserved, fmt.Sprintf("job %s is ahead with -R y, so the free cards go only to a job whose h_rt ends before that could start", first))
		}
	}
	f.items[causeQuota] = c.quotas(job, a, hosts, blamed)
	switch waits := f.lines(); {
	case len(waits) > 0:
		e = explanation{slices.Concat(e.lines, []string{"It waits for:"}, waits), strings.Join(strings.Fields(waits[0]), " ")}
	case enough && blamed.book:
		e = e.with(fmt.Sprintf("Such cards are free on %s, but the quota %s* holds it back. If that outlasts a few scheduling runs, "+
			"the quota may be out of date: see gpusensor doctor, and %s", hostNames(ready), sge.QuotaPrefix, s.pointer))
	case enough:
		e = e.with(fmt.Sprintf("Such cards are free on %s. If it does not start within a scheduling run or two, %s", hostNames(ready), s.notGPUs()))
	default:
		e = e.with(fmt.Sprintf("But the hosts that have such cards can take only %d of its %d slots now: see %s", f.slots, a.Slots, s.pointer))
	}

	more := newCauses()
	if !enough || len(rivals.ahead) > 0 {
		more.add(causeLine, rivals.describe(job.Number != ""))
		more.add(causeShare, c.favoured(rivals, job.Owner))
		place := fmt.Sprintf("number %d in line", len(rivals.ahead)+1)
		if len(more.items[causeShare]) > 0 {
			place += " by fair share"
		}
		e.brief = place + "; " + e.brief
	}
	if !enough && len(f.items[causeQuota]) == 0 {
		more.add(causeEarliest, c.earliest(a, queues))
	}
	for _, done := range slices.Backward(c.Actions) {
		if number, _, _ := strings.Cut(done.Job, "."); number == job.Number && number != "" && len(more.items[causeManage]) == 0 {
			more.add(causeManage, fmt.Sprintf("%s on %s at %s: %s", done.Action, done.Host, done.Time.Local().Format(time.DateTime), done.Reason))
		}
	}
	more.add(causeRefusal, sge.ParseRefusal(s.details))
	return explanation{append(e.lines, more.lines()...), e.brief}
}

func (v Verdict) explanation(s subject) explanation {
	e := explanation{[]string{fmt.Sprintf("%s asks for %s, which can never be met in this cell: %s.", s.name, Text(v.ask.Resources), v.Never)}, "never: " + v.Never}
	if v.Nearest != "" {
		e.lines = append(e.lines, "The nearest request that can: "+v.Nearest)
	}
	return e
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
