//go:build cluster

package cell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// burst releases a short job for each request in one scheduling run, and waits until all have run. It returns the hosts' refusals.
func (c *cell) burst(requests ...string) (refusals []string) {
	c.t.Helper()
	rig.Write(c.t, c.home("short.sh"), "#!/bin/sh\nsleep 3; echo \"ran [$CUDA_VISIBLE_DEVICES]\" >>burst\n", 0o755)
	script := "rm -f burst\n"
	for _, request := range requests {
		script += fmt.Sprintf("qsub -h -cwd -j y -o /dev/null %s short.sh\n", request)
	}
	r := c.user("sh", "-ec", script+"qrls -u user1")
	require.Zero(c.t, r.Status, r.Stderr)
	c.awaitEmptyQueue()
	require.Len(c.t, regexp.MustCompile(`ran \[(GPU|MIG)-`).FindAllString(rig.Read(c.home("burst")), -1), len(requests))
	return linesWith(rig.Read(c.dir+"/spool/qmaster/messages"), "failed on host")
}

func (c *cell) awaitEmptyQueue() {
	c.t.Helper()
	rig.Await(c.t, "the jobs to end", func() (bool, string) {
		left := c.run("qstat", "-u", "*")
		require.NotContains(c.t, left, "Eqw")
		return left == "", left
	})
}

func times(n int, requests ...string) []string { return slices.Repeat(requests, n) }

func TestBurstOfAllKindsIsNotOverbooked(t *testing.T) {
	c := newCell(t, "h100x8", "h100x8")
	for _, node := range c.nodes {
		node.Change("gpu 4-7 absent=1")
	}
	c.configure("share = true")
	c.run("qconf", "-mattr", "queue", "slots", "32", "all.q")
	c.setup("--assign")
	require.Len(t, linesWith(c.shell("SGE_SINGLE_LINE=1 qconf -srqs gpusensor_free"), "limit"), 1, "like hosts share a line")
	require.Empty(t, c.burst(times(6, "-l gpu=1", "-l gpu_share=20G", "-pe smp 2 -l gpu_per_slot=1")...))
}

func TestIdleSharingHostTakesAnyJobAtOnce(t *testing.T) {
	c := newCell(t, "a100x2")
	c.configure("share = true")
	c.setup("--assign")
	offer := func() string {
		return c.run("qhost", "-F", "gpu,gpu_per_slot,gpu_share,gpu.a100,gpu_book_slice", "-xml")
	}
	values := regexp.MustCompile(`<resourcevalue.*`)
	idle := values.FindAllString(offer(), -1)
	require.Len(t, idle, 5)
	for _, request := range times(2, "gpu_share=20G", "gpu=2", "gpu=0.25") {
		r := c.client("qrsh", "-now", "y", "-l", request, "true")
		require.Zero(t, r.Status, request+r.Stderr)
		c.awaitEmptyQueue()
		c.awaitValue("node1", "gpu_free=2")
		require.Equal(t, idle, values.FindAllString(offer(), -1))
	}
}

func TestSharesOfAnySizeOnAMixedHost(t *testing.T) {
	c := newCell(t, "mixed")
	c.configure("share = true")
	c.run("qconf", "-mattr", "queue", "slots", "32", "all.q")
	c.setup("--assign")
	require.Empty(t, c.burst(times(5, "-l gpu_share=50G")...))
	require.Empty(t, c.burst(times(3, "-l gpu_share=79G")...))

	tooLarge := c.submit("-l", "gpu_share=90G")
	tooLarge.waits()
	require.Empty(t, tooLarge.refusals(), "the cards have that much only together")
}

func TestFractionsWhereOnlySomeHostsShare(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.configure()
	rig.Write(t, c.settings, strings.Replace(rig.Read(c.settings), "[hosts.node1]\n", "[hosts.node1]\nshare = true\n", 1), 0o644)
	c.setup("--assign")
	first, second := c.submit("-l", "gpu=0.25,h=node2"), c.submit("-l", "gpu=0.25,h=node1")
	require.Equal(t, []string{uuid(0), uuid(0)}, []string{first.started().devices, second.started().devices})
	c.awaitValue("node1", "gpu_free=1")
	c.awaitValue("node2", "gpu_free=1")
	require.Equal(t, uuid(1), c.devicesFor("-l", "gpu=0.25,h=node2"), "a host that does not share gives it a card to itself")
	c.finish(first, second)
	c.burst(times(12, "-l gpu=0.25")...)
}

func TestInstancesBySizeAndByProfile(t *testing.T) {
	c := newCell(t, "h100x8")
	c.nodes["node1"].Change("gpu 1-7 absent=1")
	c.nodes["node1"].Change("gpu 0 mig=1g.10gb:9728,1g.10gb:9728,1g.10gb:9728,3g.40gb:40192")
	c.setup("--assign")
	require.Empty(t, c.burst(times(5, "-l gpu_mig.1g.10gb=1", "-l gpu_share=9G")...))
	require.Empty(t, c.burst(times(2, "-l gpu_share=30G", "-l gpu_mig.3g.40gb=1")...))
}

func TestRenamedAndLegacyCountsShareOneBook(t *testing.T) {
	c := newCell(t, "t4x2")
	c.configure(`consumable = "ngpus"`, `legacy = ["soge"]`)
	c.setup("--assign")
	require.Empty(t, c.burst(times(2, "-l ngpus=1", "-l gpu.ncuda=1", "-l gpu_per_slot=1")...))
}

func TestQuotaHoldsUpNoJobThatWantsNoCard(t *testing.T) {
	c := newCell(t, "t4x2")
	c.configure("share = true")
	c.setup("--assign")
	c.submit("-l", "gpu_per_slot=1").started()
	c.submit("-l", "gpu_share=14G").started()
	c.awaitValue("node1", "gpu_free=0")
	for _, options := range []string{"-l h_rt=60", "-pe smp 2", "-l gpu=0"} {
		require.Empty(t, c.devicesFor(strings.Fields(options)...), options)
	}
	whole := c.submit("-l", "gpu=1")
	whole.waits()
	require.Empty(t, whole.refusals())
}

func TestVerificationAcceptsEveryWayToAsk(t *testing.T) {
	c := newCell(t, "mig", "mixed")
	c.configure("share = true")
	c.setup("--assign")
	for _, request := range []string{"gpu=1", "gpu=0.25", "gpu_per_slot=1", "gpu_share=1M", "gpu_share=70G", "gpu_mig.1g.10gb=1"} {
		for _, node := range []string{"node1", "node2"} {
			r := c.user("qsub", "-h", "-w", "e", "-b", "y", "-l", request+",h="+node, "true")
			require.Equal(t, node == "node2" && strings.Contains(request, "mig"), r.Status != 0, request+r.Stdout+r.Stderr)
		}
	}
}

func TestSitesQuotaIsLeftAloneAndOursIsMended(t *testing.T) {
	c := newCell(t, "t4x2", "no-gpu")
	c.shell(`printf '{\nname site\nenabled TRUE\nlimit users {*} to slots=4\n}\n' >site; qconf -Arqs site`)
	before, sites := c.dump(), c.run("qconf", "-srqs", "site")
	c.setup()
	require.NotContains(t, c.run("qconf", "-srqs"), "node2")
	c.run("qconf", "-mattr", "resource_quota", "enabled", "false", "gpusensor_free")
	require.Contains(t, c.try(rig.Binary, "doctor").Stdout, "the quota gpusensor_free is out of date, or has been edited")
	c.setup()
	require.Regexp(t, noChange, c.setup())
	require.Equal(t, sites, c.run("qconf", "-srqs", "site"))
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}
