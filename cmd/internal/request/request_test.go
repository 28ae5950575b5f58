package request

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

// resources reads name=value words. Every name is a consumable, and one that ends in * counts per slot.
func resources(text string) (list []sge.Resource) {
	for _, a := range sge.ParseList(text, " ") {
		r := sge.Resource{Name: strings.TrimSuffix(a.Name, "*"), Text: a.Value, Consumable: 2}
		r.Number, _ = strconv.ParseFloat(a.Value, 64)
		if r.Name != a.Name {
			r.Consumable = 1
		}
		list = append(list, r)
	}
	return list
}

func siteSettings(share bool) (s config.Settings) {
	s.Report, s.Policy.Share = loadvalue.Options{Consumable: "ngpus", Legacy: []string{"soge"}}, share
	s.Policy.MaxShares = 8
	return s
}

func interpret(a Job, share bool) (Request, error) {
	return Interpret(a, siteSettings(share), sensor.Offer{ByModel: map[string]int{"t4": 0, "a100": 1}})
}

func TestCountedIsWhatTheSchedulerBooks(t *testing.T) {
	for text, want := range map[string]float64{"ngpus=2 gpu.ncuda=2": 4, "gpu_per_slot*=0.5": 1.5, "ngpus=0.25": 0.25, "gpu_share=100": 0} {
		got, err := interpret(Job{Resources: resources(text), Slots: 3}, true)
		require.NoError(t, err, text)
		require.InDelta(t, want, got.Counted, 0, text)
	}
}

func TestInterpret(t *testing.T) {
	for text, want := range map[string]alloc.Need{
		"h_rt=60 gpu=3 gpu.0.util=5":  {},
		"gpu.licence=1":               {},
		"ngpus=0 gpu_share=100":       {ShareBytes: 100},
		"ngpus*=0.333":                {Cards: 1},
		"ngpus*=0.67":                 {Cards: 2},
		"ngpus=0.25":                  {Part: 0.25},
		"ngpus*=0.25":                 {Part: 0.75},
		"gpu.ncuda=2":                 {Cards: 2},
		"gpu_mig.1g.10gb=2":           {Instances: map[string]int{"1g.10gb": 2}},
		"ngpus=2 gpu.a100=1 gpu.t4=0": {Cards: 2, Booked: map[string]int{"a100": 1}},
		"ngpus=1 gpu_cc=8 gpu_mem=0":  {Cards: 1, Least: sensor.Figures{Capability: new(8.0)}},
	} {
		got, err := interpret(Job{Resources: resources(text), Slots: 3}, true)
		require.NoError(t, err, text)
		got.Counted = 0
		require.Equal(t, want, got.Need, text)
	}
}

func TestRemoteHostGetsOnlyWhatCountsPerSlot(t *testing.T) {
	for text, want := range map[string]alloc.Need{
		"ngpus=2 gpu.t4=2":         {},
		"ngpus*=1":                 {Cards: 3, Counted: 3},
		"ngpus*=0.5":               {Cards: 2, Counted: 1.5},
		"gpu_per_slot*=1":          {Cards: 3, Counted: 3},
		"gpu_per_slot*=0.125":      {Cards: 1, Counted: 0.375},
		"gpu_per_slot*=1 ngpus*=2": {Cards: 6, Counted: 9},
	} {
		w, err := interpret(Job{Resources: resources(text), Slots: 3, Remote: true, Spread: true}, true)
		require.NoError(t, err)
		require.Equal(t, want, w.Need, text)
	}
}

func complexes(t *testing.T, rows ...string) sge.Complexes {
	c, err := sge.ParseComplexes("#name shortcut type relop requestable consumable default urgency\n" + strings.Join(rows, "\n"))
	require.NoError(t, err)
	return c
}

func TestDefaultIsARequest(t *testing.T) {
	c := complexes(t, "ngpus ng INT <= YES JOB 1 0", "gpu.v100 v INT <= YES JOB 1 0", "gpu.0.util u DOUBLE >= YES NO 0 0", "licence l INT <= YES YES 1 0")
	require.Equal(t, spool.GPUNames{Names: []string{"gpu.v100", "gpu_per_slot", "gpu_share", "ngpus"}, Defaults: true, Consumable: "ngpus"}, Names(c, siteSettings(false).Report))
	for text, cards := range map[string]int{"": 1, "ngpus=2": 2, "ngpus=0": 0} {
		w, err := interpret(Job{Resources: c.WithDefaults(resources(text)), Slots: 1}, false)
		require.NoError(t, err)
		require.Equal(t, alloc.Need{Cards: cards, Counted: float64(cards)}, w.Need, text)
	}
}

func TestModelMatchesInAnyCase(t *testing.T) {
	w, err := interpret(Job{Resources: []sge.Resource{{Name: "gpu_model", Text: "A100"}}}, false)
	require.NoError(t, err)
	require.True(t, w.Accepts("a100"))
}

func TestNonsenseIsAJobError(t *testing.T) {
	for text, cause := range map[string]string{
		"ngpus=0.5":                 "ngpus=0.5 is not a whole number",
		"ngpus=0.0001":              "not a whole number",
		"ngpus=1.02":                "not a whole number",
		"ngpus=inf":                 "not a whole number",
		"ngpus=1 gpu.t4=1.5":        "gpu.t4=1.5 is not a whole number",
		"ngpus=1 gpu_share=10":      "both ngpus and gpu_share",
		"ngpus=1 gpu.t4=2":          "2 cards by model, but ngpus=1",
		"gpu.t4=8":                  "would get none: add ngpus=8",
		"gpu_share=1 gpu.t4=2":      "a slice lies on one",
		"gpu_mig.1g.10gb=0.5":       "not a whole number of MIG instances",
		"ngpus=1 gpu_mig.1g.10gb=1": "gpu_mig goes with no other",
		"gpu_share=nan":             "not a size",
		"ngpus=1 gpu_model=(":       "not a valid pattern",
	} {
		_, err := interpret(Job{Resources: resources(text), Slots: 1}, false)
		require.ErrorContains(t, err, cause)
		require.True(t, Invalid(err))
	}
}

func TestScriptAndTasksGetCardsOfTheirOwn(t *testing.T) {
	count := func(name string, scope sge.Scope, consumable int) sge.Resource {
		return sge.Resource{Name: name, Number: 1, Consumable: consumable, Scope: scope}
	}
	const perSlot, perJob = 1, 2
	booked := sge.Granted{Bookings: []sge.Booking{{Name: "gpu", Amount: 1}, {Name: "gpu_per_slot", Amount: 2}}}
	for _, c := range []struct {
		master       sge.Resource
		slots, cards int
	}{
		{count("gpu", sge.MasterScope, perJob), 3, 3},
		{count("gpu_per_slot", sge.MasterScope, perSlot), 2, 2},
	} {
		requests := []sge.Resource{c.master, count("gpu_per_slot", sge.SlaveScope, perSlot)}
		for _, resources := range [][]sge.Resource{booked.Settle(requests), requests} {
			w, err := Interpret(Job{Resources: resources, Slots: c.slots}, config.Source{}.Defaults(), sensor.Offer{})
			require.NoError(t, err)
			require.Equal(t, c.cards, w.Cards, resources)
		}
	}
}
