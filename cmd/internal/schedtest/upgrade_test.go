//go:build cluster

package schedtest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
)

func TestUpgradeFromTheReleaseLosesNothing(t *testing.T) {
	c := newCell(t, "h100x8")
	released := releasedBinary(t)
	site := c.dir + "/site-prolog"
	rig.Write(t, site, "#!/bin/sh\necho \"site prolog for $1\"\n", 0o755)
	c.edit("global", "s|^prolog.*|prolog root@"+site+" $job_owner|")
	c.shell(`qconf -sq all.q | sed 's/^qname.*/qname own.q/; s|^prolog.*|prolog sgeadmin@` + site + ` $queue|' >queue; qconf -Aq queue`)
	before := c.dump()
	binary := c.install(released)
	c.run(binary, "setup", "--apply", "--assign", "--config", c.settings)

	var running []job
	// Each stage leaves a job running, whose card no later one may get.
	works := func(stage string) {
		t.Helper()
		next := uuid(len(running))
		require.Equal(t, next, c.devicesFor("-q", "own.q", "-l", "gpu=1,h_vmem=50M"), stage)
		require.Empty(t, c.devicesFor("-l", "h_vmem=50M"), stage)
		j := c.submit("-q", "all.q", "-l", "gpu=1")
		require.Equal(t, next, j.started().devices, stage)
		require.Len(t, linesWith(j.output(), "site prolog for user1"), 1, stage)
		running = append(running, j)
	}
	works("the release")

	c.install(rig.Binary)
	works("a new binary beside the old sensor")

	c.run("touch", "sge/default/common/gpusensor/sensor")
	rig.AwaitText(t, `"listens":true`, func() string { return rig.Read(c.nodes["node1"].Path("run/snapshot.json")) })
	works("the new sensor behind the prolog")
	require.Contains(t, c.try(binary, "doctor").Stdout, "through the prolog of version 0.1")
	c.requirePrologTrustsNoDirectory(running[0])
	c.run("qconf", "-dh", "node1")
	require.Empty(t, c.devicesFor(), "a CPU job needs no qstat")
	c.run("qconf", "-ah", "node1")

	c.run(binary, "setup", "--apply")
	require.NotContains(t, c.dump(), "gpusensor/prolog")
	works("shepherd_cmd")
	require.Equal(t, "no problem found: 1 of 1 hosts have GPUs\n", c.run(binary, "doctor"))

	c.awaitValue("node1", "gpu_free=4")
	c.finish(running...)
	c.awaitValue("node1", "gpu_free=8")
	c.requireNoQueueInError()
	c.run(binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}

func TestDocumentedMoveFromAHandMadeProlog(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	prolog := c.dir + "/gpu-prolog"
	rig.Write(t, prolog, "#!/bin/sh\necho CUDA_VISIBLE_DEVICES=7 >>$SGE_JOB_SPOOL_DIR/environment\n", 0o755)
	c.addComplex("ngpus ngpus INT <= YES JOB 0 0")
	c.shell("qconf -mattr exechost complex_values ngpus=2 node1 node2; qconf -mattr queue prolog sgeadmin@" + prolog + " all.q")
	c.configure(documented(t, "migrating.md", "consumable"), `visible_devices = "index"`)
	c.setup()
	require.Equal(t, "7", c.devicesFor("-l", "ngpus=1"))

	c.shell(documented(t, "migrating.md", "qmod -d"))
	steps, _, _ := strings.Cut(documented(t, "migrating.md", "prolog NONE"), "qrsh")
	c.shell(strings.ReplaceAll(steps, "gpusensor", rig.Binary))
	require.Equal(t, []string{"0", "7"}, []string{c.devicesFor("-l", "ngpus=1,h=node1"), c.devicesFor("-l", "ngpus=1,h=node2")})
	require.Contains(t, c.setup("--assign"), "the prolog "+prolog+" mentions CUDA_VISIBLE_DEVICES")
}

// Setting SGE_JOB_SPOOL_DIR twice, once behind a newline in a name, lets a submitter point a prolog at any directory.
func (c *cell) requirePrologTrustsNoDirectory(victim job) {
	dir := victim.spooled("")
	look := func() string { return c.shell("cd " + dir + "; ls; cat environment gpusensor.grant") }
	before := look()
	for _, request := range []string{"gpu=1", "gpu=1,h_vmem=50M"} {
		forger := c.submit("-l", request, "-v", "SGE_JOB_SPOOL_DIR="+dir, "-v", "B\nSGE_JOB_SPOOL_DIR="+dir)
		require.NotContains(c.t, rig.AwaitText(c.t, "directory of", forger.output), "started")
		c.run("qdel", forger.id)
	}
	require.Equal(c.t, before, look())
}
