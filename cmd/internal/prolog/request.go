package prolog

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
	"gpusensor/sensor"
)

// mostCards only keeps absurd numbers from overflowing.
const mostCards = 1 << 16

// nonsense is a request that no host could ever meet.
type nonsense struct{ error }

func nonsensef(text string, args ...any) error { return nonsense{fmt.Errorf(text, args...)} }

// interpret turns a job's hard requests into a request for GPUs. described lists those that say
// what kind of card is wanted.
func interpret(resources []gridengine.Resource, names format.Options, slots int) (r sensor.Request, described []string, err error) {
	figures := map[string]**float64{
		"gpu_mem": &r.Least.Memory, "gpu_mem_free": &r.Least.FreeMemory, "gpu_cc": &r.Least.Capability,
		"gpu_tflops": &r.Least.TFlops, "gpu_mem_bw": &r.Least.Bandwidth, "gpu_score": &r.Least.Score,
	}
	booked := 0
	for _, res := range resources {
		amount := res.Number
		if res.PerSlot() {
			amount *= float64(slots)
		}
		model, isModel := format.ModelIn(res.Name)
		definition, _ := format.Lookup(res.Name, names.Consumable)
		isCount := res.Name == names.Consumable || definition.Consumable && definition.Legacy && slices.Contains(names.Legacy, "soge")
		isModel = isModel && !isCount && res.Consumable != 0 // else it is some complex of the site's

		count := math.Round(amount)
		if whole := math.Abs(amount-count) < 1e-9 && count >= 0 && count <= mostCards; (isCount || isModel) && !whole {
			return r, nil, nonsensef("%s=%s is not a whole number of cards (for part of one, ask for gpu_share=SIZE)", res.Name, res.Text)
		}
		switch {
		case isCount:
			r.Cards = max(r.Cards, int(count))
			continue
		case res.Name == "gpu_share":
			if sane := amount >= 0 && amount < 1<<62; !sane {
				return r, nil, nonsensef("gpu_share=%s is not a size", res.Text)
			}
			r.ShareBytes = uint64(math.Ceil(amount))
			continue
		case isModel && count > 0:
			if r.Booked == nil {
				r.Booked = map[string]int{}
			}
			r.Booked[model], booked = int(count), booked+int(count)
		case res.Name == "gpu_model":
			if res.IgnoresCase() {
				res.Text = strings.ToLower(res.Text)
			}
			if r.Accepts, err = gridengine.ParsePattern(res.Text); err != nil {
				return r, nil, nonsensef("gpu_model: %w", err)
			}
		case figures[res.Name] != nil && res.Number > 0:
			*figures[res.Name] = &res.Number
		default:
			continue
		}
		described = append(described, res.Name+"="+res.Text)
	}

	switch {
	case r.Cards > 0 && r.ShareBytes > 0:
		err = nonsensef("the job asks for both %s and gpu_share: ask for whole cards or for a slice", names.Consumable)
	case r.Cards > 0 && booked > r.Cards:
		err = nonsensef("the job asks for %d cards by model, but for %s=%d in all", booked, names.Consumable, r.Cards)
	case r.ShareBytes > 0 && booked > 1:
		err = nonsensef("the job asks for %d cards by model, but a slice lies on one", booked)
	}
	return r, described, err
}
