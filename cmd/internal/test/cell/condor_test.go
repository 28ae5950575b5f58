//go:build cluster

package cell

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// pool is a throwaway HTCondor pool on one simulated host. Its daemons start as root, so gpusensor
// runs as condor. They see dir as /w.
type pool struct {
	*rig.Host
	t   *testing.T
	dir string
}

func newPool(t *testing.T, host string, changes []string, config string) *pool {
	t.Helper()
	t.Parallel()
	p := &pool{t: t, dir: rig.TempDir(t)}
	p.Host = rig.NewHostIn(t, p.dir+"/sim", host)
	for _, change := range changes {
		p.Change(change)
	}
	// Links and paths must hold inside the pool's own root.
	rig.Must(t, rig.Command(t, "sh", "-ec", `cd "$0"; cp -rL sim/sys sys; rm -rf sim/sys sys/bus/pci/devices/*/driver; mv sys sim/
		cp --remove-destination "$(readlink sim/libnvidia-ml.so.1)" sim/libnvidia-ml.so.1; cp "$1" gpusensor; chmod 666 sim/host`, p.dir, rig.Binary))
	rig.Write(t, p.Settings(), strings.ReplaceAll(rig.Read(p.Settings()), p.dir, "/w")+`interval = "500ms"`+"\n", 0o644)
	rig.Write(t, p.dir+"/job.sh", `#!/bin/sh
echo "started $_CONDOR_SLOT $_CONDOR_AssignedGPUs $CUDA_VISIBLE_DEVICES" >>/w/started.$1
[ -z "$2" ] || echo "gpu $2 compute=$$:3000 util=50" >>/w/sim/host
while [ ! -e /w/finish.$1 ]; do sleep 0.2; done
`, 0o755)

	printed := rig.Must(t, rig.Command(t, p.dir+"/gpusensor", "condor", "config", "--config", p.Settings()))
	printed = strings.ReplaceAll(printed, p.dir, "/w")
	require.Contains(t, printed, "install -d -o condor -g condor -m 755 /w/sim/run\n")
	rank := regexp.MustCompile(`NEGOTIATOR_PRE_JOB_RANK = .*`).FindString(printed)
	rig.Write(t, p.dir+"/gpus.conf", "use security : recommended\n"+config+"\n"+printed+rank+"\n", 0o644)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(p.try("sh", "-c", "condor_status -l | grep -iE 'gpu|cuda' | head -n 70; grep -iE 'gpu|error' local/log/StartLog | tail; cat sim/run/*.conf").Stdout)
		}
		rig.Must(t, p.script("stop"))
	})
	require.NoError(t, os.Mkdir(p.Path("run"), 0o755))
	rig.Write(t, p.dir+"/hook", "chown -R 0:0 sim gpusensor; chown 0:0 .; chmod 1777 .; chown 4243:4243 sim/run\n", 0o644)
	start := p.script("start", p.dir+"/gpus.conf")
	start.Env = append(start.Env, "POOL_HOOK="+p.dir+"/hook")
	rig.Must(t, start)
	return p
}

func (p *pool) script(args ...string) *exec.Cmd {
	cmd := rig.Command(p.t, filepath.Join(rig.Root, "scripts/pool.sh"), args...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "ROOT=" + tool(p.t, "condor/root"), "WORK=" + p.dir, "AS_ROOT=1"}
	return cmd
}

func (p *pool) try(words ...string) rig.Result {
	return rig.Try(p.t, p.script(append([]string{"run"}, words...)...))
}

func (p *pool) submit(name string, count int, lines ...string) {
	p.t.Helper()
	rig.Write(p.t, p.dir+"/job.sub", fmt.Sprintf("executable = /w/job.sh\narguments = %s\nrequest_gpus = 1\nrequest_memory = 10\nrequest_disk = 1M\n"+
		"should_transfer_files = no\n+Name = %[1]q\n%s\nqueue %d\n", name, strings.Join(lines, "\n"), count), 0o644)
	rig.Must(p.t, p.script("run", "condor_submit", "job.sub"))
}

// started waits for so many jobs of a name, and returns a field of each: 1 is the slot and 2 the GPU's id.
func (p *pool) started(name string, count, field int) (values []string) {
	p.t.Helper()
	rig.Await(p.t, fmt.Sprint(count, " jobs ", name), func() (bool, string) {
		text := rig.Read(p.dir + "/started." + name)
		values = nil
		for line := range strings.Lines(text) {
			values = append(values, strings.Fields(line)[field])
		}
		return len(values) >= count, text
	})
	slices.Sort(values)
	return values
}

