package daemon

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/drain"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

const (
	// An idle host calls qmaster once in askIntervals. One call in configurationCalls is for the cell's configuration.
	askIntervals, configurationCalls = 6, 10
	defaultScheduleInterval          = 15 * time.Second
)

// qmaster is all that the sensor asks of it. No answer grows with the cell's hosts or jobs.
type qmaster interface {
	host(config.Settings) (sge.HostStatus, error)
	configuration(config.Settings) (sge.Complexes, sge.Object, error)
	job(spool.Task, spool.GPUNames, config.Settings) (request.Job, error)
	jobInfo(spool.Task, config.Settings) (sensor.JobInfo, error)
	// runHere returns when a job's run with slots on this host began, or "" if it has none. That is taken for sure if it is known already.
	runHere(task spool.Task, known string, s config.Settings) (start string, err error)
	hostReservations(config.Settings) (calendar, error)
}

// commands reaches the qmaster of the cell with this common directory.
type commands struct{ common string }

func (c commands) cell(s config.Settings) *sge.Cell {
	return &sge.Cell{Common: c.common, Timeout: s.Timeout, OutputLimit: sge.HostOutputLimit}
}

func (c commands) host(s config.Settings) (sge.HostStatus, error) {
	return c.cell(s).Host(s.Report.Host, loadvalue.DrainName, loadvalue.KeepName)
}

func (c commands) configuration(s config.Settings) (sge.Complexes, sge.Object, error) {
	return c.cell(s).Configuration()
}

func (c commands) job(task spool.Task, names spool.GPUNames, s config.Settings) (request.Job, error) {
	return request.Read(*c.cell(s), task, names, s)
}

func (c commands) jobInfo(task spool.Task, s config.Settings) (sensor.JobInfo, error) {
	details, err := c.cell(s).Details([]string{task.Number()})
	return sge.ParseJobInfo(details[task.Number()]), err
}

func (c commands) runHere(task spool.Task, known string, s config.Settings) (string, error) {
	details, err := c.cell(s).Run("qstat", "-j", task.Number(), "-xml")
	if err == nil {
		_, err = sge.ParseHardRequests(details)
	}
	start := sge.ParseRunStart(details, task.Index())
	switch {
	case errors.Is(err, sge.ErrUnknownJob):
		return "", nil
	case err != nil:
		return known, err
	case start == "" || start == known:
		return start, nil
	}
	here, err := c.cell(s).Listing(sge.Complexes{}, "-f", "-q", "*@"+s.Report.Host, "-s", "rs", "-u", sge.ParseJobInfo(details).Owner)
	switch {
	case err == nil && here.Queues == 0:
		return known, errors.New("qstat lists no queue of this host")
	case err != nil:
		return known, err
	case slices.ContainsFunc(here.Running, func(j sge.Job) bool { return j.ID() == task.Name }):
		return start, nil
	}
	return "", nil
}

func (c commands) hostReservations(s config.Settings) (here calendar, err error) {
	all, err := c.cell(s).Reservations(sge.Complexes{})
	if here.list = slices.DeleteFunc(all, func(r sge.Reservation) bool { return r.On(s.Report.Host).Slots == 0 }); len(here.list) == 0 {
		return here, err
	}
	// The sensor's own copy of the complexes may lack one that a reservation books.
	complexes, scheduler, err := c.cell(s).Configuration()
	if err != nil {
		return here, err
	}
	for _, r := range here.list {
		for i, res := range r.Resources {
			r.Resources[i] = complexes.Resource(res.Name, res.Text)
		}
	}
	queues, err := c.cell(s).Listing(complexes, append([]string{"-F", sge.RunTimeName, "-q", "*@" + s.Report.Host}, sge.NoJobs...)...)
	here.defaultDuration, here.runTimes = sge.ParseTime(scheduler.Get("default_duration")), map[string]time.Duration{}
	for instance, values := range queues.Values {
		queue, _, _ := strings.Cut(instance, "@")
		here.runTimes[queue] = sge.ParseTime(values.Get(sge.RunTimeName))
	}
	return here, err
}

// cell is what the sensor knows of Grid Engine.
type cell struct {
	classic          bool          // it has classic spooling
	launchers        []string      // for shepherd_cmd; with none, the cell assigns no cards
	complexes        sge.Complexes // the consumables
	scheduleInterval time.Duration // zero until it is known

	policy     sge.Policy
	host       sge.HostPolicy
	policyFile os.FileInfo

	answers chan qmasterAnswer
	asking  bool
	asked   time.Time
	// untilConfiguration counts down the calls. It is negative before the first for the configuration.
	untilConfiguration int
}

// qmasterAnswer has the configuration if it has no host.
type qmasterAnswer struct {
	host      *sge.HostStatus
	complexes sge.Complexes
	scheduler sge.Object
	err       error
}

