package manage

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

// idleSite runs job 7 with a card on each of the hosts a and b.
type idleSite struct {
	cell
	t       *testing.T
	since   [2]time.Time
	lag     [2]time.Duration // of each host's figures
	mailers bool
	mail    string
}

func newIdleSite(t *testing.T, action config.IdleAction) *idleSite {
	s := &idleSite{t: t, mailers: true, since: [2]time.Time{noon.Add(-time.Hour), noon.Add(-time.Hour)}}
	s.cell = cell{Duties: config.Duties{IdleAction: action, IdleGrace: time.Hour}, now: noon, interval: 5 * time.Second, gpuJobs: map[string]bool{"7": true}}
	for _, name := range []string{"a", "b"} {
		s.hosts = append(s.hosts, &cluster.Host{HostStatus: sge.HostStatus{Name: name}, Status: "ok", Cards: []cluster.Card{{Index: new(0), Jobs: []string{"7.1"}}}})
		s.jobs.Running = append(s.jobs.Running, sge.Job{Number: "7", Owner: "ann", Project: "vision", State: "r", Queue: "gpu.q@" + name, Started: noon.Add(-9 * time.Hour)})
	}
	return s
}

func (*idleSite) InAccessList(_, list string) (member, known bool) {
	return list == "@staff", list != "@typo"
}

func (s *idleSite) after(d time.Duration) string {
	s.now, s.idlers = s.now.Add(d), nil
	var running []records.Record
	for i, h := range s.hosts {
		running = append(running, records.Record{
			Job: "7.1", Host: h.Name, JobInfo: sensor.JobInfo{Name: "x\n~!reboot"}, Running: true, End: s.now.Add(-s.lag[i]), GPUs: []records.Use{{IdleSince: s.since[i]}},
		})
	}
	if err := s.findIdlers(running, s); err != nil {
		return err.Error()
	}
	p := newPlan(&s.cell)
	s.last = p.next
	if len(p.Actions) == 0 {
		return ""
	}
	require.Len(s.t, p.Actions, 1)
	if w, warns := p.Actions[0].change.(warnOwner); warns && s.mailers {
		w.warning.Time = s.now
		s.last.Warnings["7.1"], s.mail = w.warning, w.text()
	}
	return p.Actions[0].Action.Action
}

func TestOneWarningForEachStretch(t *testing.T) {
	s := newIdleSite(t, config.IdleWarn)
	require.Equal(t, "warn", s.after(0))
	require.Contains(t, s.mail, "all 2 of its GPUs had been idle for 1h")
	require.NotRegexp(t, `DELETED|(?m)^~`, s.mail)
	require.Empty(t, s.after(9*time.Hour))
	s.since = [2]time.Time{}
	require.Empty(t, s.after(time.Minute))
	s.since[0] = s.now
	require.Equal(t, "warn", s.after(time.Hour))
	s.since[1] = s.now
	require.Empty(t, s.after(time.Hour))

	s.IdleAction = config.IdleEnd
	require.Equal(t, "warn", s.after(time.Minute), "the last said nothing of an end")
	require.Contains(t, s.mail, "WILL BE DELETED")
	s.IdleGrace = time.Second
	require.Empty(t, s.after(59*time.Minute), "the mail gave it an hour")
	require.Equal(t, "end", s.after(time.Minute))
}

func TestWhatKeepsAWarnedJobAlive(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*idleSite)
		want   string
	}{
		"nothing":                         {func(*idleSite) {}, "end"},
		"one card works":                  {func(s *idleSite) { s.since[1] = time.Time{} }, ""},
		"one card has worked meanwhile":   {func(s *idleSite) { s.since[1] = s.now }, "warn"},
		"figures from before the time":    {func(s *idleSite) { s.lag[1] = 20 * time.Second }, ""},
		"stale figures":                   {func(s *idleSite) { s.now, s.lag[1] = s.now.Add(time.Hour), 5*time.Minute }, ""},
		"a clock that is ahead":           {func(s *idleSite) { s.lag[1] = -time.Hour }, ""},
		"a silent host":                   {func(s *idleSite) { s.hosts[1].Status = cluster.Silent }, ""},
		"suspension":                      {func(s *idleSite) { s.jobs.Running[1].State = "S" }, ""},
		"a new run":                       {func(s *idleSite) { s.jobs.Running[0].Started, s.jobs.Running[1].Started = s.now.Add(1), s.now.Add(1) }, "warn"},
		"a lost warning":                  {func(s *idleSite) { s.last = Pass{} }, "warn"},
		"an exempt user":                  {func(s *idleSite) { s.IdleExempt = []string{"ann"} }, ""},
		"an exempt project":               {func(s *idleSite) { s.IdleExempt = []string{"vision"} }, ""},
		"an exempt queue":                 {func(s *idleSite) { s.IdleExempt = []string{"gpu.q"} }, ""},
		"an exempt list":                  {func(s *idleSite) { s.IdleExempt = []string{"@others", "@staff"} }, ""},
		"others that are exempt":          {func(s *idleSite) { s.IdleExempt = []string{"@others", "bob"} }, "end"},
		"a list that cannot be read":      {func(s *idleSite) { s.IdleExempt = []string{"@typo"} }, "idle cards are left alone"},
		"a change of the setting to warn": {func(s *idleSite) { s.IdleAction = config.IdleWarn }, ""},
	} {
		s := newIdleSite(t, config.IdleEnd)
		require.Equal(t, "warn", s.after(0))
		c.change(s)
		got, _, _ := strings.Cut(s.after(time.Hour+10*time.Second), ",")
		require.Equal(t, c.want, got, name)
	}
}

func TestNoJobEndsWithoutAMail(t *testing.T) {
	s := newIdleSite(t, config.IdleEnd)
	s.mailers = false
	require.Equal(t, []string{"warn", "warn"}, []string{s.after(0), s.after(9 * time.Hour)})
}
