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
		host("dead", "-", "gpu_total=1.000000", "gpu.a100=1.000000"))
	require.NoError(t, err)
	require.Equal(t, []Card{
		{Host: "terse", Status: "degraded", Model: "t4"}, {Host: "terse", Status: "degraded"},
		{Host: "dead", Status: Silent, Model: "a100", State: Silent},
	}, List(hosts, Filter{}).Cards)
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
