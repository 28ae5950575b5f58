package manage

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
	"gpusensor/sensor"
)

// mostMails bounds those of one pass, since a mailer may be slow.
const mostMails = 20

// Warning is a mail that has been sent.
type Warning struct {
	Time time.Time `json:"time"`
	// Since is when the last of the job's idle cards had become so, by the hosts' clocks. A stretch that begins later is a new one.
	Since time.Time `json:"since"`
	// Grace is what the mail has given the job. It is 0 if that said nothing of an end.
	Grace time.Duration `json:"grace,omitempty"`
}

// idler is a running job that leaves some of its cards idle, by figures that are fresh.
type idler struct {
	sge.Job
	records     []records.Record
	idle, cards int
	whole       bool      // all of its cards are idle, and none is unaccounted for
	first, last time.Time // when they became so
	seen        time.Time // of the oldest figures
}

// freshTime is ample for a host to renew its running jobs' figures, which it does every six intervals.
func (c *cell) freshTime() time.Duration { return 12*c.interval + 10*time.Second }

// accessLists is the part of why.Cell that tells who is exempt.
type accessLists interface {
	InAccessList(user, list string) (member, known bool)
}

func (c *cell) readIdlers(folder *records.Folder, lists accessLists) error {
	switch {
	case !c.WatchIdle():
		return nil
	case folder.Path == "":
		return errNoRecords
	}
	running, err := folder.Running()
	if err != nil {
		return fmt.Errorf("idle cards cannot be found in the records: %w", err)
	}
	return c.findIdlers(running, lists)
}

func (c *cell) findIdlers(running []records.Record, lists accessLists) error {
	byJob, parts, hosts := map[string][]records.Record{}, map[string][]sge.Job{}, map[string]*cluster.Host{}
	for _, r := range running {
		if c.now.Sub(r.End).Abs() <= c.freshTime() {
			byJob[r.Job] = append(byJob[r.Job], r)
		}
	}
	for _, h := range c.hosts {
		hosts[h.Name] = h
	}
	for _, job := range c.jobs.Running {
		parts[job.ID()] = append(parts[job.ID()], job)
	}
	for _, id := range slices.Sorted(maps.Keys(parts)) {
		job, found := judge(parts[id], byJob[id], hosts)
		if !found || !c.gpuJobs[job.Number] {
			continue
		}
		if exempt, err := c.exempt(parts[id], lists); err != nil {
			c.idlers = nil
			return err
		} else if !exempt {
			c.idlers = append(c.idlers, job)
		}
	}
	return nil
}

// judge takes a job in each of its queue instances, and its hosts' fresh records.
func judge(parts []sge.Job, fresh []records.Record, hosts map[string]*cluster.Host) (job idler, found bool) {
	job = idler{Job: parts[0], whole: true}
	judged := map[string]bool{}
	for _, part := range parts {
		h := hosts[sge.HostOf(part.Queue)]
		if strings.ContainsAny(part.State, "sSTdt") || h == nil {
			return job, false
		}
		working := h.Status == string(sensor.OK) || h.Status == string(sensor.Degraded)
		at := slices.IndexFunc(fresh, func(r records.Record) bool { return sge.SameHost(r.Host, h.Name) && r.End.After(part.Started) })
		switch {
		case judged[h.Name], h.Status == string(sensor.NoGPU):
		case working && at >= 0:
			job.add(fresh[at])
		case !working, !h.PerCard(), slices.ContainsFunc(h.Cards, func(card cluster.Card) bool { return slices.Contains(card.Jobs, job.ID()) }):
			job.whole = false
		}
		judged[h.Name] = true
	}
	job.whole = job.whole && job.idle == job.cards
	return job, job.idle > 0
}

func (j *idler) add(r records.Record) {
	j.records, j.cards = append(j.records, r), j.cards+len(r.GPUs)
	if j.seen.IsZero() || r.End.Before(j.seen) {
		j.seen = r.End
	}
	for _, u := range r.GPUs {
		if u.IdleSince.IsZero() {
			continue
		}
		if j.idle++; j.first.IsZero() || u.IdleSince.Before(j.first) {
			j.first = u.IdleSince
		}
		if u.IdleSince.After(j.last) {
			j.last = u.IdleSince
		}
	}
}

func (c *cell) exempt(parts []sge.Job, lists accessLists) (bool, error) {
	for _, name := range c.IdleExempt {
		if strings.HasPrefix(name, "@") {
			member, known := lists.InAccessList(parts[0].Owner, name)
			if !known {
				return false, fmt.Errorf("idle cards are left alone, since the access list %s of idle_exempt cannot be read (qconf -su %s)", name, name[1:])
			}
			if member {
				return true, nil
			}
		} else if slices.ContainsFunc(parts, func(j sge.Job) bool { return name == j.Owner || name == j.Project || name == j.ClusterQueue() }) {
			return true, nil
		}
	}
	return false, nil
}

