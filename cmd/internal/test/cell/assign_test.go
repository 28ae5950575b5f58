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

func TestJobsGetTheCardsThatTheyAskedFor(t *testing.T) {
	c := newCell(t, "mixed", "no-gpu") // a100, a100, t4, l40s
	c.nodes["node1"].Change("gpu 0 bus=00000000:C1:00.0 absent=0")
	require.NoError(t, os.Remove(c.nodes["node1"].Path("sys/bus/pci/devices/0000:1a:00.0")))
	c.setup("--assign")
	require.NotContains(t, c.run("qconf", "-sconf", "node2.cell.test"), "shepherd_cmd")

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

	forgetful := c.submit("-l", "gpu.a100=2")
	forgetful.awaitState("Eqw")
	forgetful.refused("books cards by model, but would get none: add gpu=2")
	c.run("qdel", forgetful.id)

	vague := c.submit("-l", "gpu_mem=10g")
	require.Empty(t, vague.started().devices)
	require.Contains(t, vague.output(), "gpusensor: the job gets no GPU: it asks for gpu_mem=10g, but not for gpu=N")
	vague.finish()

	array := c.submit("-t", "1-3", "-l", "gpu=1")
	rig.Await(t, "three tasks", func() (bool, string) { return strings.Count(array.output(), "started") == 3, array.output() })
	for _, card := range []int{0, 1, 2} {
		require.Contains(t, array.output(), uuid(card))
	}
	c.awaitValue("node1", "gpu_free=1") // granted, though idle
	array.finish()
	c.awaitValue("node1", "gpu_free=4")
	require.Equal(t, uuid(3)+"\n", c.client("qrsh", "-now", "n", "-l", "gpu=1,gpu.l40s=1", "printenv", "CUDA_VISIBLE_DEVICES").Stdout)

	c.configure(`visible_devices = "index"`, `legacy = ["soge"]`)
	c.awaitValue("node1", "gpu.ncuda=4") // so the sensor has the new settings
	c.awaitValue("node1", "gpu_free=4")
	require.Equal(t, "1", c.devicesFor("-l", "gpu=1,gpu.t4=1"), "NVML's card 2 is the second on the bus")
}

func TestAdmissionTrustsNothingOfTheSubmitter(t *testing.T) {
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
		"X=\x01\xff</VA_value><JB_hard_resource_list>", "host=elsewhere", "status=1", "binary=" + trap + "/qstat", "GPUSENSOR_REFUSAL=x",
	} {
		options = append(options, "-v", variable)
	}
	for _, limit := range []string{"h_vmem=50M", "s_vmem=1G", "h_data=20M", "h_stack=64K", "h_fsize=500"} {
		require.Equal(t, uuid(0), c.devicesFor(append(options, "-l", "gpu=1,"+limit)...), limit)
	}
	require.Empty(t, c.devicesFor(append(options, "-l", "h_vmem=50M")...))
	j := c.submit(append(options, "-l", "gpu=1")...)
	require.Equal(t, uuid(0), j.started().devices)
	require.NoFileExists(t, trap+"/sprung")
	require.Equal(t, "sgeadmin 644\n", c.run("stat", "-c", "%U %a", j.spooled("gpusensor.grant")))
	require.Empty(t, c.devicesFor("-v", "CUDA_VISIBLE_DEVICES=1"))
	require.Empty(t, c.devicesFor("-N", "gpu", "-v", "A=gpu_share"), "the names are there, but not as requests")

	victim := j.spooled("")
	require.Equal(t, uuid(1), c.devicesFor("-l", "gpu=1", "-v", "SGE_JOB_SPOOL_DIR="+victim, "-v", "B\nSGE_JOB_SPOOL_DIR="+victim))
	require.NotContains(t, rig.Read(j.spooled("environment")), uuid(1))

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
	c.awaitValue("node1", "gpu_free=2")

	var parts []job
	for _, part := range []string{"0.25", "0.5", "0.75"} {
		parts = append(parts, c.submit("-l", "h=node1,gpu="+part))
		parts[len(parts)-1].started()
	}
	require.Equal(t, []start{{"node1", uuid(0), "10737418240"}, {"node1", uuid(0), "21474836480"}, {"node1", uuid(1), "32212254720"}},
		[]start{parts[0].started(), parts[1].started(), parts[2].started()})
	c.awaitValue("node1", "gpu_book_part=0.25")
	c.devicesFor()                            // the scheduler has now run with that report
	half := c.submit("-l", "h=node1,gpu=0.5") // which the sum alone would start
	half.waits()
	require.Empty(t, half.refusals())
	require.Equal(t, uuid(0), c.devicesFor("-l", "h=node1,gpu=0.25"))
	c.finish(append(parts, half)...)

	c.configure()
	rig.AwaitText(t, "a capacity of gpu_share", func() string { return c.try(rig.Binary, "doctor").Stdout })
	for request, cause := range map[string]string{"gpu=0.5": "gpu=0.5 is not a whole number", "gpu=1,gpu_share=1G": "both gpu and gpu_share"} {
		j := c.submit("-l", request)
		j.awaitState("Eqw")
		j.refused(cause)
		c.run("qdel", j.id)
	}

	pair := c.submit("-l", "gpu_mig.1g.10gb=2")
	require.Regexp(t, "^MIG-a1010101-0004[^,]+,MIG-a1010101-0005", pair.started().devices)
	third := c.submit("-l", "gpu_mig.1g.10gb=1")
	third.waits()
	require.Empty(t, third.refusals())
	c.finish(pair, third)

	c.awaitValue("node2", "gpu_book_slice=42144366592")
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

