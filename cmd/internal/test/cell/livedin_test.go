//go:build cluster

package cell

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// waitsAlways is the place of a job that the site's limits stop.
const waitsAlways = ""

// ownJobs gives, for qsub's options, the queue instance in which each of a cell's jobs runs.
type ownJobs map[string]string

// keepsWorking runs a cell's own jobs before and after setup, and returns what setup has printed.
func (c *cell) keepsWorking(jobs ownJobs, flags ...string) string {
	c.t.Helper()
	c.runOwn("before setup", jobs)
	said := c.setup(flags...)
	c.runOwn("after setup", jobs)
	require.Contains(c.t, c.setup(), "# nothing to change\n")
	return said
}

func (c *cell) runOwn(when string, jobs ownJobs) {
	c.t.Helper()
	submitted := map[string]job{}
	for options := range jobs {
		submitted[options] = c.submitScript(`echo "ran in $QUEUE@$(hostname)."`, strings.Fields(options)...)
	}
	for options, place := range jobs {
		if j := submitted[options]; place != waitsAlways {
			require.Contains(c.t, rig.AwaitText(c.t, "ran in", j.output), "ran in "+place+".", "%s: %s", when, options)
			j.awaitState("")
		}
	}
	for options, place := range jobs {
		if j := submitted[options]; place == waitsAlways {
			require.Contains(c.t, c.try("qalter", "-w", "p", j.id).Stdout, "no suitable queues", "%s: %s", when, options)
			require.Empty(c.t, j.output(), "%s: %s", when, options)
			c.run("qdel", j.id)
		}
	}
}

// addQueue copies all.q for some hosts, with other values for some attributes.
func (c *cell) addQueue(name, hosts string, attributes ...string) {
	c.t.Helper()
	script := "s/^qname .*/qname " + name + "/; s/^hostlist .*/hostlist " + hosts + "/; s/^tmpdir \\([^,]*\\).*/tmpdir \\1/"
	for _, attribute := range attributes {
		key, _, _ := strings.Cut(attribute, " ")
		script += fmt.Sprintf("; s|^%s .*|%s|", key, attribute)
	}
	c.run("bash", "-ec", `SGE_SINGLE_LINE=1 qconf -sq all.q | sed "$0" >queue; qconf -Aq queue`, script)
}

func (c *cell) addQuota(name string, rules ...string) {
	c.t.Helper()
	rig.Write(c.t, c.dir+"/quota", fmt.Sprintf("{\nname %s\nenabled TRUE\nlimit %s\n}\n", name, strings.Join(rules, "\nlimit ")), 0o644)
	c.run("qconf", "-Arqs", "quota")
}

func (c *cell) why(args ...string) string {
	c.t.Helper()
	r := c.user(append([]string{rig.Binary, "why"}, args...)...)
	require.Zero(c.t, r.Status, r.Stderr)
	return r.Stdout
}

func TestSiteWithAForcedCountAndValuesByHand(t *testing.T) {
	c := newCell(t, "no-gpu", "t4x2", "a100x2", "t4x2")
	c.addComplex("gpu gpu INT <= FORCED YES 0 0\ngpu_model gpu_model RESTRING == YES NO NONE 0\ngpu_mem gpu_mem MEMORY <= YES NO 0 0")
	c.addQueue("gpu.q", "node4", "complex_values gpu=2")
	c.shell(`qconf -mattr exechost complex_values gpu=2,gpu_model=T4,gpu_mem=16G node2
		qconf -mattr exechost complex_values gpu=2,gpu_model=Tesla_A100,gpu_mem=96G node3`)
	before := c.dump()
	c.keepsWorking(ownJobs{
		"-l h=node1": "all.q@node1", "-l h=node4": "all.q@node4", "-l h=node2": waitsAlways, "-l gpu,h=node4": "gpu.q@node4",
		"-l gpu=1,gpu_model=T4,gpu_mem=16G": "all.q@node2", "-l gpu=1,gpu_model=Tesla_A100": "all.q@node3", "-l gpu=true,gpu_mem=96G": "all.q@node3",
	}, "--assign", "--jsv", "--rank", "pack")
	require.Equal(t, uuid(0), c.devicesFor("-l", "gpu=1,gpu_model=Tesla_A100,gpu_mem=96G"))
	require.Contains(t, c.why("-l", "gpu,gpu_model=tesla_a100"), "Such cards are free on node3")
	require.Contains(t, c.run(rig.Binary, "doctor"), "no problem found")
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}

