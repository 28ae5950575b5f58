package sensor

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestChoiceKeepsTheMostRoom(t *testing.T) {
	sharing := policy
	sharing.Share = true
	share := func(uuid string, size uint64) Job {
		return granted("s", 0, Grant{Devices: []string{uuid}, ShareBytes: size * gib})
	}
	eight := slices.Repeat([]string{"t4"}, 8)
	for name, c := range map[string]struct {
		cards   []string
		jobs    []Job
		request Request
		want    []string
	}{
		"the weakest":              {[]string{"l40s", "t4", "a100"}, nil, Request{Cards: 1}, []string{"1"}},
		"the weakest that will do": {[]string{"l40s", "t4", "a100"}, nil, Request{Cards: 1, Least: Figures{Memory: new(20.0 * gib)}}, []string{"2"}},
		"one model":                {[]string{"t4", "a100", "l40s", "a100"}, nil, Request{Cards: 2}, []string{"1", "3"}},
		"the booked model":         {[]string{"t4", "a100", "a100"}, nil, Request{Cards: 2, Booked: map[string]int{"a100": 1}}, []string{"1", "2"}},
		"one NUMA node":            {eight, []Job{granted("j", 0, Grant{Devices: []string{"0", "1"}})}, Request{Cards: 3}, []string{"4", "5", "6"}},
		"the fuller NUMA node":     {eight, []Job{granted("j", 0, Grant{Devices: []string{"4"}})}, Request{Cards: 1}, []string{"5"}},
		"the tightest fit":         {[]string{"a100", "a100", "a100"}, []Job{share("1", 10), share("2", 25)}, Request{ShareBytes: 12 * gib}, []string{"2"}},
		"a whole card last":        {[]string{"t4", "a100"}, []Job{share("1", 5)}, Request{ShareBytes: 14 * gib}, []string{"1"}},
		"no more than max_shares":  {[]string{"a100", "a100"}, []Job{share("0", 1), share("0", 1), share("0", 1)}, Request{ShareBytes: gib}, []string{"1"}},
	} {
		g, err := Decide(reading(c.cards...), Claims{Jobs: c.jobs}, sharing, nil).Choose(c.request)
		require.NoError(t, err, name)
		require.Equal(t, c.want, g.Devices, name)
	}
}

func drawHost(t *rapid.T) Reading {
	r := reading(rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(kinds))), 1, 8).Draw(t, "cards")...)
	for i := range r.Devices {
		switch d := &r.Devices[i]; rapid.IntRange(0, 9).Draw(t, "condition") {
		case 7:
			d.Health.RemapFailed = true
		case 8:
			d.Processes = []Process{{PID: 1}}
		case 9:
			d.MIG = true
			for j, size := range []uint64{10, 5} {
				d.Instances = append(d.Instances, Instance{UUID: fmt.Sprint(i, "/", j), Usage: Usage{Memory: &Memory{Total: size * gib}}})
			}
		}
	}
	return r
}

func drawRequest(t *rapid.T) (r Request) {
	if rapid.Bool().Draw(t, "slice") {
		r.ShareBytes = rapid.Uint64Range(1, 45).Draw(t, "size") * gib
	} else {
		r.Cards = rapid.IntRange(1, 4).Draw(t, "count")
	}
	if r.Cards > 0 && rapid.Bool().Draw(t, "booked") {
		r.Booked = map[string]int{rapid.SampledFrom([]string{"t4", "a100"}).Draw(t, "model"): rapid.IntRange(1, r.Cards).Draw(t, "of it")}
	}
	if r.Cards > 0 {
		r.Count = rapid.SampledFrom([]Count{MainCount, SlotCount, Inexact}).Draw(t, "booked in")
	}
	r.Least.Memory = new(rapid.SampledFrom([]float64{0, 0, 30, 45}).Draw(t, "memory") * gib)
	r.Least.Capability = new(rapid.SampledFrom([]float64{0, 0, 8, 8.6}).Draw(t, "capability"))
	return r
}

// seeded runs a property on the same cases each time, unless -rapid.seed gives others.
func seeded(t *testing.T, property func(*rapid.T)) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, property)
}