func (p *pool) finish(name string) {
	p.t.Helper()
	rig.Write(p.t, p.dir+"/finish."+name, "", 0o644)
	rig.Await(p.t, "the queue to empty", func() (bool, string) {
		left := p.try("condor_q", "-af", "Name").Stdout
		return left == "", left
	})
}

// awaitSlot waits until an expression is true of a slot.
func (p *pool) awaitSlot(expression string) {
	p.t.Helper()
	rig.Await(p.t, expression, func() (bool, string) {
		return p.try("condor_status", "-constraint", expression, "-af", "Name").Stdout != "", ""
	})
}

// requireIdle checks that the negotiator has passed over a job of the name, by seeing a later job start.
func (p *pool) requireIdle(name string, running int) {
	p.t.Helper()
	p.submit("after-"+name, 1, "request_gpus = 0")
	p.started("after-"+name, 1, 1)
	rig.Write(p.t, p.dir+"/finish.after-"+name, "", 0o644)
	require.Len(p.t, p.started(name, running, 2), running)
}

func TestCondorMatchesByModel(t *testing.T) {
	p := newPool(t, "k10-old", []string{`gpu 1 name="Tesla T4" cc=75`, "gpu 3 absent=1"}, "")
	p.submit("k10", 3, `require_gpus = Model == "k10"`)
	require.Equal(t, []string{"GPU-a0000000", "GPU-a2020202"}, p.started("k10", 2, 2))
	require.Equal(t, []string{uuid(0), uuid(2)}, p.started("k10", 2, 3))
	p.requireIdle("k10", 2)
	p.finish("k10")

	// Without the T4 the cards are of one model, and the older style of job file finds them.
	p.awaitSlot("CUDADeviceName =?= undefined && CUDACapability == 3.0")
	p.Change("gpu 1 lost=1")
	p.submit("older", 2, `requirements = regexp("Tesla K10", CUDADeviceName)`)
	require.Equal(t, []string{"GPU-a0000000", "GPU-a2020202"}, p.started("older", 2, 2))
}

func TestCondorRankPicksTheStrongerSlot(t *testing.T) {
	// The weak slot has fewer CPUs, which the default pre-job rank would prefer.
	p := newPool(t, "mixed", []string{"gpu 0-1 absent=1"}, `SLOT_TYPE_1 = cpus=8, memory=4000, GPUs=1 : Model == "l40s"
		SLOT_TYPE_2 = cpus=2, memory=2000, GPUs=1 : Model == "t4"
		SLOT_TYPE_2_PARTITIONABLE = true
		NUM_SLOTS_TYPE_2 = 1`)
	p.awaitSlot(`SlotID == 1 && CUDAComputeUnits == 142 && CUDAFreeGlobalMemory == 45459`)
	p.awaitSlot(`SlotID == 2 && CUDAComputeUnits == 40 && CUDADeviceName == "Tesla T4"`)
	const rank = "TARGET.CUDAComputeUnits * TARGET.CUDACoresPerCU + CUDAFreeGlobalMemory"
	p.submit("best", 1, "rank = "+rank)
	require.Equal(t, []string{"GPU-a3030303"}, p.started("best", 1, 2))
	p.finish("best")
	p.awaitSlot("SlotID == 1 && GPUs == 1 && PartitionableSlot")
	p.submit("worst", 1, "rank = -("+rank+")")
	require.Equal(t, []string{"GPU-a2020202"}, p.started("worst", 1, 2))
}

func TestCondorDividesACard(t *testing.T) {
	p := newPool(t, "a100x2", []string{"gpu 1 absent=1"}, "GPU_DISCOVERY_EXTRA = -extra -divide 4")
	p.submit("part", 5, "require_gpus = GlobalMemoryMb == 10240")
	require.Equal(t, slices.Repeat([]string{"GPU-a0000000"}, 4), p.started("part", 4, 2))
	p.requireIdle("part", 4)
	p.awaitSlot("CUDAGlobalMemoryMb == 10240")
}

