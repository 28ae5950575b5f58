//go:build cluster

package schedtest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
)

func (c *cell) devicesFor(options ...string) string {
	c.t.Helper()
	j := c.submit(options...)
	defer j.finish()
	return j.started().devices
}

func TestJobsGetTheCardsThatTheyAskedFor(t *testing.T) {
	c := newCell(t, "mixed", "no-gpu") // a100, a100, t4, l40s
	c.setup("--assign")
	require.NotContains(t, c.run("qconf", "-sconf", "node2.cell.test"), "prolog")

	for request, want := range map[string]string{
		"gpu=1":                       uuid(2),
		"gpu=2":                       uuid(0) + "," + uuid(1),
		"gpu=1,gpu.l40s=1":            uuid(3),
		"gpu=2,gpu.t4=1,gpu.l40s=1":   uuid(2) + "," + uuid(3),
		"gpu=1,gpu_model=*l40*|*v100": uuid(3),
		"gpu=1,gpu_mem=20G":           uuid(0),
		"gpu=1,gpu_cc=8.9":            uuid(3),
		"h=node1":                     "",
	} {
		c.awaitValue("node1", "gpu_free=4")
		require.Equal(t, want, c.devicesFor("-l", request), request)
	}

	forgetful := c.submit("-l", "gpu.t4=1")
	require.Empty(t, forgetful.started().devices)
	require.Contains(t, forgetful.output(), "the job gets no GPU: it asks for gpu.t4=1, but not for gpu=N")
	forgetful.finish()

	array := c.submit("-t", "1-3", "-l", "gpu=1")
	rig.Await(t, "three tasks", func() (bool, string) { return strings.Count(array.output(), "started") == 3, array.output() })
	for _, card := range []int{0, 1, 2} {
		require.Contains(t, array.output(), uuid(card))
	}
	c.awaitValue("node1", "gpu_free=1") // granted, though idle
	array.finish()
	c.awaitValue("node1", "gpu_free=4")
	require.Equal(t, uuid(3)+"\n", c.user("qrsh", "-now", "n", "-l", "gpu=1,gpu.l40s=1", "printenv", "CUDA_VISIBLE_DEVICES").Stdout)

	c.nodes["node1"].Change("gpu 0 bus=00000000:C1:00.0 absent=0")
	require.NoError(t, os.Remove(c.nodes["node1"].Path("sys/bus/pci/devices/0000:1a:00.0")))
	c.configure(`visible_devices = "index"`)
	c.awaitValue("node1", "gpu_free=4")
	require.Equal(t, "1", c.devicesFor("-l", "gpu=1,gpu.t4=1"), "NVML's card 2 is the second on the bus")
}

func TestPrologTrustsNothingOfTheSubmitter(t *testing.T) {
	c := newCell(t, "t4x2")
	c.setup("--assign")
	trap := c.home("trap")
	rig.Write(t, trap+"/qstat", "#!/bin/sh\ntouch "+trap+"/sprung\n", 0o755)
	rig.Write(t, trap+"/settings.toml", "exclude = [\"t4\"]\n", 0o644)
	require.NoError(t, os.Chmod(trap, 0o777))

	var options []string
	for _, variable := range []string{
		"LD_BIND_NOW=1", "GOMEMLIMIT=junk", "GODEBUG=inittrace=1", "HOST=elsewhere", "CUDA_VISIBLE_DEVICES=0", "IFS=/", "OPTIND=x", "FUNCNEST=1", "POSIXLY_CORRECT=1", "SHELLOPTS=errexit:noexec", "PPID=1",
		"GPUSENSOR_CONFIG=" + trap + "/settings.toml", "PATH=" + trap + ":/usr/bin:/bin", "ENV=" + trap + "/qstat", "BASH_ENV=" + trap + "/qstat",
		"SGE_JOB_SPOOL_DIR=" + trap, "SGE_ROOT=" + trap, "A\nSGE_BINARY_PATH=" + trap,
		"X=\x01\xff</VA_value><JB_hard_resource_list>", "host=elsewhere", "status=1",
	} {
		options = append(options, "-v", variable)
	}
	for _, limit := range []string{"h_vmem=50M", "s_vmem=1G", "h_data=20M", "h_stack=64K", "h_fsize=500"} {
		require.Equal(t, uuid(0), c.devicesFor(append(options, "-l", "gpu=1,"+limit)...), limit)
	}
	require.Empty(t, c.devicesFor(append(options, "-l", "h_vmem=50M")...))
	wrong := c.submit("-l", "gpu=0.5,h_vmem=50M")
	wrong.awaitState("Eqw")
	require.Equal(t, "gpusensor: gpu=0.5 is not a whole number of cards (for part of one, ask for gpu_share=SIZE)\n", wrong.output())
	j := c.submit(append(options, "-l", "gpu=1")...)
	require.Equal(t, uuid(0), j.started().devices)
	require.NoFileExists(t, trap+"/sprung")
	require.Equal(t, "sgeadmin 644\nsgeadmin 600\n", c.shell("cd spool/execd/node1; stat -c '%U %a' active_jobs/*/gpusensor.grant gpusensor.lock"))

	c.nodes["node1"].Change("driver trace=1")
	require.Empty(t, c.devicesFor("-v", "CUDA_VISIBLE_DEVICES=1"))
	require.NotContains(t, rig.Read(c.nodes["node1"].Path("host.calls")), "nvmlInit", "a CPU job costs no driver call")

	// Setting it twice, once behind a newline in a name, does let a submitter point the prolog at any directory.
	victim := c.dir + "/spool/execd/node1/active_jobs/" + j.id + ".1"
	look := func() string {
		return c.shell("ls " + trap + " " + victim + "; cat " + victim + "/{environment,gpusensor.grant}")
	}
	before := look()
	for _, dir := range []string{trap, victim} {
		for _, request := range []string{"gpu=1", "gpu=1,h_vmem=50M"} {
			forger := c.submit("-l", request, "-v", "SGE_JOB_SPOOL_DIR="+dir, "-v", "B\nSGE_JOB_SPOOL_DIR="+dir)
			require.NotContains(t, rig.AwaitText(t, "directory of", forger.output), "started")
			c.run("qdel", forger.id)
		}
	}
	require.Equal(t, before, look())

	// Limits under which nothing can start must not take the queue down either.
	for _, limit := range []string{"h_vmem=3M", "h_vmem=4", "h_fsize=0", "h_stack=1"} {
		hopeless := c.submit("-l", limit)
		c.placed("")
		c.try("qdel", hopeless.id)
	}
	c.requireNoQueueInError()
}

