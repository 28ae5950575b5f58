//go:build cluster

package cell

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// says waits until a user's command prints some text, and returns all of it.
func (c *cell) says(text string, args ...string) string {
	c.t.Helper()
	return rig.AwaitText(c.t, text, func() string {
		r := c.user(append([]string{rig.Binary}, args...)...)
		return r.Stdout + r.Stderr
	})
}

func TestClusterSaysWhatCanBeHad(t *testing.T) {
	c := newCell(t, "t4x2", "mig", "mixed")
	c.configure("share = true")
	c.setup("--assign")
	c.nodes["node3"].Change("gpu 3 remap_failed=1")
	instance, share := c.submit("-l", "gpu_mig.1g.10gb=1"), c.submit("-l", "gpu_share=5G,h=node1")
	instance.started()
	share.started()
	c.says("row remapping failed\n", "cluster")
	c.says("1 of 1 2g.20gb free; 1 of 2 1g.10gb free\n", "cluster")
	require.Regexp(t, `node1.cell.test +0 +t4 +shared .* room for a share of 10.0 GiB\n`, c.says("10.0 GiB\n", "cluster"))

	free := c.says("qsub -l gpu_mig.1g.10gb=1", "cluster", "--free")
	require.Regexp(t, `\na100 +80.0 GiB +3 +2 +qsub -l gpu=1,gpu.a100=1 +node2.cell.test, node3.cell.test\n`, free)
	for _, line := range linesWith(free, "qsub -l ") {
		_, request, _ := strings.Cut(line, "qsub -l ")
		require.NotEmpty(t, c.devicesFor("-l", strings.Fields(request)[0]), line)
	}

	c.nodes["node2"].Run("pause")
	require.Regexp(t, `node2.cell.test +1 .* paused +`+instance.id+`\.1 +user1`, c.says("paused", "cluster"))
	require.Contains(t, c.show("node2"), "job "+instance.id+".1 of user1")
	c.nodes["node2"].Run("resume")

	c.shell("qmod -d all.q@node2; qconf -mattr queue slots 1 all.q@node1")
	c.awaitValue("node2", "gpu_status=ok")
	table := c.says("all.q is disabled", "cluster")
	require.Regexp(t, `node1.cell.test +1 +t4 +blocked .* all.q is full\n`, table)
	require.Regexp(t, `node2.cell.test +1 +a100 +mig .* 0 of 2 1g.10gb free; all.q is disabled\n`, table)
	require.NotRegexp(t, `node[12]`, c.says("node3", "cluster", "--free"))
	require.Regexp(t, `\nnode3.cell.test +degraded +2 a100, 1 l40s, 1 t4 +3 +1 failed, 3 free .*row remapping failed\n`, c.says("3 free", "cluster", "--by", "host"))
	c.finish(instance, share)
}

