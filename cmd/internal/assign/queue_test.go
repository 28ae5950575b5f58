package assign

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/sensor"
)

// twoCards is a host on which so many of the cards are shared, and the rest free.
func twoCards(shared int) *sensor.Snapshot {
	r, claims := sensor.Reading{Driver: sensor.Driver{Status: sensor.OK}}, sensor.Claims{}
	for i := range 2 {
		id := sensor.Identity{Name: "Tesla T4", UUID: fmt.Sprint(i), BusID: fmt.Sprint(i)}
		r.Devices = append(r.Devices, sensor.Device{Index: i, Identity: id, Usage: sensor.Usage{Listed: true, Memory: &sensor.Memory{Total: 100, Free: 100}}})
		if i < shared {
			claims.Jobs = append(claims.Jobs, sensor.Job{ID: "9.1", Grant: &sensor.Grant{Devices: []string{id.UUID}, ShareBytes: 10}})
		}
	}
	return sensor.Decide(r, claims, siteSettings(true).Policy, nil)
}

// lineOf numbers the jobs from 1.
func lineOf(s *sensor.Snapshot, requests ...string) []candidate {
	var pending []gridengine.Job
	for i, text := range requests {
		pending = append(pending, gridengine.Job{Number: fmt.Sprint(i + 1), Slots: 1, Resources: resources(text)})
	}
	return lineUp(pending, gridengine.Complexes{}, siteSettings(true), s)
}

// inspecting finds job 4 held back.
func inspecting(reserves bool) func(string) gridengine.Prospects {
	return func(number string) gridengine.Prospects {
		return gridengine.Prospects{Reserves: reserves, HeldBack: number == "4"}
	}
}

func TestTurnsFollowTheDemand(t *testing.T) {
	for want, requests := range map[float64][]string{
		0.5:       {"h_rt=1", "ngpus=3", "gpu_share=101"},
		1.0 / 32:  {"ngpus=1"},
		31.0 / 32: {"gpu_share=1"},
		0.2:       {"ngpus=2", "gpu_share=25", "gpu_share=25"},
	} {
		require.InDelta(t, want, Demand{slicesPart: slicesPart(lineOf(twoCards(0), requests...))}.SharesChance(twoCards(0)), 1e-9, requests)
	}
	for part, want := range map[float64]float64{0.2: 0, 0.75: 0.5} {
		require.InDelta(t, want, Demand{slicesPart: &part}.SharesChance(twoCards(1)), 1e-9, "slices have half of the cards already")
	}
}

func TestSliceThatStaysFirstInLineGetsEvenTurns(t *testing.T) {
	var q queue
	s := twoCards(2)
	line := lineOf(s, "gpu_share=95", "ngpus=2", "ngpus=2")
	require.Less(t, q.demand(line, s, inspecting(false)).SharesChance(s), 0.2)
	require.InDelta(t, EvenChance, q.demand(line, s, inspecting(false)).SharesChance(s), 0)
}

func TestWhichJobStopsTheShares(t *testing.T) {
	for name, c := range map[string]struct {
		shared   int
		requests []string // of jobs 1 and up
		reserves bool
		want     []string // at each look
	}{
		"one card, with all shared":      {2, []string{"h_rt=1", "ngpus=1"}, false, []string{"", "2", "2"}},
		"a slice is first in line":       {2, []string{"gpu_share=95", "ngpus=1"}, false, []string{"", "", ""}},
		"over its quota":                 {2, []string{"", "", "", "ngpus=1", "ngpus=1"}, false, []string{"", "", "", "5"}},
		"a reservation":                  {1, []string{"ngpus=2"}, true, []string{"", "1", "1"}},
		"no reservation":                 {1, []string{"ngpus=2"}, false, []string{"", "", ""}},
		"too large for this host":        {2, []string{"ngpus=3", "ngpus=1 gpu.a100=1", "ngpus=1"}, true, []string{"", "3", "3"}},
		"one that leaves a free card be": {1, []string{"ngpus=1", "ngpus=2"}, true, []string{"", "", "2"}},
	} {
		s := twoCards(c.shared)
		var q queue
		var got []string
		for range c.want {
			got = append(got, q.demand(lineOf(s, c.requests...), s, inspecting(c.reserves)).Waiting)
		}
		require.Equal(t, c.want, got, name)
	}
}

func TestOneHostKeepsItsCards(t *testing.T) {
	keeper := func(name, free string) gridengine.HostStatus {
		return gridengine.HostStatus{Name: name, Values: gridengine.Object{{Name: "gpu_kept_for", Value: "7"}, {Name: "gpu_free", Value: free}}}
	}
	silent := keeper("a", "7")
	silent.Unheard = true
	for name, c := range map[string]struct {
		keepers []gridengine.HostStatus
		outdone bool
	}{
		"alone":                 {[]gridengine.HostStatus{{Name: "global"}, keeper("b.site", "3")}, false},
		"an emptier host":       {[]gridengine.HostStatus{keeper("b", "2"), keeper("c", "3.000000")}, true},
		"a fuller host":         {[]gridengine.HostStatus{keeper("a", "1")}, false},
		"an equal one is first": {[]gridengine.HostStatus{keeper("c", "2")}, true},
		"both began, a wins":    {[]gridengine.HostStatus{keeper("a", "2"), keeper("b", "2")}, true},
		"both began, c loses":   {[]gridengine.HostStatus{keeper("b", "2"), keeper("c", "2")}, false},
		"a host that is down":   {[]gridengine.HostStatus{silent}, false},
	} {
		require.Equal(t, c.outdone, outdone(c.keepers, "b", 2), name)
	}
}
