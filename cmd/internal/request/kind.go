package request

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

func figuresByName(f *sensor.Figures) map[string]**float64 {
	return map[string]**float64{
		"gpu_mem": &f.Memory, "gpu_mem_free": &f.FreeMemory, "gpu_cc": &f.Capability,
		"gpu_tflops": &f.TFlops, "gpu_mem_bw": &f.Bandwidth, "gpu_score": &f.Score,
	}
}

// Figure returns the one of a card's figures that a complex asks for, and whether it asks for any.
func Figure(name string, of sensor.Figures) (figure *float64, isFigure bool) {
	if field := figuresByName(&of)[name]; field != nil {
		return *field, true
	}
	return nil, false
}

// KindNames returns the complexes that say which kind of card will do.
func KindNames() []string {
	return append(slices.Sorted(maps.Keys(figuresByName(new(sensor.Figures)))), "gpu_model")
}

// addKind takes in what says which kind of card will do, and reports whether the resource was that.
func (r *Request) addKind(res sge.Resource) (bool, error) {
	switch figure := figuresByName(&r.Least)[res.Name]; {
	case res.Name == "gpu_model":
		var err error
		if r.Accepts, err = sge.ParsePattern(strings.ToLower(res.Text)); err != nil {
			return true, fmt.Errorf("gpu_model: %w", err)
		}
	case figure != nil && res.Number > 0:
		*figure = &res.Number
	default:
		return false, nil
	}
	r.Kinds = append(r.Kinds, res.String())
	return true, nil
}
