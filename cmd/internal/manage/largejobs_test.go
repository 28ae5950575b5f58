package manage

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/why"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// site has hosts a, b and so on. A job's owner says what is special about it: "reserves", "quota", "part", or the one host that it may use.
type site struct {
	t         *testing.T
	hosts     []*cluster.Host
	jobs      []sge.Job
	now       time.Time
	last      Pass
	inspected int
}

// newSite takes the states of each host's cards.
func newSite(t *testing.T, hosts ...string) *site {
	s := &site{t: t, now: time.Unix(1800000000, 0)}
	for i, states := range hosts {
		h := &cluster.Host{HostStatus: sge.HostStatus{Name: string(rune('a' + i))}, Status: "ok"}
		for index, state := range strings.Fields(states) {
			h.Cards = append(h.Cards, cluster.Card{Index: &index, State: state})
		}
		s.hosts = append(s.hosts, h)
	}
	return s
}

// submit takes 0 cards for a share.
func (s *site) submit(cards int, owner string) *site {
	s.jobs = append(s.jobs, sge.Job{Number: fmt.Sprint(len(s.jobs) + 1), Owner: owner, Slots: cards})
	return s
}

func (s *site) Claims(job sge.Job) (claims []why.Claim) {
	for _, h := range s.hosts {
		if len(h.Cards) >= job.Slots {
			claims = append(claims, why.Claim{Host: h, Cards: job.Slots, Part: job.Owner == "part", Among: []int{0, 1, 2, 3}[:len(h.Cards)]})
		}
	}
	return claims
}

func (s *site) Prospects(job sge.Job, hosts []*cluster.Host, _ time.Time) (why.Prospects, error) {
	s.inspected++
	p := why.Prospects{Reserves: job.Owner == "reserves", Open: map[string][]sge.Queue{}}
	for _, h := range hosts {
		if slices.Contains([]string{"", "reserves", "part", h.Name}, job.Owner) {
			p.Open[h.Name] = []sge.Queue{{}}
		}
	}
	return p, nil
}

// pass applies one, a minute after the last, and returns its actions.
func (s *site) pass() string {
	s.now = s.now.Add(time.Minute)
	c := &cell{now: s.now, interval: 5 * time.Second, last: s.last, hosts: s.hosts, pending: map[string]bool{}}
	require.NoError(s.t, c.lineUp(s.jobs, s))
	p := newPlan(c)
	var done []string
	for _, a := range p.Actions {
		h := s.hosts[a.Host[0]-'a']
		h.Values = h.Values.With(loadvalue.KeepName, a.change.(setKeep).value).With(loadvalue.KeptName, a.Job)
		done = append(done, a.Action.Action+" "+a.Host+" "+a.Job)
	}
	s.last = p.next
	return strings.Join(done, ", ")
}

func TestWhoGetsAKeep(t *testing.T) {
	for name, c := range map[string]struct {
		site          *site
		first, second string
	}{
		"first in line":                {newSite(t, "shared shared").submit(1, "").submit(0, ""), "keep a 1", "renew a 1"},
		"the emptiest host alone":      {newSite(t, "shared shared", "free shared").submit(2, "").submit(2, ""), "keep b 1", "renew b 1"},
		"not while cards are free":     {newSite(t, "shared shared", "free free").submit(2, "reserves"), "", ""},
		"not behind a share":           {newSite(t, "shared shared").submit(0, "").submit(1, ""), "", ""},
		"unless it reserves":           {newSite(t, "shared job").submit(0, "").submit(2, "reserves"), "keep a 2", "renew a 2"},
		"never behind a fraction":      {newSite(t, "shared").submit(0, "").submit(0, "part").submit(1, "reserves"), "", ""},
		"before a share gets in":       {newSite(t, "job job").submit(2, "reserves"), "keep a 1", "renew a 1"},
		"or the share cannot start":    {newSite(t, "shared").submit(0, "quota").submit(1, ""), "keep a 2", "renew a 2"},
		"a whole card may come free":   {newSite(t, "shared job").submit(1, ""), "", "keep a 1"},
		"shares are not in its way":    {newSite(t, "shared job", "job job").submit(2, ""), "", ""},
		"too few cards work":           {newSite(t, "shared drained").submit(2, "reserves"), "", ""},
		"a line for each host":         {newSite(t, "shared", "shared").submit(1, "b").submit(1, "b").submit(1, ""), "keep b 1, keep a 3", "renew a 3, renew b 1"},
		"past a job that is held back": {newSite(t, "shared").submit(1, "quota").submit(1, ""), "keep a 2", "renew a 2"},
	} {
		require.Equal(t, []string{c.first, c.second}, []string{c.site.pass(), c.site.pass()}, name)
	}
}