func TestGrantsAreSoundAndRefusalsJustified(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		r, p := drawHost(t), policy
		p.Share = rapid.Bool().Draw(t, "share")
		var jobs []Job
		for range 25 {
			if len(jobs) > 0 && rapid.IntRange(0, 3).Draw(t, "ends") == 0 {
				jobs = jobs[1:]
			}
			// The books are kept here apart from the snapshot's.
			room, holders := map[string]uint64{}, map[string]int{}
			request, whole, byModel, fits := drawRequest(t), 0, map[string]int{}, false
			for _, d := range r.Devices {
				cc := float64(d.Capability.Major) + float64(d.Capability.Minor)/10
				if d.Health.RemapFailed || d.Processes != nil || float64(d.Memory.Total) < *request.Least.Memory || cc < *request.Least.Capability {
					continue
				}
				for _, in := range d.Instances {
					room[in.UUID] = in.Memory.Total
				}
				if !d.MIG {
					room[d.UUID] = d.Memory.Total
				}
			}
			for _, j := range jobs {
				for _, uuid := range j.Grant.Devices {
					holders[uuid]++
					if j.Grant.ShareBytes == 0 || holders[uuid] == p.MaxShares {
						room[uuid] = 0
					}
					room[uuid] -= min(room[uuid], j.Grant.ShareBytes)
				}
			}
			for _, d := range r.Devices {
				if room[d.UUID] == d.Memory.Total {
					whole++
					byModel[ModelOf(d.Name)]++
				}
				fits = fits || p.Share && room[d.UUID] >= request.ShareBytes
				fits = fits || slices.ContainsFunc(d.Instances, func(in Instance) bool { return room[in.UUID] >= request.ShareBytes })
			}
			if request.ShareBytes == 0 {
				fits = whole >= request.Cards
				for model, n := range request.Booked {
					fits = fits && byModel[model] >= n
				}
			}

			s := Decide(r, Claims{Jobs: jobs}, p, nil)
			g, err := s.Choose(request)
			require.Equal(t, fits, err == nil, err)
			if err != nil {
				continue
			}
			require.Len(t, slices.Compact(slices.Clone(g.Devices)), max(1, request.Cards))
			require.GreaterOrEqual(t, g.ShareBytes, request.ShareBytes)
			unmet := maps.Clone(request.Booked)
			for _, uuid := range g.Devices {
				require.GreaterOrEqual(t, room[uuid], max(1, g.ShareBytes), "over-promised")
				require.True(t, g.ShareBytes > 0 || holders[uuid] == 0, "granted twice")
				if i := slices.IndexFunc(s.Cards, func(c Card) bool { return c.UUID == uuid }); i >= 0 && unmet[s.Cards[i].Model] > 0 {
					unmet[s.Cards[i].Model]--
				}
			}
			for model, n := range unmet {
				require.Zero(t, n, model)
			}
			jobs = append(jobs, granted("j", 0, g))
		}
	})
}

func TestInstancesAndParts(t *testing.T) {
	sharing := policy
	sharing.Share = true
	r := withInstances(reading("big", "t4"), 0, "1g.18gb", "1g.18gb", "1g.18gb+me")
	s := Decide(r, Claims{}, sharing, nil)
	for name, c := range map[string]struct {
		request Request
		want    Grant
	}{
		"by the size in the name": {Request{ShareBytes: 18e9}, Grant{Devices: []string{"0/0"}, ShareBytes: 16 * gib}},
		"by profile":              {Request{Instances: map[string]int{"1g.18gb_me": 1}}, Grant{Devices: []string{"0/2"}, ShareBytes: 16 * gib, Booked: map[string]int{"1g.18gb_me": 1}}},
		"two by profile":          {Request{Instances: map[string]int{"1g.18gb": 2}}, Grant{Devices: []string{"0/0", "0/1"}, ShareBytes: 16 * gib, Booked: map[string]int{"1g.18gb": 2}}},
		"a part is of a card":     {Request{Part: 0.2}, Grant{Devices: []string{"1"}, ShareBytes: 3 * gib, Part: 0.2}},
	} {
		g, err := s.Choose(c.request)
		require.NoError(t, err, name)
		require.Equal(t, c.want, g, name)
	}
	_, err := s.Choose(Request{ShareBytes: 18e9 + 1})
	require.ErrorContains(t, err, "no slice of")
	_, err = s.Choose(Request{Instances: map[string]int{"1g.18gb": 3}})
	require.ErrorContains(t, err, "needs 3 of MIG profile 1g.18gb, and the number that are free and suit it is 2")
}