func TestSlices(t *testing.T) {
	c := newCell(t, "a100x2", "mig")
	c.configure("share = true")
	c.setup("--assign")

	var shares []job
	for range 4 {
		shares = append(shares, c.submitScript("echo gpu 0 compute=$$:$MIB >>"+c.nodes["node1"].Path("host")+"\n"+jobScript,
			"-l", "gpu_share=10G,h=node1", "-v", fmt.Sprint("MIB=", 3500*len(shares))))
	}
	for _, j := range shares {
		require.Equal(t, start{"node1", uuid(0), "10737418240"}, j.started())
	}
	c.awaitValue("node1", "gpu.0.state=shared")
	rig.AwaitText(t, "uses 10500 MiB, above its share of 10240 MiB", func() string {
		return rig.Try(t, c.script("on", "node1", rig.Binary, "check", "--config", c.settings)).Stdout
	})
	require.Equal(t, uuid(1), c.devicesFor("-l", "gpu=1,h=node1"))
	c.finish(shares...)
	c.awaitValue("node1", "gpu=2")

	for request, cause := range map[string]string{"gpu=0.5": "gpu=0.5 is not a whole number", "gpu=1,gpu_share=1G": "both gpu and gpu_share"} {
		j := c.submit("-l", request)
		j.awaitState("Eqw")
		require.Contains(t, j.output(), cause)
		c.run("qdel", j.id)
	}

	c.configure()
	c.awaitValue("node2", "gpu_share=42144366592")
	var got []string
	for _, size := range []string{"5G", "5G", "5G", "30G"} {
		s := c.submit("-l", "h=node2,gpu_share="+size).started()
		got = append(got, s.devices[:len("MIG-a1010101-0000")]+" "+s.share)
	}
	require.Equal(t, []string{
		"MIG-a1010101-0004 10200547328", "MIG-a1010101-0005 10200547328", "MIG-a1010101-0003 20937965568", "MIG-a1010101-0000 42144366592",
	}, got)
	c.requireNoQueueInError()
}

