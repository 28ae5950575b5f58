package cluster

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func host(name, load string, values ...string) string {
	text := fmt.Sprintf("<host name='%s'>\n<hostvalue name='load_avg'>%s</hostvalue>\n", name, load)
	for _, value := range values {
		name, value, _ := strings.Cut(value, "=")
		text += fmt.Sprintf("   <resourcevalue name='%s' dominance='hl'>%s</resourcevalue>\n", name, value)
	}
	return text + "</host>\n"
}

func TestHostsWithoutPerCardValues(t *testing.T) {
	hosts, err := Read(host("cpu", "0.1", "gpu_status=no_gpu", "gpu_total=0.000000") +
		host("terse", "0.1", "gpu_status=degraded", "gpu_total=2.000000", "gpu.t4=0.000000", "gpu_capacity=gpu=1;gpu.t4=1") +
		host("dead", "-", "gpu_total=1.000000", "gpu.license=1.000000", "gpu.a100=1.000000"))
	require.NoError(t, err)
	require.Equal(t, []Card{
		{Host: "terse", Status: "degraded", Model: "t4"}, {Host: "terse", Status: "degraded"},
		{Host: "dead", Status: Silent, Model: "a100", State: Silent},
	}, List(hosts, Filter{}).Cards)
}

func TestFreeIsWhatTheSchedulerWouldHandOut(t *testing.T) {
	const queue = "<queue name='q'><queuevalue name='slots'>8</queuevalue></queue></host>"
	node := func(name, cards string, values ...string) string {
		values = append(values, "gpu_status=ok", "gpu_total=2", "gpu_capacity=ngpus:2", "gpu.a100=2", "gpu_cards=0+1:a100:"+cards)
		return strings.NewReplacer("</host>", queue, "'ngpus' dominance='hl'", "'ngpus' dominance='hc'").Replace(host(name, "0.1", values...))
	}
	const small, large = "40000000000:8:1:1:1:whole", "80000000000:8:1:1:1:whole:85899345920"
	both := []string{"gpu.0.model=a100", "gpu.0.state=free", "gpu.1.model=a100", "gpu.1.state=free"}
	hosts, err := Read(node("booked", small, append(both, "ngpus=1")...) +
		node("keeps", small, append(both, "ngpus=2", "gpu_kept_for=7")...) +
		node("full", small, append(both, "ngpus=2", "slots=0")...) +
		node("terse", large, "ngpus=2", "gpu_free=1"))
	require.NoError(t, err)

	var reasons []string
	for _, c := range List(hosts, Filter{}).Cards[:6] {
		reasons = append(reasons, c.Reason)
	}
	require.Equal(t, []string{
		"", "the scheduler has ngpus=1 left: the rest is booked, or above the host's capacity",
		"kept for job 7", "kept for job 7", "all of its slots are in use", "all of its slots are in use",
	}, reasons)
	var table strings.Builder
	require.NoError(t, ListFree(hosts, Filter{}).WriteTable(&table))
	require.Equal(t, `WHAT  MEMORY    FREE  MOST ON ONE HOST  ASK FOR ONE WITH                        HOSTS
a100  74.5 GiB  1     1                 qsub -l ngpus=1,gpu.a100=1,gpu_mem=80G  terse
a100  37.3 GiB  1     1                 qsub -l ngpus=1,gpu.a100=1              booked
`, table.String())
	require.Len(t, ListHosts(hosts, Filter{}, true).Rows, 2)
}

func TestShortCountCanBeSpentOnAnyModel(t *testing.T) {
	hosts, err := Read(strings.Replace(host("mixed", "0.1", "gpu_status=ok", "gpu_capacity=gpu:2", "gpu=1", "gpu.t4=1", "gpu.l40s=1",
		"gpu.0.model=t4", "gpu.0.state=free", "gpu.1.model=l40s", "gpu.1.state=free"), "</host>", "<queue name='q'><queuevalue name='slots'>8</queuevalue></queue></host>", 1))
	require.NoError(t, err)
	require.Len(t, ListFree(hosts, Filter{}).Offers, 2)
	require.Equal(t, free, List(hosts, Filter{Model: "l40s"}).Cards[0].State)
	require.Equal(t, 1, ListHosts(hosts, Filter{}, true).Rows[0].Free)
}

// BenchmarkThousandHosts is all that the command does besides waiting for qhost.
func BenchmarkThousandHosts(b *testing.B) {
	values := []string{"gpu_status=ok"}
	for i := range 50 { // as many as Grid Engine's own and the rest of ours
		values = append(values, fmt.Sprintf("other%d=1.000000", i))
	}
	for i := range 8 {
		for field := range strings.FieldsSeq("model=h100 uuid=GPU-a0000000-5151-4a4a-8b8b-000000000000 state=free util=30.000000 " +
			"mem_util=1.000000 temp=30.000000 power=70.300000 procs=0.000000 mem_total=79.647G mem_free=79.180G mem_used=0.000") {
			values = append(values, fmt.Sprintf("gpu.%d.%s", i, field))
		}
	}
	qhost := strings.Repeat(host("node.example.org", "0.1", values...), 1000)
	for b.Loop() {
		hosts, err := Read(qhost)
		require.NoError(b, err)
		inv := List(hosts, Filter{})
		require.Len(b, inv.Cards, 8000)
		require.NoError(b, inv.WriteTable(io.Discard))
	}
}