// idleCards warns each idler's owner once, and ends the job only on figures from after the time that its warning gave it.
func idleCards(c *cell, next *Pass) (actions []Action) {
	next.Warnings = map[string]Warning{}
	for _, job := range c.jobs.Running {
		if w, was := c.last.Warnings[job.ID()]; was && !job.Started.After(w.Time) && !strings.ContainsAny(job.State, "sST") {
			next.Warnings[job.ID()] = w
		}
	}
	mails, stuck := 0, new(bool)
	for _, job := range c.idlers {
		w := next.Warnings[job.ID()]
		a := Action{Action: records.Action{Duty: "idle cards", Host: sge.HostOf(job.Queue), Job: job.Name()}}
		ends := c.IdleAction == config.IdleEnd && job.whole
		switch deadline := w.Time.Add(max(w.Grace, c.IdleGrace)); {
		case ends && w.Grace > 0 && !job.last.After(w.Since):
			if job.seen.Before(deadline) || c.now.Before(deadline) {
				continue
			}
			a.Action.Action, a.change = records.EndAction, deleteJob(job.Name())
			a.Reason = fmt.Sprintf("%s, and its owner was warned at %s", job.describe(), w.Time.Local().Format(time.DateTime))
		case (ends || job.first.After(w.Since)) && mails < mostMails:
			warning := warnOwner{job: job, warning: Warning{Since: job.last}, mayEnd: c.IdleAction == config.IdleEnd, stuck: stuck}
			if mails++; ends {
				warning.warning.Grace = c.IdleGrace
			}
			a.Action.Action, a.Reason, a.change = "warn", job.describe(), warning
		default:
			continue
		}
		actions = append(actions, a)
	}
	return actions
}

func (j idler) describe() string {
	length := format.Span(j.seen.Sub(j.last))
	switch {
	case !j.whole:
		return fmt.Sprintf("%d of its GPUs had been idle for %s", j.idle, length)
	case j.cards > 1:
		return fmt.Sprintf("all %d of its GPUs had been idle for %s", j.cards, length)
	}
	return "its GPU had been idle for " + length
}

type deleteJob string

func (job deleteJob) carryOut(ge *sge.Cell, _ *Pass) error {
	_, err := ge.Run("qdel", string(job))
	return noChangeIfGone(err)
}

type warnOwner struct {
	job     idler
	warning Warning
	mayEnd  bool
	stuck   *bool // the mailer is, and would hold up the pass for each further mail
}

// carryOut stores the warning at once, so that a pass that is killed causes at most one mail again.
func (w warnOwner) carryOut(ge *sge.Cell, next *Pass) error {
	if *w.stuck {
		return errNoChange
	}
	details, err := ge.Run("qstat", "-j", w.job.Number, "-xml")
	if err != nil {
		return err
	}
	w.warning.Time = time.Now()
	if err := ge.Mail(sge.Recipients(details, w.job.Owner), fmt.Sprintf("Job %s leaves GPUs idle", w.job.Name()), w.text()); err != nil {
		*w.stuck = errors.Is(err, sge.ErrSlowMailer)
		return fmt.Errorf("the owner of job %s cannot be warned: %w", w.job.Name(), err)
	}
	next.Warnings[w.job.ID()] = w.warning
	return next.save(ge)
}

// text begins no line with anything of the owner's, which a mailer could take for a command.
func (w warnOwner) text() string {
	var b bytes.Buffer
	fmt.Fprintf(&b, "Your job %s holds GPUs that nobody else can use, and at %s\n%s.\n\n", w.job.Name(), w.job.seen.Local().Format("15:04 MST"), w.job.describe())
	switch {
	case w.warning.Grace > 0:
		fmt.Fprintf(&b, "THE JOB WILL BE DELETED if all its GPUs are still idle at %s.\n\n", w.warning.Time.Add(w.warning.Grace).Format("2006-01-02 15:04:05 MST"))
	case w.mayEnd:
		b.WriteString("If all its GPUs fall idle, you get one more mail, and the job is then deleted.\n\n")
	}
	var figures strings.Builder
	_ = records.Summarize(w.job.Name(), slices.Clone(w.job.records)).WriteTable(&figures) // which writes to memory
	for line := range strings.Lines(figures.String()) {
		b.WriteString("  " + line)
	}
	fmt.Fprintf(&b, `
What to do:
- If the job is stuck or done, end it: qdel %[1]s
- If it uses fewer GPUs than it has, ask for fewer next time.
- If it works on CPUs for long stretches, make those jobs of their own, with no GPU.
- If it must hold its GPUs idle, ask your administrator to exempt it.

"gpusensor job %[1]s" shows its latest figures.
`, w.job.Name())
	return b.String()
}
