package alloc

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"gpusensor/sensor"
	"gpusensor/sensor/sensortest"
)

func TestChoiceKeepsTheMostRoom(t *testing.T) {
	sharing := sensortest.Policy
	sharing.Share = true
	share := func(uuid string, size uint64) sensor.Job {
		return sensortest.Granted("s", 0, sensor.Grant{Devices: []string{uuid}, ShareBytes: size * sensortest.GiB})
	}
	eight := slices.Repeat([]string{"t4"}, 8)
	for name, c := range map[string]struct {
		cards   []string
		jobs    []sensor.Job
		request Need
		want    []string
	}{
		"the weakest":              {[]string{"l40s", "t4", "a100"}, nil, Need{Cards: 1}, []string{"1"}},
		"the weakest that will do": {[]string{"l40s", "t4", "a100"}, nil, Need{Cards: 1, Least: sensor.Figures{Memory: new(20.0 * sensortest.GiB)}}, []string{"2"}},
		"one model":                {[]string{"t4", "a100", "l40s", "a100"}, nil, Need{Cards: 2}, []string{"1", "3"}},
		"the booked model":         {[]string{"t4", "a100", "a100"}, nil, Need{Cards: 2, Booked: map[string]int{"a100": 1}}, []string{"1", "2"}},
		"one NUMA node":            {eight, []sensor.Job{sensortest.Granted("j", 0, sensor.Grant{Devices: []string{"0", "1"}})}, Need{Cards: 3}, []string{"4", "5", "6"}},
		"the fuller NUMA node":     {eight, []sensor.Job{sensortest.Granted("j", 0, sensor.Grant{Devices: []string{"4"}})}, Need{Cards: 1}, []string{"5"}},
		"the tightest fit":         {[]string{"a100", "a100", "a100"}, []sensor.Job{share("1", 10), share("2", 25)}, Need{ShareBytes: 12 * sensortest.GiB}, []string{"2"}},
		"a whole card last":        {[]string{"t4", "a100"}, []sensor.Job{share("1", 5)}, Need{ShareBytes: 14 * sensortest.GiB}, []string{"1"}},
		"no more than max_shares":  {[]string{"a100", "a100"}, []sensor.Job{share("0", 1), share("0", 1), share("0", 1)}, Need{ShareBytes: sensortest.GiB}, []string{"1"}},
	} {
		g, err := Choose(sensor.Decide(sensortest.Reading(c.cards...), sensor.Claims{Jobs: c.jobs}, sharing, nil), c.request)
		require.NoError(t, err, name)
		require.Equal(t, c.want, g.Devices, name)
	}
}

func drawHost(t *rapid.T) sensor.Reading {
	r := sensortest.Reading(rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(sensortest.Kinds))), 1, 8).Draw(t, "cards")...)
	for i := range r.Devices {
		switch d := &r.Devices[i]; rapid.IntRange(0, 9).Draw(t, "condition") {
		case 7:
			d.Health.RemapFailed = true
		case 8:
			d.Processes = []sensor.Process{{PID: 1}}
		case 9:
			d.MIG = true
			for j, size := range []uint64{10, 5} {
				d.Instances = append(d.Instances, sensor.Instance{UUID: fmt.Sprint(i, "/", j), Usage: sensor.Usage{Memory: &sensor.Memory{Total: size * sensortest.GiB}}})
			}
		}
	}
	return r
}

func drawRequest(t *rapid.T) (r Need) {
	if rapid.Bool().Draw(t, "slice") {
		r.ShareBytes = rapid.Uint64Range(1, 45).Draw(t, "size") * sensortest.GiB
	} else {
		r.Cards = rapid.IntRange(1, 4).Draw(t, "count")
	}
	if r.Cards > 0 && rapid.Bool().Draw(t, "booked") {
		r.Booked = map[string]int{rapid.SampledFrom([]string{"t4", "a100"}).Draw(t, "model"): rapid.IntRange(1, r.Cards).Draw(t, "of it")}
	}
	r.Least.Memory = new(rapid.SampledFrom([]float64{0, 0, 30, 45}).Draw(t, "memory") * sensortest.GiB)
	r.Least.Capability = new(rapid.SampledFrom([]float64{0, 0, 8, 8.6}).Draw(t, "capability"))
	return r
}