func TestCondorUsageReachesTheJob(t *testing.T) {
	p := newPool(t, "a100x2", []string{"gpu 1 absent=1"}, "GPU_DISCOVERY_EXTRA = -by-index -prefix Card")
	p.submit("busy", 1, "arguments = busy 0")
	require.Equal(t, []string{"Card0"}, p.started("busy", 1, 2))
	rig.AwaitText(t, "true", func() string {
		return p.try("condor_q", "-af", "GPUsMemoryUsage == 3000 && GPUsAverageUsage > 0.4 && GPUsAverageUsage < 0.6", "GPUsAverageUsage", "GPUsMemoryUsage").Stdout
	})
	p.awaitSlot(`GPUSensorDevices[0].State == "job" && GPUSensorFreeMemoryMb == 37389 && GPUSensorUtilization > 0`)

	p.Change("driver init=9")
	p.awaitSlot(`GPUSensorStatus == "no_driver" && GPUSensorFreeMemoryMb =?= undefined && CUDACapability =?= undefined`)
}

func TestCondorTakesAFailedCardOutAndPutsItBack(t *testing.T) {
	p := newPool(t, "h100x8", []string{"gpu 3-7 absent=1"}, "MASTER_BACKOFF_CONSTANT = 1")
	p.awaitSlot("GPUSensorFailed == 0")
	p.Change("gpu 0 lost=1")
	p.awaitSlot("GPUSensorFailed == 1 && GPUSensorReady")
	p.submit("first", 3)
	require.Equal(t, []string{"GPU-a1010101", "GPU-a2020202"}, p.started("first", 2, 2))
	p.requireIdle("first", 2)
	p.Change("gpu 0 lost=0")
	require.Contains(t, p.started("first", 3, 2), "GPU-a0000000")
	p.finish("first")

	// The startd restarts with every card out: one lost, and two failed but readable.
	p.Change("gpu 0 lost=1\ngpu 1-2 remap_failed=1")
	p.awaitSlot("GPUSensorFailed == 3 && GPUSensorReady")
	born := strings.TrimSpace(p.try("condor_status", "-limit", "1", "-af", "DaemonStartTime").Stdout)
	p.submit("second", 3)
	rig.Must(t, p.script("root", "condor_restart", "-fast", "-daemon", "startd"))
	p.awaitSlot("GPUSensorFailed == 3 && GPUSensorReady && DaemonStartTime > " + born)
	p.requireIdle("second", 0)
	p.Change("gpu * lost=0 remap_failed=0")
	require.Equal(t, []string{"GPU-a0000000", "GPU-a1010101", "GPU-a2020202"}, p.started("second", 3, 2))
}

// shape keeps names, layout and types, and drops values and what the stock tool's simulation does not have.
func shape(inventory string) string {
	for _, rule := range [][2]string{
		{`\w*(Model|Score|TFlops|MemoryBandwidthGBs|DriverVersion|MaxSupportedVersion|NvidiaDriver)=[^;\n]*(; |\n)`, ""},
		{`[0-9a-f]{8}([-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}`, "UUID"},
		{`(GPU[-_])[0-9a-f]{8}`, "${1}SHORT"},
		{`(DeviceName)="[^"]*"`, "$1=TEXT"},
		{`0000:[0-9A-F]{2}:00\.0`, "BUS"},
		{`=\d+\.\d\d\b`, "=HUNDREDTHS"},
		{`=\d+\.\d\b`, "=TENTHS"},
		{`=\d+\b`, "=INTEGER"},
	} {
		inventory = regexp.MustCompile(rule[0]).ReplaceAllString(inventory, rule[1])
	}
	return inventory
}

func TestDiscoverHasTheShapeOfTheStockTool(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "a100x2")
	h.Change("gpu * unsupported=")
	for _, flags := range []string{
		"", "-properties", "-extra -dynamic", "-extra -not-nested", "-p -uuid", "-properties -by-index -not-nested -prefix X",
		"-properties -mixed", "-extra -divide 3 -packed", "-repeat -config", "-dynamic -cron", "-properties -device 1 -by-index",
	} {
		stock := rig.Must(t, rig.Command(t, "/usr/sbin/chroot", append(
			[]string{tool(t, "condor/root"), "/usr/libexec/condor/condor_gpu_discovery", "-simulate:4,2"}, strings.Fields(flags)...)...))
		require.Equal(t, shape(stock), shape(h.Run(append([]string{"condor", "discover"}, strings.Fields(flags)...)...)), flags)
	}
}