func TestWhyAJobWaits(t *testing.T) {
	c := newCell(t, "a100x2", "a100x2", "t4x2")
	c.setup("--assign")
	c.says("Such cards are free on node1.cell.test, node2.cell.test", "why", "-l", "gpu=2,gpu.a100=2")
	c.says("can never be met in this cell: the largest host has 2 cards.\nThe nearest request that can: -l gpu=2\n", "why", "-l", "gpu=9")
	c.says("job 77 is not in the queue", "why", "77")

	holder := c.submit("-l", "gpu=1,h=node1")
	holder.started()
	c.run(rig.Binary, "drain", "1", "--host", "node1", "--reason", "fan")
	c.nodes["node2"].Change("gpu 0 remap_failed=1")
	c.awaitValue("node2", "gpu=1")
	c.run("qmod", "-d", "all.q@node2")
	waiting := c.submit("-l", "gpu=2,gpu.a100=2")
	require.Regexp(t, `^job \d+ asks for gpu=2,gpu.a100=2, which can be met on node1.cell.test, node2.cell.test.
It waits for:
  held +1 card by user1 on node1.cell.test \(job `+holder.id+`.1\)
  drained +node1.cell.test gpu 1: by root at \S+: fan
  failed +node2.cell.test gpu 0: row remapping failed
  queues +node2.cell.test: all.q is disabled
  in line +number 1 of 1 that want such cards
  earliest +not known, for want of an h_rt on job `+holder.id+`
$`, c.says("failed", "why", waiting.id))
	c.says("does not wait: it has started", "why", holder.id)

	for text, options := range map[string]string{
		"asks for no GPU, so the cause is not GPUs: see qalter -w p":    "-l arch=vax",
		"leave it no queue there: see qalter -w p":                      "-l gpu=1,gpu.t4=1,h=node1",
		"gpu.t4=1, which can be met on node3.cell.test.\nBut its other": "-l gpu=1,gpu.t4=1 -pe smp 2 -masterq *@node1",
		"two, the cause is not GPUs: see qalter -w p":                   "-l gpu=1,mem_free=9000G",
		"is on hold":                   "-h -l gpu=1",
		"may not start before 2035-01": "-a 203501010000 -l gpu=1",
		"add gpu=1":                    "-l gpu.t4=1",
	} {
		c.says(text, "why", c.submit(strings.Fields(options)...).id)
	}

	c.shell(`printf '{\nname few\nenabled TRUE\nlimit users {*} to gpu=1\n}\n' >quota; qconf -Arqs quota`)
	c.edit("scheduler", "s/^schedd_job_info.*/schedd_job_info false/")
	over := c.submit("-l", "gpu=1,gpu.t4=1")
	c.says("few/1 allows gpu=1, and 1 is in use", "why", over.id)
	c.shell("qdel " + over.id + "," + waiting.id)
	holder.finish()
	c.says("never be met in this cell: the quota few/1 allows gpu=1", "why", "-l", "gpu=2")
	c.shell(`printf '{\nname few\nenabled TRUE\nlimit users {*} hosts node1 to gpu=1\n}\n' >quota; qconf -Mrqs quota few`)
	c.submit("-l", "gpu=1,h=node1").started()
	c.says("Such cards are free on node3", "why", "-l", "gpu=1,gpu.t4=1")
	c.run("qconf", "-drqs", "few")

	c.edit("global", "s/^max_unheard.*/max_unheard 00:00:05/")
	c.signalExecd("node3", "KILL")
	c.says("hosts         node3.cell.test is silent", "why", "-l", "gpu=2,gpu.t4=2")
}

func TestWhyNamesTheLastRefusal(t *testing.T) {
	c := newCell(t, "mixed")
	c.setup("--assign")
	holder := c.submit("-l", "gpu=1,gpu.a100=1")
	holder.started()
	c.awaitValue("node1", "gpu.0.state=job")
	// The scheduler sees three free cards and one of 80 GB, and cannot tell that it is only one.
	refused := c.submit("-l", "gpu=2,gpu_mem=80g")
	require.Contains(t, c.says("  last refusal  requeued from node1.cell.test: the job needs 2", "why", refused.id), "1 card by user1")
	c.says("no one host has 3 such cards.\nThe nearest request that can: -l gpu=2,gpu_mem=80g\n", "why", "-l", "gpu=3,gpu_mem=80g")
}

