//go:build cluster

package cell

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestUpgradeFromTheReleaseLosesNothing(t *testing.T) {
	c := newCell(t, "h100x8")
	c.configure("share = true")
	c.run("qconf", "-mattr", "queue", "slots", "16", "all.q")
	before := c.dump()
	binary := c.install(binaryOf(t, version02))
	c.run(binary, "setup", "--apply", "--assign", "--jsv", "--config", c.settings)

	// Each stage leaves a whole card and a share running, which no later job may get.
	var running []job
	whole, shared := map[string]bool{}, map[string]int{}
	works := func(stage string) {
		t.Helper()
		require.Empty(t, c.devicesFor("-l", "h_vmem=50M"), stage)
		one := c.submit("-l", "gpu=1")
		card := one.started().devices
		require.Regexp(t, "^GPU-[^,]*$", card, stage)
		require.False(t, whole[card] || shared[card] > 0, stage)
		whole[card] = true
		share := c.submit("-l", "gpu_share=30G")
		card = share.started().devices
		shared[card]++
		require.False(t, whole[card] || shared[card] > 2, stage)
		running = append(running, one, share)
	}
	works("the release")

	c.install(rig.Binary)
	works("a new binary beside the old sensor")

	c.killSensor("node1")
	c.awaitValue("node1", "gpu_kept_for=none")
	works("the new sensor behind the old launchers")
	require.Contains(t, c.try(binary, "doctor").Stdout, "nothing runs gpusensor manage")

	require.Contains(t, c.run(binary, "setup", "--apply"), "qconf -Arqs")
	works("with the quota")
	require.Equal(t, "no problem found: 1 of 1 hosts have GPUs\n", c.run(binary, "doctor"))

	c.awaitValue("node1", "gpu_free=2")
	rest := c.submit("-l", "gpu=2")
	rest.started()
	require.Empty(t, rest.refusals(), "the quota counts the grants of the release")
	c.finish(append(running, rest)...)
	c.awaitValue("node1", "gpu_free=8")
	rig.AwaitText(t, `"jobs":9`, func() string { return c.run(binary, "usage", "--format", "json") })
	c.requireNoQueueInError()
	c.run(binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}

func TestCellOfTheFirstVersionCanBeUpgradedOrUndone(t *testing.T) {
	t.Parallel()
	for _, upgrade := range []bool{false, true} {
		t.Run(fmt.Sprint("upgrade=", upgrade), func(t *testing.T) {
			c := newCell(t, "t4x2")
			site := c.dir + "/site-prolog"
			rig.Write(t, site, "#!/bin/sh\necho \"site prolog for $1\"\n", 0o755)
			c.edit("global", "s|^prolog.*|prolog root@"+site+" $job_owner|")
			c.shell(`qconf -sq all.q | sed 's/^qname.*/qname own.q/; s|^prolog.*|prolog sgeadmin@` + site + ` $queue|' >queue; qconf -Aq queue`)
			before := c.dump()
			binary := c.install(binaryOf(t, version01))
			c.run(binary, "setup", "--apply", "--assign", "--config", c.settings)
			old := c.submit("-l", "gpu=1")
			require.Equal(t, uuid(0), old.started().devices)

			if upgrade {
				steps := strings.NewReplacer("gpusensor ", binary+" ", "# replace the binary", "cp "+rig.Binary+" new; mv new "+binary+" #")
				c.shell(steps.Replace(rig.Documented(t, "changelog.md", "qmod -d")))
				j := c.submit("-q", "all.q", "-l", "gpu=1")
				require.Equal(t, uuid(1), j.started().devices)
				require.Len(t, linesWith(j.output(), "site prolog for user1"), 1)
				j.finish()
			}
			old.finish()
			c.install(rig.Binary)
			c.run(binary, "setup", "--undo", "--apply")
			require.Equal(t, before, c.dump())
		})
	}
}

func TestDocumentedMoveFromAHandMadeProlog(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	prolog := c.dir + "/gpu-prolog"
	rig.Write(t, prolog, "#!/bin/sh\necho CUDA_VISIBLE_DEVICES=7 >>$SGE_JOB_SPOOL_DIR/environment\n", 0o755)
	c.addComplex("ngpus ngpus INT <= YES JOB 0 0")
	c.shell("qconf -mattr exechost complex_values ngpus=2 node1 node2; qconf -mattr queue prolog sgeadmin@" + prolog + " all.q")
	c.configure(rig.Documented(t, "setup.md", "consumable"), `visible_devices = "index"`)
	c.setup()
	require.Equal(t, "7", c.devicesFor("-l", "ngpus=1"))

	c.shell(strings.ReplaceAll(rig.Documented(t, "setup.md", "prolog NONE"), "gpusensor", rig.Binary))
	require.Equal(t, []string{"0", "7"}, []string{c.devicesFor("-l", "ngpus=1,h=node1"), c.devicesFor("-l", "ngpus=1,h=node2")})
	require.Contains(t, c.setup("--assign"), "node2.cell.test: assignment stays off, since the prolog sgeadmin@"+prolog)
}
