//go:build cluster

package cell

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func (c *cell) show(node string) string { return c.nodes[node].Run("show") }

func (c *cell) orders(node string) string {
	return c.run("env", "SGE_SINGLE_LINE=1", "sh", "-c", "qconf -se $0 | grep ^complex_values | grep -o 'gpu_drain=[^,]*' || :", node)
}

func TestDrainFromTheMaster(t *testing.T) {
	c := newCell(t, "t4x2", "a100x2", "no-gpu")
	require.Contains(t, c.try(rig.Binary, "drain", "--host", "node1").Stderr, "lacks the complex gpu_drain: run gpusensor setup --apply")
	before := c.dump()
	c.setup("--assign")
	require.Contains(t, c.user(rig.Binary, "drain", "--host", "node1").Stderr, "user1 is not a manager")
	require.Contains(t, c.try(rig.Binary, "drain", "--host", "node1,node9").Stderr, `"node9" is not an execution host`)
	require.Contains(t, c.try(rig.Binary, "drain", "2", "--host", "node1").Stderr, `no GPU "2" on node1.cell.test (it has: 0, 1)`)
	require.Empty(t, c.orders("node1"))

	const reason = `fan, "rattles" = 100%; $(x) a/b:c`
	require.Contains(t, c.run(rig.Binary, "drain", "0", "--host", "node1", "--reason", reason), "node1.cell.test: confirmed: gpu 0 ("+uuid(0)+") is drained")
	require.Regexp(t, `drained .*\n +by root at 20\S+Z: \Q`+reason, c.show("node1"))
	require.Regexp(t, `node1.cell.test +0 +t4 +drained .* by root at 20\S+Z: fan`, c.user(rig.Binary, "cluster").Stdout)
	require.Equal(t, uuid(1), c.devicesFor("-l", "gpu=1,gpu.t4=1"))
	require.Contains(t, c.nodes["node1"].Try("undrain", "0").Stderr, "stays drained by an order in qmaster")
	require.Regexp(t, noChange, c.setup())

	// A re-imaged node has lost all of its files.
	c.signalExecd("node1", "TERM")
	c.shell("while pgrep -f '^sge_execd' | grep -qx $(cat spool/execd/node1/execd.pid); do sleep 0.1; done")
	for _, dir := range []string{"state", "run"} {
		require.NoError(t, os.RemoveAll(c.nodes["node1"].Path(dir)))
	}
	c.on("node1", "sh", "-c", "sge_execd >/dev/null 2>&1")
	rig.AwaitText(t, "from the running sensor", func() string { return c.show("node1") })
	require.NotContains(t, c.show("node1"), "gpu.t4=2")
	rig.AwaitText(t, reason, func() string { return c.show("node1") })

	c.killQmaster()
	rig.AwaitText(t, "cannot reach qmaster", func() string { return rig.Read(c.nodes["node1"].Path("log")) })
	require.Contains(t, c.show("node1"), reason)
	c.startQmaster()
	require.Contains(t, c.orders("node1"), "gpu_drain=1/drain:"+uuid(0))

	c.shell(`printf 'group_name @rack\nhostlist node1 node2 node3\n' >group; qconf -Ahgrp group`)
	c.nodes["node2"].Run("drain", "0")
	c.nodes["node2"].Change("gpu 1 xid=79")
	c.awaitValue("node2", "gpu.1.state=failed")
	c.awaitValue("node1", "gpu_status=ok")
	for node := range c.nodes { // each registers with the new qmaster in its own time
		rig.AwaitText(t, "load_avg=", func() string { return c.run("env", "SGE_SINGLE_LINE=1", "qconf", "-se", node) })
	}
	out := c.run(rig.Binary, "undrain", "--host", "@rack")
	require.Contains(t, out, "node3.cell.test has no GPU\n")
	require.Len(t, linesWith(out, "confirmed: every card is undrained"), 2)
	require.NotContains(t, out, "stays")
	require.Regexp(t, `node1.cell.test: this ends the order for `+uuid(0)+` by root at \S+: fan`, out)
	require.Contains(t, c.user(rig.Binary, "cluster").Stdout, "\na100   2      2 free\nt4     2      2 free\n")
	require.Empty(t, c.orders("node1")+c.orders("node2"))

	c.run(rig.Binary, "drain", "--host", "node2")
	c.run(rig.Binary, "undrain", "1", "--host", "node2")
	c.nodes["node2"].Change("gpu 1 xid=48")
	c.awaitValue("node2", "gpu.1.state=failed")
	require.NoError(t, os.RemoveAll(c.nodes["node2"].Path("state")))
	c.killSensor("node2")
	rig.AwaitText(t, " drained ", func() string { return c.show("node2") })
	require.Regexp(t, `\n1 +a100 +failed`, c.show("node2"), "an old undrain clears no new fault")

	require.Contains(t, c.run(rig.Binary, "setup", "--undo", "--apply"), "the drains that were ordered for node2.cell.test end")
	require.Equal(t, before, c.dump())
}

func TestDrainSaysWhenAHostHasNotConfirmed(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.configure("per_device = false")
	c.setup()
	c.run("qconf", "-dh", "node2")
	c.signalSensor("node1", "STOP")
	r := c.try(rig.Binary, "drain", "1", "--host", "node1,node2", "--wait", "2s")
	c.signalSensor("node1", "CONT")
	require.Equal(t, 1, r.Status)
	require.Contains(t, r.Stdout, "node1.cell.test has not yet confirmed: no word within 2s")
	require.Contains(t, r.Stdout, "node2.cell.test has not yet confirmed: it may not ask qmaster (run qconf -as node2.cell.test)")
	c.run("qconf", "-as", "node2")
	for node := range c.nodes {
		c.awaitValue(node, "gpu=1")
		require.Regexp(t, `\n1 +t4 +drained`, c.show(node))
	}
	require.Contains(t, c.try(rig.Binary, "drain", "7", "--host", "node1").Stdout, "it has no GPU 7 now")
}

func TestManagersAtOnceLoseNoOrder(t *testing.T) {
	c := newCell(t, "h100x8")
	c.setup()
	// A manager was killed while holding the lock, and setup has a value to put right in the same list.
	c.shell("qconf -mattr exechost complex_values gpu_drain_lock=dead global; qconf -mattr exechost complex_values gpu_mem=1G node1")
	script := rig.Binary + " setup --apply >setup.out &"
	for card := range 8 {
		script += fmt.Sprintf("\n%s drain %d --host node1 --reason r%[2]d &", rig.Binary, card)
	}
	require.Len(t, linesWith(c.shell(script+"\nwait"), "confirmed"), 8)
	require.Equal(t, 8, strings.Count(c.orders("node1"), "/drain:"))
	require.NotContains(t, c.run("qconf", "-se", "global"), "lock")
	require.Contains(t, c.run(rig.Binary, "doctor"), "no problem found")
}