func TestSitePrologsAreChainedAndItsConsumableUsed(t *testing.T) {
	c := newCell(t, "h100x8")
	c.configure(`consumable = "ngpus"`)
	c.addComplex("ngpus ng INT <= YES YES 0 0")
	site := c.dir + "/site-prolog"
	rig.Write(t, site, "#!/bin/sh\necho \"site prolog as $(id -un) for $1 with $FLAVOUR\"\nexit $OUTCOME\n", 0o755)
	c.edit("global", "s|^prolog.*|prolog root@"+site+" $job_owner|")
	c.shell(`qconf -sq all.q | sed 's/^qname.*/qname own.q/; s|^prolog.*|prolog sgeadmin@` + site + ` $queue|' >queue; qconf -Aq queue`)
	before := c.dump()
	c.setup("--assign")

	j := c.submit("-q", "all.q", "-pe", "smp", "2", "-l", "ng=2", "-v", "FLAVOUR=mint")
	require.Equal(t, strings.Join([]string{uuid(0), uuid(1), uuid(2), uuid(3)}, ","), j.started().devices)
	require.Contains(t, j.output(), "site prolog as root for user1 with mint")
	k := c.submit("-q", "own.q", "-l", "ngpus=1", "-v", "FLAVOUR=lime")
	require.Equal(t, uuid(4), k.started().devices)
	require.Contains(t, k.output(), "site prolog as sgeadmin for own.q with lime")
	vetoed := c.submit("-v", "OUTCOME=100")
	vetoed.awaitState("Eqw")
	c.run("qdel", vetoed.id)
	c.finish(j, k)

	c.edit("global", "s|job_owner$|job_name|")
	require.Contains(t, c.try(rig.Binary, "doctor").Stdout, "does not run the global prolog, which has changed")
	require.Contains(t, c.setup("--assign"), "+ prolog root@"+c.dir+"/sge/default/common/gpusensor/prolog $host "+site+" $job_name\n")
	c.edit("global", "s|job_name$|job_owner|")

	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}

func TestRefusedJobDoesNotBounce(t *testing.T) {
	c := newCell(t, "mixed", "h100x8")
	c.nodes["node1"].Change("gpu 1 absent=1")
	c.nodes["node2"].Change("gpu 1-7 absent=1")
	c.setup("--assign", "--rank", "spread")
	c.edit("scheduler", "s/^schedule_interval.*/schedule_interval 0:0:8/; s/^(flush_(submit|finish)_sec).*/\\1 0/")
	c.edit("global", "s/^load_report_time.*/load_report_time 00:00:04/")

	// node1 ranks first, and has a card with that memory and a card with that capability, but none with both.
	j := c.submit("-l", "gpu=1,gpu_mem=60G,gpu_cc=8.9")
	require.Equal(t, "node2", j.started().node)
	require.Len(t, linesWith(j.output(), "gpusensor: requeued from node1.cell.test: the job needs 1"), 1, j.output())

	// No host has two such cards, and node1 no longer seems to.
	pair := c.submit("-l", "gpu=2,gpu_mem=60G")
	pair.waits()
	require.Empty(t, pair.output())
	c.requireNoQueueInError()
}

func TestHostWhosePrologCannotWorkIsPassedOver(t *testing.T) {
	c := newCell(t, "h100x8", "t4x2")
	c.setup("--assign", "--rank", "power")
	c.run("qconf", "-dh", "node1")
	c.edit("scheduler", "s/^schedule_interval.*/schedule_interval 0:0:4/; s/^(flush_(submit|finish)_sec).*/\\1 0/")
	j := c.submit("-l", "gpu=1")
	require.Equal(t, "node2", j.started().node)
	require.Len(t, linesWith(j.output(), "requeued"), 1, j.output())
	require.Contains(t, j.output(), "neither submit nor admin host")
}

func TestKillsStrandNothing(t *testing.T) {
	c := newCell(t, "t4x2")
	c.configure(`timeout = "5s"`)
	c.setup("--assign")
	host, spool := c.nodes["node1"], "spool/execd/node1/"

	orphan := c.submitScript("echo gpu 0 compute=$$:900 >>"+host.Path("host")+"\n"+jobScript, "-l", "gpu=1")
	require.Equal(t, uuid(0), orphan.started().devices)
	c.shell("kill -9 $(cat " + spool + "active_jobs/" + orphan.id + ".1/pid)")
	c.awaitValue("node1", "gpu.0.state=busy")
	orphan.awaitState("")
	holder := c.submit("-l", "gpu=1")
	require.Equal(t, uuid(1), holder.started().devices, "a card whose process outlives its job stays off offer")
	orphan.finish()
	c.awaitValue("node1", "gpu.0.state=free")

	// The grant outlasts execd, and with it the sensor.
	c.shell("kill -9 $(cat " + spool + "execd.pid)")
	c.on("node1", "sh", "-c", "sleep 1; sge_execd >/dev/null 2>&1")
	second := c.submit("-l", "gpu=1")
	require.Equal(t, uuid(0), second.started().devices)
	c.awaitValue("node1", "gpu_free=0")
	c.finish(holder, second)
	c.awaitValue("node1", "gpu_free=2")

	// Only a new process calls Init, so the sensor sees nothing of this hang.
	host.Change("driver hang=Init")
	j := c.submit("-l", "gpu=2")
	rig.Await(t, "a prolog to kill", func() (bool, string) {
		return c.try("pkill", "-9", "-f", "^"+rig.Binary+" prolog").Status == 0, ""
	})
	rig.AwaitText(t, "the prolog ended with status 137", j.output)
	rig.AwaitText(t, "hung: the driver has not answered within 5s", j.output)
	host.Change("driver hang=")
	j.started()
	j.finish()
	c.requireNoQueueInError()
}