func TestGrantsAreSoundAndRefusalsJustified(t *testing.T) {
	sensortest.Seeded(t, func(t *rapid.T) {
		r, p := drawHost(t), sensortest.Policy
		p.Share = rapid.Bool().Draw(t, "share")
		var jobs []sensor.Job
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
					byModel[sensor.ModelOf(d.Name)]++
				}
				fits = fits || p.Share && room[d.UUID] >= request.ShareBytes
				fits = fits || slices.ContainsFunc(d.Instances, func(in sensor.Instance) bool { return room[in.UUID] >= request.ShareBytes })
			}
			if request.ShareBytes == 0 {
				fits = whole >= request.Cards
				for model, n := range request.Booked {
					fits = fits && byModel[model] >= n
				}
			}

			s := sensor.Decide(r, sensor.Claims{Jobs: jobs}, p, nil)
			g, err := Choose(s, request)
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
				if i := slices.IndexFunc(s.Cards, func(c sensor.Card) bool { return c.UUID == uuid }); i >= 0 && unmet[s.Cards[i].Model] > 0 {
					unmet[s.Cards[i].Model]--
				}
			}
			for model, n := range unmet {
				require.Zero(t, n, model)
			}
			jobs = append(jobs, sensortest.Granted("j", 0, g))
		}
	})
}

func TestInstancesAndParts(t *testing.T) {
	sharing := sensortest.Sharing
	r := sensortest.WithInstances(sensortest.Reading("big", "t4"), 0, "1g.18gb", "1g.18gb", "1g.18gb+me")
	s := sensor.Decide(r, sensor.Claims{}, sharing, nil)
	for name, c := range map[string]struct {
		request Need
		want    sensor.Grant
	}{
		"by the size in the name": {Need{ShareBytes: 18e9}, sensor.Grant{Devices: []string{"0/0"}, ShareBytes: 16 * sensortest.GiB, BookedBytes: 18e9}},
		"by profile":              {Need{Instances: map[string]int{"1g.18gb_me": 1}}, sensor.Grant{Devices: []string{"0/2"}, ShareBytes: 16 * sensortest.GiB, Booked: map[string]int{"1g.18gb_me": 1}}},
		"two by profile":          {Need{Instances: map[string]int{"1g.18gb": 2}}, sensor.Grant{Devices: []string{"0/0", "0/1"}, ShareBytes: 16 * sensortest.GiB, Booked: map[string]int{"1g.18gb": 2}}},
		"a part is of a card":     {Need{Part: 0.2}, sensor.Grant{Devices: []string{"1"}, ShareBytes: 3 * sensortest.GiB, Part: 0.2}},
	} {
		g, err := Choose(s, c.request)
		require.NoError(t, err, name)
		require.Equal(t, c.want, g, name)
	}
	unshared := sensor.Decide(r, sensortest.Holding(sensor.Grant{Devices: []string{"1"}, ShareBytes: sensortest.GiB, Part: 0.1}), sensortest.Policy, nil)
	_, err := Choose(unshared, Need{Part: 0.2})
	require.ErrorContains(t, err, "no card that suits the job has 0.2", "where cards are not shared, a part has one to itself")
	_, err = Choose(s, Need{ShareBytes: 18e9 + 1})
	require.ErrorContains(t, err, "no slice of")
	_, err = Choose(s, Need{Instances: map[string]int{"1g.18gb": 3}})
	require.ErrorContains(t, err, "needs 3 of MIG profile 1g.18gb, and the number that are free and suit it is 2")
}
