package prolog

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
	"gpusensor/sensor"
)

// resources reads name=value words. Every name is a consumable, and one that ends in * counts per slot.
func resources(text string) (list []gridengine.Resource) {
	for _, a := range gridengine.ParseList(text, " ") {
		r := gridengine.Resource{Name: strings.TrimSuffix(a.Name, "*"), Text: a.Value, Consumable: 2}
		if r.Number, _ = strconv.ParseFloat(a.Value, 64); r.Name != a.Name {
			r.Consumable = 1
		}
		list = append(list, r)
	}
	return list
}

var names = format.Options{Consumable: "ngpus", Legacy: []string{"soge"}}

func TestInterpret(t *testing.T) {
	for text, want := range map[string]sensor.Request{
		"h_rt=60 gpu=3 gpu.0.util=5":  {},
		"ngpus=0 gpu_share=100":       {ShareBytes: 100},
		"ngpus*=0.5":                  {Cards: 2},
		"gpu.ncuda=2":                 {Cards: 2},
		"ngpus=2 gpu.a100=1 gpu.t4=0": {Cards: 2, Booked: map[string]int{"a100": 1}},
		"ngpus=1 gpu_cc=8 gpu_mem=0":  {Cards: 1, Least: sensor.Figures{Capability: new(8.0)}},
	} {
		got, _, err := interpret(resources(text), names, 4)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
}

func TestModelOfTypeCSTRINGIgnoresCase(t *testing.T) {
	r, _, err := interpret([]gridengine.Resource{{Name: "gpu_model", Text: "A100", Type: 6}}, names, 1)
	require.NoError(t, err)
	require.True(t, r.Accepts("a100"))
}

func TestNonsenseIsAJobError(t *testing.T) {
	for text, cause := range map[string]string{
		"ngpus=0.5":            "ngpus=0.5 is not a whole number",
		"ngpus=0.0001":         "not a whole number",
		"ngpus=inf":            "not a whole number",
		"ngpus=1 gpu.t4=1.5":   "gpu.t4=1.5 is not a whole number",
		"ngpus=1 gpu_share=10": "both ngpus and gpu_share",
		"ngpus=1 gpu.t4=2":     "2 cards by model, but for ngpus=1",
		"gpu_share=1 gpu.t4=2": "a slice lies on one",
		"gpu_share=nan":        "not a size",
		"ngpus=1 gpu_model=(":  "not a valid pattern",
	} {
		_, _, err := interpret(resources(text), names, 1)
		require.ErrorContains(t, err, cause)
		require.Equal(t, 100, Status(err))
	}
}