func newCell(common string) cell {
	return cell{classic: sge.SpoolsAsText(common), answers: make(chan qmasterAnswer, 1), untilConfiguration: -1}
}

// followPolicy keeps the last good one while setup's file cannot be read.
func (l *loop) followPolicy() {
	c, ge := &l.cell, sge.Cell{Common: l.origin.Common}
	if !l.inCell() {
		return
	}
	info, _ := os.Stat(ge.Files().Join(sge.CopyFile))
	if info == nil || c.policyFile == nil || !os.SameFile(info, c.policyFile) || !info.ModTime().Equal(c.policyFile.ModTime()) {
		policy, err := ge.Policy()
		if l.log.trouble("cannot follow setup", err); err == nil {
			c.policy, c.policyFile = policy, info
		}
	}
	c.host = c.policy.For(l.settings.Report.Host)
	l.settings.Report.Omit = c.policy.Omitted(c.host)
}

// inBackground makes a call of qmaster beside the loop. What that returns then runs in the loop, before a new reading.
func (l *loop) inBackground(call func() (then func())) {
	go func() { l.replies <- call() }()
}

// followLaunchers exchanges notes with the launcher of jobs.
func (l *loop) followLaunchers() {
	l.server.Admits(l.spool())
	// A note from before this sensor started is dropped, since the binary evidently runs now.
	if trouble := spool.TakeTrouble(l.spool()); trouble != "" && l.view != nil {
		l.jobs.refused++
		l.noteTrouble(trouble)
	}
	l.cell.launchers = sge.Shepherds(l.origin.Common)
	l.fences.follow(l.settings.Fence && (l.snapshot == nil || l.hasCards()), len(l.cell.launchers) > 0, l.origin.Common, l.now())
	l.log.trouble("cannot tell the launcher of jobs about the fence", spool.SaveFence(l.spool(), l.fences.closed))
	l.saveNames()
}

func (l *loop) assigns() bool { return len(l.cell.launchers) > 0 && l.hasCards() }

func (l *loop) fenced() bool { return l.settings.Fence && l.fences.trouble == "" }

func (l *loop) gpuNames() spool.GPUNames {
	names := request.Names(l.cell.complexes, l.settings.Report)
	names.Fence = l.fenced()
	return names
}

// saveNames leaves the last good ones in place while the settings or the complexes are not known.
func (l *loop) saveNames() {
	if l.settings.Policy.Problem == "" && l.cell.complexes.Header != nil {
		l.log.trouble("cannot tell the launcher of jobs about the settings", spool.SaveNames(l.spool(), l.gpuNames()))
	}
}

// askQmaster makes the next call if that is due. Only the first answers of each kind are not waited for.
func (l *loop) askQmaster() {
	c, qmaster, settings := &l.cell, l.qmaster, l.settings
	due := l.hasCards() && l.now().Sub(c.asked) >= askIntervals*settings.Interval
	configure := l.drains.known && l.assigns() && c.untilConfiguration <= 0
	switch {
	case c.asking:
		return
	case configure && (due || c.untilConfiguration < 0):
		c.untilConfiguration = configurationCalls - 1
		go func() {
			complexes, scheduler, err := qmaster.configuration(settings)
			c.answers <- qmasterAnswer{complexes: complexes, scheduler: scheduler, err: err}
		}()
	case due || !l.drains.known:
		if c.untilConfiguration > 0 {
			c.untilConfiguration--
		}
		go func() {
			host, err := qmaster.host(settings)
			c.answers <- qmasterAnswer{host: &host, err: err}
		}()
	default:
		return
	}
	c.asking, c.asked = true, l.now()
}

func (l *loop) handleAnswer(a qmasterAnswer) {
	l.cell.asking = false
	if a.host == nil {
		l.log.trouble("cannot follow the cell's complexes", a.err)
		if a.err == nil {
			l.cell.complexes, l.cell.scheduleInterval = a.complexes.Consumables(), sge.ParseTime(a.scheduler.Get("schedule_interval"))
			l.saveNames()
		} else {
			l.cell.untilConfiguration = 1
		}
		return
	}
	if l.hasCards() {
		l.log.trouble("cannot follow drain --host and manage", a.err)
	}
	keep := loadvalue.ParseKeep(a.host.Values.Get(loadvalue.KeepName))
	newKeep, newDrains := l.keeper.set(keep, l.now()), l.drains.offer(drain.In(*a.host), a.err)
	if (newKeep || newDrains) && l.view != nil {
		l.askForReading()
	}
}

// schedulingRun returns the time between two runs of the scheduler that can differ in what they know of this host.
func (l *loop) schedulingRun() time.Duration {
	return max(cmp.Or(l.cell.scheduleInterval, defaultScheduleInterval), l.reportInterval())
}
