package why

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
	"gpusensor/sensor/sensortest"
)

// admit is what the node's sensor does with a job.
func (n *node) admit(job sge.Job) (sensor.Grant, bool) {
	s := n.snapshot()
	w, err := request.Interpret(request.Job{Resources: job.Resources, Slots: job.Slots, Parts: n.parts}, n.settings, s.Offer)
	if err != nil || w.Empty() {
		return sensor.Grant{}, false
	}
	g, err := alloc.Choose(s, w.Need)
	return g, err == nil
}

func drawRequest(t *rapid.T) string {
	one := func(label string, of ...string) string { return rapid.SampledFrom(of).Draw(t, label) }
	count := rapid.IntRange(1, 5).Draw(t, "count")
	requests := []string{one("amount", fmt.Sprint("gpu=", count), fmt.Sprint("gpu=", count), "gpu=0.25", "gpu=1.5", "gpu_per_slot=0.5", "gpu_per_slot=1",
		"gpu_share=10g", "gpu_share=30G", "gpu_share=80G", fmt.Sprint("gpu_mig.1g.10gb=", count), "gpu_mig.1g.10gb_me=1", "gpu_mig.3g.40gb=1")}
	for range rapid.IntRange(0, 2).Draw(t, "more") {
		requests = append(requests, one("kind", "gpu.t4=1", "gpu.a100=2", "gpu.h100=1", "gpu_model=*100*", "gpu_model=t4|l40s", "gpu_mem=40g", "gpu_mem=80g", "gpu_mem=80G",
			"gpu_cc=8.9", "gpu_tflops=19.5", "gpu_mem_bw=1555.2", "gpu_score=174.1", "gpu_share=5G"))
	}
	return one("parallel", "", "", "-pe smp 3 ") + strings.Join(requests, ",")
}

func TestWhyAndAdmissionCannotDisagree(t *testing.T) {
	outcomes := map[string]int{}
	sensortest.Seeded(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *node {
			return newNode(rapid.Bool().Draw(t, "share"), rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(kinds))), 1, 6).Draw(t, "cards")...)
		}), 1, 3).Draw(t, "nodes")
		c := newCell(nodes...)
		someAdmit := func(job sge.Job) bool {
			return slices.ContainsFunc(nodes, func(n *node) bool { _, ok := n.admit(job); return ok })
		}
		var jobs []sge.Job
		var possible []bool
		for range 12 {
			jobs = append(jobs, c.job(drawRequest(t)))
			possible = append(possible, someAdmit(jobs[len(jobs)-1]))
		}
		idle := make([]node, len(nodes))
		for i, n := range nodes {
			idle[i] = *newNode(n.settings.Policy.Share)
			idle[i].parts, idle[i].reading.Devices = n.parts, slices.Clone(n.reading.Devices)
			for _, job := range jobs[:rapid.IntRange(0, 5).Draw(t, "running")] {
				if g, ok := n.admit(job); ok {
					n.hold("user1", g)
				}
			}
			switch d := &n.reading.Devices[0]; rapid.IntRange(0, 3).Draw(t, "trouble") {
			case 2:
				d.Health.RemapFailed = true
			case 3:
				n.claims.Drains[d.UUID] = sensor.Drain{}
			}
		}
		require.NoError(t, c.Read())

		for i, job := range jobs {
			v, err := c.Judge(job)
			require.NoError(t, err)
			require.Equal(t, possible[i], v.Never == "", "%s: %s", v.ask.options(), v.Never)
			for j, h := range c.hosts {
				_, admitted := nodes[j].admit(job)
				require.Equal(t, admitted, c.serves(v.ask, h, h.now()), "%s on %s as it stands", v.ask.options(), h.Name)
				outcomes[fmt.Sprint(possible[i], admitted)]++
			}
			if v.Never != "" {
				require.NotEmpty(t, v.Nearest, v.ask.options())
				require.True(t, slices.ContainsFunc(idle, func(n node) bool { _, ok := n.admit(c.job(v.Nearest)); return ok }), v.String())
			}
		}
	})
	require.Len(t, outcomes, 3, "never, later and now")
}