func TestJSV(t *testing.T) {
	c := newCell(t, "h100x8", "t4x2")
	c.addComplex("gpu g INT <= YES JOB 0 0")
	sites := c.dir + "/site-jsv"
	rig.Write(t, sites, "#!/bin/sh\nwhile read -r l; do case $l in START) echo STARTED;; BEGIN) echo site >>$HOME/checked; echo RESULT STATE ACCEPT;; QUIT) exit;; esac; done\n", 0o755)
	requests := c.dir + "/sge/default/common/sge_request"
	rig.Write(t, requests, "# ours\n-jsv "+sites+"\n", 0o644)
	before, binary := rig.Read(requests), c.install(rig.Binary)
	c.run(binary, "setup", "--apply", "--assign", "--jsv", "--config", c.settings)
	require.Regexp(t, noChange, c.run(binary, "setup", "--apply"))
	qsub := func(options string) rig.Result {
		return c.user(append(append([]string{"qsub", "-h", "-b", "y"}, strings.Fields(options)...), "true")...)
	}
	accepts := func(options string) string {
		t.Helper()
		r := qsub(options)
		require.Zero(t, r.Status, options+": "+r.Stderr)
		return r.Stdout + r.Stderr
	}

	for options, reason := range map[string]string{
		"-l g=9":                      "the largest host has 8 cards. The nearest request that can is -l gpu=8",
		"-l gpu_mem=81G":              "The nearest request that can is -l gpu=1,gpu_mem=80G",
		"-l gpu=1,gpu.h10=1":          "(known: h100, t4). The nearest request that can is -l gpu=1,gpu.h100=1",
		"-l gpu=1,gpu_model=a100":     "(known: h100, t4)",
		"-l gpu=1,gpu_share=10G":      "that is both gpu and gpu_share",
		"-l gpu.t4=3":                 "no one host has 3 such cards",
		"-pe smp 9 -l gpu_per_slot=1": "The nearest request that can is -pe smp 8 -l gpu_per_slot=1",
	} {
		r := qsub(options)
		require.NotZero(t, r.Status, options)
		require.Contains(t, r.Stderr, reason)
	}
	require.Contains(t, c.client("qrsh", "-l", "gpu=9", "true").Stderr, "can never be met")
	require.NoError(t, os.Remove(c.home("checked")))
	require.Regexp(t, `^Your job \d+ \("true"\) has been submitted\n$`, accepts("-l h_rt=60"))
	require.Equal(t, "site\n", rig.Read(c.home("checked")))
	require.Equal(t, "2\n", accepts("-terse -l gpu=1 -soft -l gpu_model=t4"))
	require.Contains(t, accepts("-l gpu=1 -soft -l gpu_model=t4"), "gpusensor: soft requests for GPUs are ignored when cards are granted: gpu_model=t4\n")

	c.shell(rig.Documented(t, "policies.md", "gpus_per_user"))
	counted, over := c.submit("-l", "gpu.h100=3"), c.submit("-l", "gpu.t4=2,h_rt=600")
	require.Len(t, strings.Split(counted.started().devices, ","), 3)
	over.waits()
	c.finish(counted, over)

	// What is only withheld or down is no reason.
	c.nodes["node1"].Change("gpu 0 lost=1")
	c.run(binary, "drain", "--host", "node1")
	c.run(binary, "setup", "--apply")
	accepts("-l gpu=8,gpu_mem=80g")
	c.nodes["node1"].Change("gpu 0 lost=0")
	c.awaitValue("node1", "gpu_failed=0")
	c.run(binary, "setup", "--apply")
	c.nodes["node1"].Change("driver init=9")
	c.awaitValue("node1", "gpu_status=no_driver")
	accepts("-l gpu=8,gpu_mem=80g")
	c.edit("global", "s/^max_unheard.*/max_unheard 00:00:05/")
	c.signalExecd("node1", "KILL")
	c.says("silent", "cluster")
	accepts("-l gpu=8,gpu_mem=80g")
	require.NotZero(t, qsub("-l gpu=9").Status)

	rig.Write(t, c.dir+"/slow/qhost", "#!/bin/sh\nexec sleep 60\n", 0o755)
	require.Zero(t, c.user("sh", "-c", "PATH="+c.dir+"/slow:$PATH qsub -h -b y -l gpu=9 true").Status, "qmaster is slow")
	for _, content := range []string{"", "#!/bin/sh\nexit 2\n"} {
		rig.Write(t, binary, content, 0o755)
		accepts("-l gpu=9")
	}
	require.NoError(t, os.Remove(binary))
	accepts("-l gpu=9")

	c.run(c.install(rig.Binary), "setup", "--apply", "--jsv=false", "--hosts", "node2")
	require.Equal(t, before, rig.Read(requests))
	accepts("-l gpu=9")
}