func TestSiteWithQuotasAndQueueLimits(t *testing.T) {
	c := newCell(t, "h100x8", "mig")
	c.configure("share = true")
	c.addComplex("gpu gpu INT <= YES JOB 0 0")
	c.run("qconf", "-mattr", "exechost", "complex_values", "gpu=8", "node1")
	c.addQueue("short.q", "node1", "complex_values gpu=1", "seq_no 1")
	c.addQuota("gpus", "name short queues short.q to slots=4", "users {*} to gpu=2")
	said := c.keepsWorking(ownJobs{
		"-q all.q -l gpu=2,h=node1": "all.q@node1", "-l gpu=3": waitsAlways, "-q short.q -l gpu=1": "short.q@node1", "-q short.q -l gpu=2": waitsAlways,
	}, "--assign")
	require.Contains(t, said, "rule 2 of your quota gpus limits gpu, so gpusensor_closed_for_gpus closes gpu_per_slot, gpu_share to the same jobs")
	c.runOwn("by other ways", ownJobs{"-l gpu_per_slot=1": waitsAlways, "-l gpu_share=1G": waitsAlways, "-l gpu_mig.1g.10gb=1": waitsAlways})

	rig.Write(t, c.home(".sge_qstat"), "-q all.q@node2 -l arch=none\n-g c\n", 0o644)
	require.Contains(t, c.why("-l", "gpu=3"), "can never be met in this cell: the quota gpus/2 allows gpu=2")
	require.Contains(t, c.why("-l", "gpu_share=1G"), "closes gpu_share")
	require.NotRegexp(t, "gpu_share|gpu_mig", c.user(rig.Binary, "cluster", "--free").Stdout)
	holder := c.submit("-q", "short.q", "-l", "gpu=1,h_rt=1:0:0")
	holder.started()
	first, second := c.submit("-q", "short.q", "-l", "gpu=1"), c.submit("-q", "short.q", "-l", "gpu=1")
	rig.Await(t, "the scheduler to rank the jobs", func() (bool, string) {
		said = c.why(second.id)
		return strings.Contains(said, "number 2 of 2 that want such cards, after job "+first.id), said
	})
	require.Regexp(t, `queues +node1\S*: short.q has only gpu=0 left of its own \(job `+holder.id+` of user1\)\n.*\n +earliest +\d{4}-.* on node1`, said)
	require.Regexp(t, `^`+first.id+` +gpu=1 +number 1 in line; queues .*\n`+second.id+` .*\n$`, c.why())

	c.shell(`qconf -srqs gpus | sed 's/gpu=2/&,gpu_share=40G/' >quota; qconf -Mrqs quota gpus`)
	require.Contains(t, c.try(rig.Binary, "doctor").Stdout, "gpusensor_closed_for_gpus does not follow your limits")
	c.setup()
	c.runOwn("once it is opened", ownJobs{"-l gpu_share=20G,h=node1": "all.q@node1"})
}

func TestSiteWhoseOwnersDisplaceGuests(t *testing.T) {
	c := newCell(t, "t4x2")
	c.addComplex("gpu gpu INT <= YES JOB 0 0")
	// The guests go only once the test lets them.
	rig.Write(t, c.dir+"/evict", "#!/bin/sh\nuntil [ -e "+c.dir+"/go ]; do sleep 0.2; done\n"+c.program("qmod")+" -rj $1\n", 0o755)
	c.addQueue("low.q", "node1", "complex_values gpu=2", "suspend_method "+c.dir+"/evict $job_id", "rerun TRUE")
	c.addQueue("gpu.q", "node1", "complex_values gpu=2", "subordinate_list low.q=1")
	c.keepsWorking(ownJobs{"-q gpu.q -l gpu=2": "gpu.q@node1", "-q all.q -l gpu=1": waitsAlways, "-q all.q": "all.q@node1"}, "--assign")

	guests := []job{c.submit("-q", "low.q", "-l", "gpu=1"), c.submit("-q", "low.q", "-l", "gpu=1")}
	require.ElementsMatch(t, []string{uuid(0), uuid(1)}, []string{guests[0].started().devices, guests[1].started().devices})
	impatient := c.submit("-q", "gpu.q", "-l", "gpu=2")
	guests[0].awaitState("S")
	rig.Await(t, "the owner to reach its host", func() (bool, string) { return rig.Read(impatient.spooled("pid")) != "", "" })
	require.Contains(t, c.why(impatient.id), "waits there for jobs of low.q")
	owner := c.submit("-q", "gpu.q", "-l", "gpu=2")
	c.run("qdel", impatient.id)
	impatient.awaitState("")
	other := c.submit("-q", "all.q")
	other.started()
	require.Empty(t, owner.output())
	rig.Write(t, c.dir+"/go", "", 0o644)
	require.Equal(t, uuid(0)+","+uuid(1), owner.started().devices)
	require.Empty(t, owner.refusals())
}