func TestNearestRequest(t *testing.T) {
	c := newCell(newNode(false, slices.Repeat([]string{"h100"}, 8)...), newNode(false, "t4", "t4", "a100"))
	require.NoError(t, c.Read())
	for request, want := range map[string]string{
		"gpu=9":                     "the largest host has 8 cards; -l gpu=8",
		"gpu=1,gpu_mem=80G":         "; ",
		"gpu=1,gpu_model=H100":      "; ",
		"gpu=1,gpu_mem=200g":        "the most for gpu_mem is 80G; -l gpu=1,gpu_mem=80G",
		"gpu=1,gpu_cc=10":           "the most for gpu_cc is 9; -l gpu=1,gpu_cc=9",
		"gpu=1,gpu_cuda=13":         "no host's driver runs CUDA 13; -l gpu=1,gpu_cuda=12.4",
		"gpu=1,gpu_total=9":         "no host has gpu_total=9; -l gpu=1",
		"gpu=1,gpu.A100=1":          "no host has the model of gpu.A100=1 (known: a100, h100, t4); -l gpu=1,gpu.a100=1",
		"gpu=1,gpu_model=a10":       "no host has the model of gpu_model=a10 (known: a100, h100, t4); -l 'gpu=1,gpu_model=*a100*'",
		"gpu=3,gpu.t4=3":            "no one host has 3 such cards; -l gpu=2,gpu.t4=2",
		"gpu=1,gpu.t4=1,gpu_cc=8":   "no card meets all of that; -l gpu=1,gpu.t4=1,gpu_cc=7.5",
		"gpu.t4=2":                  "that books cards by model, but would get none: add gpu=2; -l gpu=2,gpu.t4=2",
		"gpu=0.5":                   "no host shares its cards; -l gpu=1",
		"gpu_share=10G":             "no host offers slices; -l gpu=1,gpu_mem=10G",
		"gpu_mig.3g.40gb=1":         "no host has the MIG profile of gpu_mig.3g.40gb (known: none); -l gpu=1",
		"-pe mpi 12 gpu_per_slot=1": "all hosts together have such cards for 11 slots; -pe mpi 11 -l gpu_per_slot=1",
		"-pe mpi 11 gpu_per_slot=1": "; ",
		"-pe smp 2- gpu_per_slot=1": "; ",
		"-pe mpi 99 gpu=8":          "; ",
	} {
		v, err := c.Judge(c.job(request))
		require.NoError(t, err)
		require.Equal(t, want, v.Never+"; "+v.Nearest, request)
	}
}

func TestCardThatCannotBeReadMayBeAnything(t *testing.T) {
	n := newNode(false, "t4", "h100")
	n.reading.Devices[1] = sensor.Device{Index: 1, Identity: n.reading.Devices[1].Identity, Lost: "fell off the bus"}
	c := newCell(n)
	lines, err := c.ExplainRequest(c.job("gpu=1,gpu_mem=80g"))
	require.NoError(t, err)
	require.Equal(t, []string{"It waits for:", "  failed        n1 gpu 1: fell off the bus"}, lines[1:])
}

func TestCardWithoutMemoryOfItsOwn(t *testing.T) {
	n := newNode(false, "t4")
	n.reading.Devices[0].Memory = nil
	c := newCell(n)
	lines, err := c.ExplainRequest(c.job("gpu=1"))
	require.NoError(t, err)
	require.Contains(t, lines[1], "Such cards are free on n1")
}

func TestCorrections(t *testing.T) {
	c := newCell(newNode(true, "t4"), newNode(false, "l40s", "a100"))
	require.NoError(t, c.Read())
	added := func(options string) string { return sge.JoinRequests(c.Corrections(c.job(options))) }
	require.Equal(t, "gpu_model=t4|L40S", Text(c.Corrections(c.job("gpu=1,gpu_model=t4|L40S"))), "people are shown what they typed")
	for options, want := range map[string]string{
		"gpu.t4=2,gpu.a100=1": "gpu=3", "gpu=0,gpu.t4=0.5": "gpu=0.5", "-pe smp 4 gpu.t4=2": "gpu=2",
		"gpu=1,gpu.t4=2": "", "gpu_share=1G,gpu.t4=1": "", "gpu_per_slot=1,gpu.t4=1": "", "gpu.t4=0": "",
		"gpu_mem=1G": "gpu=1", "gpu_cc=8,gpu_model=T4": "gpu=1", "gpu=0,gpu_mem=1G": "", "gpu,gpu_cc=8": "", "gpu_cuda=12": "", "gpu_share=1G,gpu_cc=8": "",
		"gpu=1,gpu_model=t4|L40S": "gpu_model=t4|L40S|L40S+*|*+L40S|*+L40S+*", "gpu=1,gpu_model=*l40s*": "", "gpu=1,gpu_model=!l40s": "",
	} {
		require.Equal(t, want, added(options), options)
	}
	c.Complexes.Rows = c.Complexes.Rows.With("gpu", "gpu g INT <= YES YES 0 0")
	require.Equal(t, []string{"gpu=0.333333", "", ""}, []string{added("-pe smp 3 gpu.t4=1"), added("-pe smp 2-4 gpu.t4=1"), added("g=1,gpu.t4=1")})
}

func TestSitesOwnConsumableIsNoModel(t *testing.T) {
	n := newNode(false, "t4")
	c := newCell(n)
	c.Complexes.Rows = c.Complexes.Rows.With("gpu.license", "gpu.license gl INT <= YES YES 0 0")
	require.NoError(t, c.Read())
	_, missing := c.missingCount(c.job("gl=1"))
	require.False(t, missing)
	v, err := c.Judge(c.job("gpu=1,gl=1"))
	require.NoError(t, err)
	require.Empty(t, v.Never)
	_, admitted := n.admit(c.job("gpu=1,gl=1"))
	require.True(t, admitted)
}