func TestJSVAllowsForAMixedHostThatIsUnwell(t *testing.T) {
	c := newCell(t, "mixed", "t4x2")
	c.setup("--assign", "--jsv")
	judges := func() {
		t.Helper()
		for request, accepted := range map[string]bool{"gpu=1,gpu_model=*l40s*": true, "gpu=1,gpu.l40s=1": true, "gpu=1,gpu_cc=8.9": true, "gpu=1,gpu_model=*h100*": false, "gpu=5": false} {
			r := c.user("qsub", "-h", "-b", "y", "-l", request, "true")
			require.Equal(t, accepted, r.Status == 0, request+": "+r.Stderr)
		}
	}
	c.nodes["node1"].Change("gpu 3 lost=1")
	c.awaitValue("node1", "gpu_failed=1")
	judges()
	c.setup()
	judges()
	c.nodes["node1"].Change("gpu 3 lost=0")
	c.awaitValue("node1", "gpu_failed=0")
	c.setup()
	c.nodes["node1"].Run("pause")
	c.awaitValue("node1", "gpu_status=paused")
	judges()
	c.edit("global", "s/^max_unheard.*/max_unheard 00:00:05/")
	c.signalExecd("node1", "KILL")
	c.says("silent", "cluster")
	judges()
}

func TestQuotaRecipeCoversEveryWayToAsk(t *testing.T) {
	c := newCell(t, "h100x8", "mig", "mig", "mig")
	c.configure("share = true", `legacy = ["soge"]`)
	c.setup("--assign")
	c.shell(rig.Documented(t, "policies.md", "gpus_per_user"))
	for _, requests := range [][2]string{
		{"gpu=4", "gpu=1"}, {"gpu_per_slot=4", "gpu_per_slot=1"}, {"gpu.ncuda=4", "gpu.ncuda=1"}, {"gpu_share=79G", "gpu_share=5G"},
		{"gpu_mig.1g.10gb=2 -t 1-2", "gpu_mig.1g.10gb=1"},
	} {
		held := c.submit(strings.Fields("-l " + requests[0])...)
		rig.Await(t, "all tasks to start", func() (bool, string) { return c.run("qstat", "-u", "*", "-s", "p") == "", "" })
		over := c.submit("-l", requests[1])
		c.says("gpus_per_user/1", "why", over.id)
		over.waits()
		c.finish(held, over)
	}
}

// Son of Grid Engine denies all of qconf there.
func TestHostsThatAreOnlySubmitHosts(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2", "no-gpu")
	c.addComplex("gpu g INT <= YES JOB 1 0")
	c.shell("qconf -as node1,node2,node3; qconf -dh node1,node2,node3")
	c.setup("--assign", "--jsv")
	onLoginHost := func(words ...string) string {
		r := rig.Try(t, c.script("on", append([]string{"node3", "setpriv", "--reuid=user1", "--regid=user1", "--clear-groups"}, words...)...))
		return r.Stdout + r.Stderr
	}
	if !onOCS {
		require.Contains(t, onLoginHost("qconf", "-sc"), "denied")
	}
	require.Contains(t, onLoginHost("qsub", "-b", "y", "-l", "g=3", "true"), "the largest host has 2 cards")
	require.Contains(t, onLoginHost("qsub", "-b", "y", "-pe", "smp", "3", "-l", "g=0,gpu_per_slot=1", "true"), "-pe smp 2 ")
	c.run(rig.Binary, "drain", "0", "--host", "node1", "--reason", strings.Repeat(",", 200))
	require.Contains(t, onLoginHost(rig.Binary, "why", "-l", "g=2,h=node1,h_rt=60"), "drained       node1.cell.test gpu 0")
	require.Equal(t, uuid(1), c.devicesFor("-l", "h=node1"), "the default is a request")

	require.NotContains(t, c.run(rig.Binary, "doctor"), "note")
	c.run("qconf", "-mattr", "pe", "allocation_rule", "2", "smp")
	require.Contains(t, c.run(rig.Binary, "doctor"), "have an old copy")
}
