package shepherd

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/sensor"
)

func TestVariables(t *testing.T) {
	pair := func(change func(*spool.Grant)) spool.Grant {
		g := spool.Grant{Grant: sensor.Grant{Devices: []string{"GPU-a", "GPU-b"}}, Places: []spool.Place{{Index: new(2)}, {Index: new(5)}}, Consumable: "ngpus"}
		change(&g)
		return g
	}
	plain := pair(func(*spool.Grant) {})
	for name, c := range map[string]struct {
		grant spool.Grant
		ids   string
		want  []string
	}{
		"UUIDs": {plain, "", []string{
			"CUDA_VISIBLE_DEVICES=GPU-a,GPU-b", "APPTAINERENV_CUDA_VISIBLE_DEVICES=GPU-a,GPU-b", "SINGULARITYENV_CUDA_VISIBLE_DEVICES=GPU-a,GPU-b",
			"NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-b", "SGE_GPU=2,5", "SGE_HGR_ngpus=2 5",
		}},
		"the job's choice": {plain, "Index", []string{"CUDA_VISIBLE_DEVICES=2,5", "APPTAINERENV_CUDA_DEVICE_ORDER=PCI_BUS_ID", "NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-b"}},
		"over the site's":  {pair(func(g *spool.Grant) { g.ByIndex = true }), "uuid", []string{"CUDA_VISIBLE_DEVICES=GPU-a,GPU-b"}},
		"fenced":           {pair(func(g *spool.Grant) { g.Fenced = true }), "index", []string{"CUDA_VISIBLE_DEVICES=0,1", "SGE_GPU=0,1"}},
		"a card is lost":   {pair(func(g *spool.Grant) { g.Places[1].Index = nil }), "index", []string{"CUDA_VISIBLE_DEVICES=GPU-a,GPU-b", "SGE_GPU=GPU-a,GPU-b"}},
		"a strange UUID":   {pair(func(g *spool.Grant) { g.Devices[0] = "'\n$(x)" }), "", []string{"CUDA_VISIBLE_DEVICES=____x_,GPU-b"}},
		"none":             {spool.Grant{}, "index", []string{"CUDA_VISIBLE_DEVICES=", "NVIDIA_VISIBLE_DEVICES=void", "SGE_GPU="}},
	} {
		require.Subset(t, Variables(c.grant, c.ids), c.want, name)
	}
}