func TestKeepIsReleased(t *testing.T) {
	for want, change := range map[string]func(*site){
		"release a 1":             func(s *site) { s.jobs = nil },
		"renew a 1, keep b 7":     func(s *site) { s.jobs = slices.Insert(s.jobs, 0, sge.Job{Number: "7", Slots: 1}) },
		"release a 1, keep a 1":   func(s *site) { s.now = s.now.Add(time.Hour) },
		"release a 1, keep b 1":   func(s *site) { s.hosts[0].Status = cluster.Silent },
		"renew a 1, release b 1":  func(s *site) { s.hosts[1].Values = s.hosts[0].Values },
		"renew a 1, release b 99": func(s *site) { s.hosts[1].Values = sge.Object{{Name: loadvalue.KeepName, Value: "1/99/1/0/0/0"}} },
	} {
		s := newSite(t, "shared", "shared").submit(1, "")
		require.Equal(t, "keep a 1", s.pass())
		change(s)
		require.Equal(t, want, s.pass())
	}
}

func TestJobThatLeavesItsCardsUnusedRests(t *testing.T) {
	s := newSite(t, "shared").submit(1, "")
	require.Equal(t, []string{"keep a 1", "renew a 1", "renew a 1"}, []string{s.pass(), s.pass(), s.pass()})
	s.hosts[0].Values = s.hosts[0].Values.With(loadvalue.KeptName, loadvalue.None)
	require.Equal(t, "release a 1", s.pass())
	for range 9 {
		require.Empty(t, s.pass())
	}
	require.Equal(t, "keep a 1", s.pass())
}

func TestJobThatWaitsForSomethingElseGivesUpItsPlace(t *testing.T) {
	s := newSite(t, "shared free").submit(1, "").submit(2, "reserves")
	require.Equal(t, []string{"", "", "keep a 2"}, []string{s.pass(), s.pass(), s.pass()})
}

func TestEachTaskOfAnArrayGetsAKeepOfItsOwn(t *testing.T) {
	s := newSite(t, "shared").submit(1, "")
	s.jobs[0].Tasks = "1-3:1"
	require.Equal(t, []string{"keep a 1", "renew a 1"}, []string{s.pass(), s.pass()})
	s.jobs[0].Tasks = "2-3:1"
	require.Equal(t, []string{"release a 1, keep a 1", "renew a 1"}, []string{s.pass(), s.pass()})
}

func TestHostWithoutPerCardValuesIsKeptOnlyAgainstShares(t *testing.T) {
	for shared, want := range map[string]string{"0": "", "1": "keep a 1"} {
		s := newSite(t, "? ?").submit(2, "")
		h := s.hosts[0]
		h.Cards[0].Index, h.Hardware, h.Values = nil, make([]sensor.Card, 2), sge.ParseList("gpu_free=1,gpu_book_shared="+shared, ",")
		require.Equal(t, want, s.pass())
	}
}

func TestPassLooksIntoFewJobs(t *testing.T) {
	s := newSite(t, "shared")
	for range 1000 {
		s.submit(1, "quota")
	}
	for range 1000 {
		s.submit(1, "")
	}
	require.Equal(t, "keep a 1001", s.pass())
	require.Equal(t, mostAlike+1, s.inspected)
}