func TestSitesHooksAndConsumableAreKept(t *testing.T) {
	c := newCell(t, "h100x8")
	c.configure(`consumable = "ngpus"`)
	c.addComplex("ngpus ng INT <= YES YES 0 0")
	prolog, wrapper := c.dir+"/site-prolog", c.dir+"/site-shepherd"
	rig.Write(t, prolog, "#!/bin/sh\necho \"site prolog as $(id -un) with $CUDA_VISIBLE_DEVICES\"\nexit ${OUTCOME:-0}\n", 0o755)
	rig.Write(t, wrapper, "#!/bin/sh -p\necho WRAPPED=${0##*/} >>environment\nexec "+c.program("sge_shepherd")+" -bg\n", 0o755)
	c.edit("global", "s|^prolog.*|prolog "+prolog+"|; s|^shepherd_cmd.*|shepherd_cmd "+wrapper+"|; s/^load_report_time.*/load_report_time 00:00:02/")
	before := c.dump()
	require.NotContains(t, c.setup("--assign"), "warning", "the prolog only reads the variable")
	require.Regexp(t, "load_report_time +00:00:01", c.run("qconf", "-sconf", "node1.cell.test"))

	j := c.submitScript("echo by $WRAPPED\n"+jobScript, "-pe", "smp", "2", "-l", "ng=2")
	require.Equal(t, strings.Join([]string{uuid(0), uuid(1), uuid(2), uuid(3)}, ","), j.started().devices)
	require.Contains(t, j.output(), "site prolog as user1 with "+j.started().devices+"\nby site-shepherd\n")
	require.Equal(t, uuid(4), c.devicesFor("-pe", "smp", "3", "-l", "ngpus=.333"))
	require.Contains(t, c.client("qrsh", "-now", "n", "printenv", "WRAPPED").Stdout, "site-shepherd\n")
	vetoed := c.submit("-v", "OUTCOME=100")
	vetoed.awaitState("Eqw")
	c.run("qdel", vetoed.id)
	j.finish()

	c.run("cp", wrapper, wrapper+"2")
	c.edit("global", "s|site-shepherd$|&2|")
	require.Contains(t, c.try(rig.Binary, "doctor").Stdout, "does not run the global shepherd_cmd, which has changed")
	c.setup()
	require.Contains(t, c.client("qrsh", "-now", "n", "printenv", "WRAPPED").Stdout, "site-shepherd2\n")
	c.edit("global", "s|site-shepherd2$|site-shepherd|")
	c.requireNoQueueInError()

	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}

func TestDefaultOfAConsumableIsARequest(t *testing.T) {
	c := newCell(t, "t4x2")
	c.setup("--assign")
	c.shell("qconf -sc | sed 's/^gpu .*/gpu gpu INT <= YES JOB 1 0/' >complexes; qconf -Mc complexes")
	rig.AwaitText(t, " true ", func() string { return rig.Read(c.dir + "/spool/execd/node1/gpusensor.names") })
	require.Equal(t, uuid(0), c.devicesFor())
	require.Empty(t, c.devicesFor("-l", "gpu=0"))
}

func TestKillsStrandNothing(t *testing.T) {
	c := newCell(t, "t4x2")
	c.setup("--assign")

	orphan := c.submit("-l", "gpu=1") // which has not opened its card yet, so the driver knows nothing of it
	require.Equal(t, uuid(0), orphan.started().devices)
	c.shell("kill -9 $(cat " + orphan.spooled("pid") + ")")
	c.awaitValue("node1", "gpu.0.state=busy")
	require.Contains(t, rig.Try(t, c.script("on", "node1", rig.Binary, "check", "--config", c.settings)).Stdout, "WARNING - gpu 0: job 1.1 has ended, but")
	orphan.awaitState("")
	holder := c.submit("-l", "gpu=1")
	require.Equal(t, uuid(1), holder.started().devices, "a card whose job has left a process stays off offer")

	// Both grants outlast execd, and with it the sensor.
	// No other job may run meanwhile: it would get the orphan's group, and its end would kill that.
	c.restartExecd("node1")
	c.nodes["node1"].Change("gpu 0 temp=61")
	c.awaitValue("node1", "gpu.0.temp=61")
	c.awaitValue("node1", "gpu.0.state=busy")
	second := c.submit("-l", "gpu=1")
	orphan.finish()
	require.Equal(t, uuid(0), second.started().devices)
	c.awaitValue("node1", "gpu_free=0")
	c.finish(holder, second)
	c.awaitValue("node1", "gpu_free=2")
	c.requireNoQueueInError()
}
