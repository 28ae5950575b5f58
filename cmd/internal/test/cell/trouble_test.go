//go:build cluster

package cell

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// bearsUp checks what must hold through any trouble, and that the job which it kept back runs once it is mended.
func (c *cell) bearsUp(request, reason string, mend func()) {
	c.t.Helper()
	gpu, cpu, namesake := c.submit("-r", "n", "-l", request), c.submit(), c.submit("-N", "gpu_share")
	gpu.refused(reason)
	for _, j := range []job{cpu, namesake} {
		require.Empty(c.t, j.started().devices, reason)
		require.Empty(c.t, j.refusals(), reason)
	}
	c.requireNoQueueInError()
	mend()
	require.Contains(c.t, gpu.started().devices, "GPU-", reason)
	c.finish(gpu, cpu, namesake)
}

func TestNoJobSuffersForABadBinary(t *testing.T) {
	c := newCell(t, "t4x2")
	binary := c.install(rig.Binary)
	c.run(binary, "setup", "--apply", "--assign", "--config", c.settings)
	mend := func() { c.install(rig.Binary) }

	require.NoError(t, os.Remove(binary))
	c.bearsUp("gpu=1", "ended with status 127", mend)
	for script, reason := range map[string]string{"": "ended with status 0", "#!/bin/sh\nkill -SEGV $$": "ended with status 139"} {
		rig.Write(t, binary, script, 0o755)
		c.bearsUp("gpu=1", reason, mend)
	}
}

func TestNoJobSuffersForTheSettingsTheDiskOrTheSensor(t *testing.T) {
	c := newCell(t, "t4x2")
	c.configure(`consumable = "cards"`)
	c.setup("--assign")

	rig.Write(t, c.settings, "consumable = \n", 0o644)
	c.awaitValue("node1", "gpu_status=bad_config")
	c.bearsUp("cards=1", "gpusensor.toml", func() { c.configure(`consumable = "cards"`) })

	host := c.nodes["node1"]
	c.shell("mount -t tmpfs -o nr_inodes=1,mode=755 full " + host.Path("run"))
	host.Change("gpu 0 xid=79")
	c.awaitValue("node1", "gpu.0.state=failed")
	require.Equal(t, uuid(1), c.devicesFor("-l", "cards=1"))
	c.run("umount", "-l", host.Path("run"))

	// With no load values, the scheduler goes by the host's capacity.
	c.edit("node1.cell.test", "$ a load_sensor none")
	rig.AwaitText(t, "from a reading of its own", func() string { return c.on("node1", rig.Binary, "show", "--config", c.settings) })
	c.bearsUp("cards=1", "the sensor is not running", func() { c.edit("node1.cell.test", "/^load_sensor/d") })
}

func TestNoJobSuffersWhileQmasterIsAway(t *testing.T) {
	c := newCell(t, "t4x2")
	c.configure(`timeout = "3s"`)
	c.setup("--assign")

	c.signalExecd("node1", "STOP")
	gpu, cpu := c.submit("-l", "gpu=1"), c.submit("-N", "train_gpu", "-v", "CONDA_DEFAULT_ENV=tf-gpu")
	gpu.awaitState("t")
	cpu.awaitState("t")
	c.shell("sleep 1; kill -STOP $(cat spool/qmaster/qmaster.pid)") // once the jobs have left it
	c.signalExecd("node1", "CONT")
	require.Empty(t, cpu.started().devices)
	rig.AwaitText(t, "qmaster did not answer", func() string {
		return rig.Read(c.dir+"/spool/execd/node1/messages") + rig.Read(gpu.spooled("error"))
	})
	require.Empty(t, gpu.output())

	c.shell("kill -CONT $(cat spool/qmaster/qmaster.pid)")
	require.Equal(t, uuid(0), gpu.started().devices)
	c.requireNoQueueInError()
}

func TestJobIsDeletedOrExecdRestartedDuringAdmission(t *testing.T) {
	c := newCell(t, "t4x2")
	c.configure(`timeout = "90s"`)
	c.setup("--assign")
	held := func() job {
		c.nodes["node1"].Change("driver hang=*")
		j := c.submit("-r", "n", "-l", "gpu=2")
		rig.AwaitText(t, "\n", func() string { return rig.Read(j.spooled("pid")) })
		require.Empty(t, c.devicesFor(), "a CPU job does not wait")
		require.Empty(t, j.output())
		return j
	}

	deleted := held()
	c.run("qdel", deleted.id)
	c.nodes["node1"].Change("driver hang=")
	deleted.awaitState("")

	survivor := held()
	c.restartExecd("node1")
	c.nodes["node1"].Change("driver hang=")
	require.Equal(t, uuid(0)+","+uuid(1), survivor.started().devices)
	survivor.finish()
	c.awaitValue("node1", "gpu_free=2")
	c.requireNoQueueInError()
}

func TestRefusedClientDoesNotHang(t *testing.T) {
	c := newCell(t, "t4x2")
	c.addParallelEnvironment()
	binary := c.install(rig.Binary)
	c.run(binary, "setup", "--apply", "--assign", "--config", c.settings)
	fails := func(reason string, words ...string) {
		t.Helper()
		r := c.client(words...)
		require.NotZero(t, r.Status, words)
		require.Contains(t, r.Stdout+r.Stderr, reason, words)
	}
	for _, client := range [][]string{{"qrsh", "true"}, {"qrsh"}, {"qlogin"}} {
		fails("gpu=0.5 is not a whole number", append([]string{client[0], "-now", "n", "-l", "gpu=0.5"}, client[1:]...)...)
	}

	parallel := c.submitScript(`task() { $SGE_BINARY_PATH/qrsh -inherit node1 printenv CUDA_VISIBLE_DEVICES; echo "status $?"; }
		task; while [ ! -e again ]; do sleep 0.2; done; task`, "-pe", "mpi", "2", "-l", "gpu=1", "-V")
	rig.AwaitText(t, uuid(0)+"\nstatus 0\n", parallel.output)
	require.NoError(t, os.Remove(binary))
	rig.Write(t, c.home("again"), "", 0o644)
	require.Contains(t, rig.AwaitText(t, "status 1\n", parallel.output), "gpusensor: refused by node1")
	parallel.awaitState("")
	fails("ended with status 127", "qlogin", "-now", "n", "-l", "gpu=1")
	fails("try again later", "qrsh", "-l", "gpu=1", "true")
	c.requireNoQueueInError()
}
