//go:build cluster

package cell

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestFirstPlanShowsAllThatWillHappen(t *testing.T) {
	c := newCell(t, "desktop", "h100x8", "no-gpu")
	c.nodes["node2"].Change("gpu 7 display=1")
	c.addComplex("gpu gpu INT <= YES JOB 0 0")
	c.shell("qconf -mattr exechost complex_values gpu=4 node1; qconf -mattr exechost complex_values gpu=6 node2")
	plan := c.run(rig.Binary, "setup", "--config", c.settings, "--assign", "--jsv", "--rank", "pack")
	preface, steps, _ := strings.Cut(plan, "# make the folder")
	for _, words := range []string{
		"every qsub", "load_formula, which holds for all jobs, goes from np_load_avg to", "the urgency of gpu",
		"if it has GPUs, every job starts through gpusensor's shepherd_cmd", "node1.cell.test: if it has GPUs, your gpu=4 in complex_values is replaced",
	} {
		require.Contains(t, preface, words)
	}
	require.Contains(t, steps, "set its shepherd_cmd "+c.dir+"/sge/default/common/gpusensor/sge_shepherd\n")
	require.Contains(t, steps, "set its complex_values gpu=...,")
	require.NotContains(t, plan, "gpu=0")

	done := c.setup("--assign", "--jsv", "--rank", "pack")
	require.Contains(t, done, "node2.cell.test keeps your capacity gpu=6, though its cards come to 8")
	require.Regexp(t, `complex_values +(slots=\d+,)?gpu=6,.*gpu_per_slot=6,`, c.dump())
	require.Contains(t, c.run(rig.Binary, "doctor"), "note: node2.cell.test keeps your capacity gpu=6")
	require.Contains(t, done, "node1.cell.test: gpu 0 (p400) is much weaker than the rtx4080super beside it")
	require.Contains(t, done, "node2.cell.test: gpu 7 (h100) drives a display")
	c.configure(strings.TrimPrefix(linesWith(done, "exclude = ")[0], "#"))
	c.awaitValue("node1", "gpu_total=1")
	c.awaitValue("node2", "gpu_total=6") // the simulated hosts share their UUIDs
	require.NotContains(t, c.setup(), "exclude")
}

func TestSetupRemembersItsFlags(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	before := c.dump()
	c.setup("--hosts", "node1", "--assign", "--jsv", "--rank", "spread")
	c.run(rig.Binary, "setup", "--apply")
	require.Equal(t, uuid(0), c.devicesFor("-l", "gpu=1,h=node2"))
	require.Equal(t, []string{"node2"}, c.placed("-l gpu=2,h=node2"))
	require.Contains(t, c.user("qsub", "-b", "y", "-l", "gpu=3", "true").Stderr, "can never be met")

	running := c.submit("-l", "gpu=1,h=node2")
	running.started()
	c.setup("--assign=false", "--hosts", "node2")
	require.Regexp(t, noChange, c.setup())
	require.Equal(t, "unset", c.devicesFor("-l", "gpu=1,h=node2"))
	require.Equal(t, uuid(0), c.devicesFor("-l", "gpu=1,h=node1"))
	running.finish()

	c.setup("--assign=false", "--jsv=false")
	require.Regexp(t, noChange, c.setup())
	require.NotRegexp(t, `sge_shepherd|jsv$`, c.dump())
	require.NoFileExists(t, c.dir+"/sge/default/common/sge_request")
	require.Equal(t, "unset", c.devicesFor("-l", "gpu=1,h=node1"))
	require.Contains(t, c.run(rig.Binary, "doctor"), "no problem found")
	c.requireNoQueueInError()
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}

func TestTwoSetupsAtOnce(t *testing.T) {
	c := newCell(t, "t4x2")
	before := c.dump()
	setup := rig.Binary + " setup --apply --config " + c.settings
	out := c.shell(setup + " --assign & sleep 1; setpriv --reuid sgeadmin --regid sgeadmin --clear-groups " + setup + " --rank pack; wait $!")
	require.Contains(t, out, "for another run of setup or manage to end")
	require.Regexp(t, noChange, c.setup("--assign", "--rank", "pack"))
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}

// The cell has classic spooling, which stores every load value in a text file.
func TestQmasterRestartsWithAllThatTheSensorReports(t *testing.T) {
	c := newCell(t, "h100x8", "mig", "desktop")
	c.configure("share = true", `legacy = ["soge", "ogs", "cuda"]`)
	c.setup("--assign", "--jsv", "--rank", "pack")
	c.nodes["node3"].Change(`gpu 0 name="a=b, c\x5c"`)
	c.nodes["node1"].Run("drain", "0", "--reason", `a=b, "c" [d] #e \`)
	c.awaitValue("node1", "gpu.0.state=drained")
	c.run(rig.Binary, "drain", "--host", "node1,node2,node3", "1", "--reason", strings.Repeat("=", 200))
	c.run(rig.Binary, "drain", "--host", "node1,node2,node3", "1", "--reason", "stores the values that name the drain")
	before := c.dump()
	c.killQmaster()
	c.startQmaster()
	require.NotContains(t, rig.Read(c.dir+"/spool/qmaster/messages"), "error reading file")
	require.ElementsMatch(t, strings.Split(before, "\n"), strings.Split(c.dump(), "\n"))
}

// execd compares versions, and a configuration that was only added has the same as one that does not exist.
func TestExecdLearnsThatItsLocalConfigurationHasGone(t *testing.T) {
	c := newCell(t, "t4x2")
	c.run("qconf", "-dconf", "node1.cell.test")
	before := c.dump()
	c.setup("--assign")
	require.Equal(t, uuid(0), c.devicesFor("-l", "gpu=1"))
	require.Contains(t, c.setup("--assign=false"), "qconf -dconf node1")
	require.Equal(t, "unset", c.devicesFor("-l", "gpu=1"))
	c.requireNoQueueInError()

	c.leaveBehind()
	require.Contains(t, c.run(rig.Binary, "setup", "--undo", "--apply"), "the sensor runs once more")
	require.Equal(t, before, c.dump())
}