func TestAssignmentBeginsBesideRunningJobsAndReachesANewNode(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.addComplex("gpu gpu INT <= YES JOB 0 0")
	c.run("qconf", "-mattr", "exechost", "complex_values", "gpu=2", "node1")
	c.signalExecd("node2", "KILL")
	starter := c.dir + "/starter"
	rig.Write(t, starter, "#!/bin/sh\nCUDA_VISIBLE_DEVICES=1 exec \"$@\"\n", 0o755)
	c.run("qconf", "-mattr", "queue", "starter_method", starter, "all.q")
	require.Contains(t, c.try(rig.Binary, "setup", "--apply", "--assign", "--config", c.settings).Stderr, "the starter_method "+starter+" sets CUDA_VISIBLE_DEVICES")
	c.run("qconf", "-mattr", "queue", "starter_method", "NONE", "all.q")

	earlier := c.submit("-l", "gpu=1")
	earlier.started()
	c.setup("--assign", "--wait", "15s")
	later, arriving := c.submit("-l", "gpu=1,h=node1"), c.submit("-l", "gpu=1,h=node2")
	c.on("node2", "sh", "-c", "sge_execd >/dev/null 2>&1")
	c.awaitValue("node2", "gpu_free=2")
	later.waits()
	require.Empty(t, arriving.output())
	require.Contains(t, c.why(later.id), "job "+earlier.id+".1 may hold it")

	earlier.finish()
	require.Equal(t, uuid(0), later.started().devices)
	c.setup()
	require.Equal(t, uuid(0), arriving.started().devices)
	require.Empty(t, append(later.refusals(), arriving.refusals()...))
}

func TestMixedHostTakesRequestsAsTheyAreMeant(t *testing.T) {
	c := newCell(t, "mixed") // two A100, a T4 and an L40S
	c.nodes["node1"].Change("gpu 2 remap_failed=1")
	c.setup("--assign", "--jsv", "--rank", "power")
	c.nodes["node1"].Change("gpu 2 remap_failed=0")
	c.nodes["node1"].Change("driver cuda=13010")
	c.on("node1", rig.Binary, "undrain", "2", "--config", c.settings)
	c.awaitValue("node1", "gpu=4")
	all := c.submit("-w", "e", "-l", "gpu=4,gpu_util=100")
	require.Len(t, strings.Split(all.started().devices, ","), 4, "the card that was failed during setup is back")
	all.finish()

	l40s, t4 := c.submit("-l", "gpu_model=L40S"), c.submit("-l", "gpu,gpu_model=t4")
	require.Equal(t, []string{uuid(3), uuid(2)}, []string{l40s.started().devices, t4.started().devices})
	c.finish(l40s, t4)
	c.awaitValue("node1", "gpu_free=4")

	c.run("qconf", "-au", "user1", "arusers")
	require.Contains(t, c.user("qrsub", "-d", "3600", "-l", "gpu=2,gpu.a100=2").Stdout, "reservation 1 has been granted")
	require.Contains(t, c.why("-l", "gpu=1,gpu_mem=80G"), "advance reservation 1 of user1")
	require.NotContains(t, c.user(rig.Binary, "cluster", "--free").Stdout, "a100")
	large, strongest := c.submit("-l", "gpu=1,gpu_mem=80G"), c.submit("-l", "gpu=1")
	require.Equal(t, uuid(3), strongest.started().devices)
	large.refused("an advance reservation needs")
	reserved := c.submit("-ar", "1", "-l", "gpu=2,gpu.a100=2")
	require.Equal(t, uuid(0)+","+uuid(1), reserved.started().devices)
	require.Empty(t, reserved.refusals())
}

func TestDebiansCellOnAFileServerThatSquashesRoot(t *testing.T) {
	c := newCell(t, "t4x2")
	before := c.dump()
	rig.Write(t, c.dir+"/default/gridengine", "SGE_ROOT="+c.dir+"/sge\n", 0o644)
	rig.Write(t, c.dir+"/planted/qconf", "#!/bin/sh\nexit 1\n", 0o755)
	// Without these capabilities, root has no more rights to the admin user's files than on such a server.
	squashed := func(args ...string) string {
		return c.run(append([]string{"unshare", "--mount", "sh", "-ec", `mount --bind default /etc/default
			exec setpriv --bounding-set -dac_override,-fowner,-chown env -u SGE_ROOT -u SGE_CELL PATH="$PWD/planted:/usr/bin:/bin" "$@"`, "sh", rig.Binary}, args...)...)
	}
	require.NotContains(t, squashed("setup", "--apply", "--assign", "--jsv", "--config", c.settings), "warning")
	require.Contains(t, squashed("cluster"), "t4")
	squashed("manage", "--apply")
	squashed("setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}
