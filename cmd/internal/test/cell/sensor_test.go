//go:build cluster

package cell

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// bareCell runs the binary itself as load_sensor, configured by hand.
func bareCell(t *testing.T, settings []string, hosts ...string) *cell {
	c := newCell(t, hosts...)
	c.settings = c.dir + "/sge/default/common/gpusensor.toml"
	c.configure(settings...)
	c.shell(`{ qconf -sc; HOST=node1 ` + rig.Binary + ` complexes; } >complexes; qconf -Mc complexes
		qconf -mattr exechost complex_values gpu=8,gpu.h100=8 node1`)
	c.edit("global", "s|^load_sensor.*|load_sensor "+rig.Binary+"|")
	c.awaitValue("node1", "gpu_status=ok")
	return c
}

func TestSchedulerPlacesJobsByTheValues(t *testing.T) {
	c := bareCell(t, []string{`timeout = "3s"`, `window = "8s"`}, "h100x8", "t4x2", "no-gpu")
	h100 := c.nodes["node1"]
	h100.Change("gpu 7 util=100 period_ms=4000 duty=30")
	c.run("qconf", "-mattr", "exechost", "complex_values", "gpu=2", "node2")
	c.awaitValue("node2", "gpu_status=ok")
	c.awaitValue("node3", "gpu_status=no_gpu")

	values := c.run("qhost", "-F", "-h", "node1")
	for _, value := range []string{"gpu_model=h100", "gpu_mem=80.000G", "gpu.7.state=free", "gpu_cc=9.0", "gpu_driver=580.65.06"} {
		require.Contains(t, values, value)
	}
	require.NotContains(t, values, "?v:", "a value that does not parse")
	require.Equal(t, []string{"node1", "node1", "node2"}, c.placed("-l gpu=1,gpu.h100=1", "-l gpu=1,gpu.h100=1", "-l gpu=1,gpu_model=t4"))

	for _, fault := range []struct{ cause, status, cure string }{
		{"gpu * remap_failed=1", "degraded", "gpu * remap_failed=0"},
		{"driver hang=*", "hung", "driver hang="},
	} {
		h100.Change(fault.cause)
		c.awaitValue("node1", "gpu_status="+fault.status)
		j := c.submit("-l", "gpu=1,h=node1")
		require.Equal(t, []string{"node1"}, c.placed("-l h=node1"), "a CPU job while %s", fault.status)
		require.Equal(t, "qw", j.state())
		h100.Change(fault.cure)
		j.started()
		j.finish()
	}

	// The cell has its own process table, so the stranger must be started in it.
	c.shell("sleep 600 >/dev/null 2>&1 & echo $! >stranger; echo gpu 0 compute=$!:900 >>" + h100.Path("host"))
	c.awaitValue("node1", "gpu=7")
	all := c.submit("-l", "gpu=8")
	all.waits()
	c.shell("kill $(cat stranger)")
	all.started()

	_, rest, _ := strings.Cut(c.run("qhost", "-F", "gpu.7.util", "-h", "node1"), "gpu.7.util=")
	util, err := strconv.ParseFloat(strings.TrimSpace(rest), 64)
	require.NoError(t, err)
	require.InDelta(t, 30, util, 2)
}

func TestBusyHealthyHostKeepsItsCount(t *testing.T) {
	c := bareCell(t, nil, "h100x8")
	c.edit("scheduler", "s/^max_reservation.*/max_reservation 8/; s/^params.*/params MONITOR=1/; s/^weight_priority.*/weight_priority 1/")
	first := c.submitScript("echo gpu 0-3 compute=$$:900 >>"+c.nodes["node1"].Path("host")+"\n"+jobScript, "-l", "gpu=4,h_rt=300")
	first.started()
	c.awaitValue("node1", "gpu_free=4")
	c.awaitValue("node1", "gpu.3.state=job")

	all := c.submit("-R", "y", "-l", "gpu=8,h_rt=300")
	rig.AwaitText(t, all.id+":1:RESERVING:", func() string { return rig.Read(c.dir + "/sge/default/common/schedule") })

	// From here on no load report arrives, so only the books can start the next job.
	c.edit("global", "s/^load_report_time.*/load_report_time 00:04:00/")
	loads := func() string { return c.shell("qconf -se node1 | sed -n '/^load_values/,/^processors/p'") }
	rig.Await(t, "load reports to stop", func() (bool, string) {
		before := loads()
		c.run("sleep", "3")
		return before == loads(), before
	})
	first.finish()
	all.started()
	require.Contains(t, loads(), "gpu_free=4", "a load report did arrive")
}

func TestJobIsKeptFromEachKindOfDeadCard(t *testing.T) {
	c := newCell(t, "h100x8")
	c.configure(`timeout = "4s"`)
	h := c.nodes["node1"]
	c.setup("--assign")
	h.Change(`gpu 0 timeout=Temperature,Power,Utilization,Samples
		gpu 1 fabric=2
		gpu 2 event=0x4000
		gpu 4 sram_threshold=1
		gpu 5 delay_us=900000
		gpu 7 uncorrected=1 xid=94 xid=13 recovery=5`)
	h.LogXid(4, 3, 79)
	c.shell("sleep 600 >/dev/null 2>&1 & echo gpu 6 compute=$!:900 >>" + h.Path("host"))
	c.awaitValue("node1", "gpu.6.state=busy")
	h.Change("gpu 6 unknown=RunningProcesses")
	c.awaitValue("node1", "gpu_failed=6")

	first, second := c.submit("-l", "gpu=1"), c.submit("-l", "gpu=1")
	require.Equal(t, uuid(7), first.started().devices, "a card with only warnings")
	second.waits()
	h.Change("gpu 1 fabric=3")
	require.Equal(t, uuid(1), second.started().devices)
	c.awaitValue("node1", "gpu.1.state=job")
	third := c.submit("-l", "gpu=1")
	third.waits()
	c.on("node1", rig.Binary, "undrain", "3", "--config", c.settings)
	require.Equal(t, uuid(3), third.started().devices)
}
