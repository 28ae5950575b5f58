//go:build cluster

package cell

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func (c *cell) keepActive() {
	c.t.Helper()
	c.edit("global", "s/^execd_params.*/execd_params KEEP_ACTIVE=true/")
}

// starts waits for a job's nth start, and returns its cards.
func (j job) starts(n int) string {
	j.t.Helper()
	var all [][]string
	rig.Await(j.t, fmt.Sprint("start ", n), func() (bool, string) {
		all = startLine.FindAllStringSubmatch(j.output(), -1)
		return len(all) >= n, j.output()
	})
	return all[n-1][2]
}

func TestGrantEndsWithItsRunThoughTheDirectoryIsKept(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.keepActive()
	c.addParallelEnvironment()
	c.setup("--assign")

	requeued := c.submit("-r", "y", "-l", "gpu=1,h=node1")
	require.Equal(t, uuid(0), requeued.starts(1))
	c.awaitValue("node1", "gpu_free=1")
	c.shell("qhold " + requeued.id + "; qmod -rj " + requeued.id)
	c.awaitValue("node1", "gpu_free=2")
	other := c.submit("-l", "gpu=1,h=node1")
	require.Equal(t, uuid(0), other.starts(1))
	c.run("qrls", requeued.id)
	require.Equal(t, uuid(1), requeued.starts(2))
	c.finish(requeued, other)

	parallel := c.submitScript(lateTask, "-pe", "mpi", "2", "-masterq", "all.q@node1", "-l", "gpu_per_slot=1")
	c.awaitValue("node2", "gpu_free=1")
	parallel.finish()
	require.Contains(t, parallel.output(), uuid(0)+"\nstatus 0")
	c.awaitValue("node2", "gpu_free=2")
	rig.AwaitText(t, `"job":"`+parallel.id+`.1"`, func() string { return c.shell("cat sge/default/common/gpusensor-records/node2*/2*.jsonl || :") })

	c.signalSensor("node1", "STOP")
	c.configure(`timeout = "1s"`)
	turnedAway := c.submitScript("echo ran", "-l", "gpu=1,h=node1")
	turnedAway.refused("gpusensor")
	c.signalSensor("node1", "CONT")
	c.configure()
	turnedAway.awaitState("")
	require.Equal(t, "ran\n", turnedAway.output())
}

func TestParallelJobThatGoesBackToPendingStrandsNothing(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.addParallelEnvironment()
	// The script's host turns the job away once the test lets it, by when the other has set its cards aside.
	rig.Write(t, c.dir+"/wrapper", "#!/bin/sh -p\nuntil [ -e "+c.dir+"/go ]; do sleep 0.2; done\necho no >error; exit 30\n", 0o755)
	c.edit("node1.cell.test", "$a shepherd_cmd "+c.dir+"/wrapper")
	c.setup("--assign")
	j := c.submit("-pe", "mpi", "2", "-masterq", "all.q@node1", "-l", "gpu_per_slot=1")
	c.awaitValue("node2", "gpu_free=1")
	rig.Write(t, c.dir+"/go", "", 0o644)
	j.awaitState("Eqw")
	c.awaitValue("node2", "gpu_free=2")
}

func TestTaskThatOutlivesItsJobKeepsTheCard(t *testing.T) {
	c := newCell(t, "t4x2")
	c.addParallelEnvironment()
	c.setup("--assign")
	// The task's process leaves its session, and its shepherd is killed before it can end that.
	rig.Write(t, c.home("task.sh"), "#!/bin/bash\nsetsid sleep 600 </dev/null >/dev/null 2>&1 &\necho $! >survivor\nsleep 600\n", 0o755)
	j := c.submitScript("$SGE_BINARY_PATH/qrsh -inherit -cwd node1 ./task.sh & "+jobScript, "-pe", "mpi", "1", "-l", "gpu=2")
	rig.AwaitText(t, "\n", func() string { return rig.Read(c.home("survivor")) })
	c.shell("kill -9 $(cat " + j.spooled("1.node1/job_pid") + " " + j.spooled("1.node1/pid") + ")")
	j.finish()
	c.awaitValue("node1", "gpu.0.state=busy")
	c.run("pkill", "-9", "-u", "user1")
	c.awaitValue("node1", "gpu_free=2")
}

func TestMPICHRanksGetTheirOwnHostsCards(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.nodes["node2"].Change("gpu 0 uuid=GPU-far0\ngpu 1 uuid=GPU-far1")
	c.addParallelEnvironment()
	c.setup("--assign")
	ranks := func(launcher string) []string {
		j := c.submitScript(fmt.Sprintf(`export PATH=$PATH:$SGE_BINARY_PATH GPUSENSOR_CONFIG=%s
			%s %s sh -c 'echo "rank $(hostname) $CUDA_VISIBLE_DEVICES $APPTAINERENV_CUDA_VISIBLE_DEVICES"'`, c.settings, tool(t, "mpich/bin/mpiexec"), launcher),
			"-pe", "mpi", "4", "-l", "gpu_per_slot=1")
		j.awaitState("")
		return slices.Sorted(slices.Values(linesWith(j.output(), " ")))
	}
	line := func(node, cards string) string { return "rank " + node + " " + cards + " " + cards }
	near, far := line("node1", uuid(0)+","+uuid(1)), line("node2", "GPU-far0,GPU-far1")
	require.Equal(t, []string{near, near, far, far}, ranks(""))
	// With -genvall it copies the variables as Intel MPI always does.
	require.Equal(t, []string{near, near, far, far}, ranks("-genvall "+c.asOnNode()+" exec --"))
	require.Equal(t, []string{line("node1", uuid(0)), line("node1", uuid(1)), line("node2", "GPU-far0"), line("node2", "GPU-far1")},
		ranks("-genvall "+c.asOnNode()+" exec --per-rank --"))

	rig.Write(t, c.home("lr=0.1/train"), "echo trained on $CUDA_VISIBLE_DEVICES\n", 0o755)
	require.Equal(t, []string{"trained on " + uuid(0) + "," + uuid(1)}, ranks("-n 1 "+c.asOnNode()+" exec -- ./lr=0.1/train"))

	outside := c.user(rig.Binary, "exec", "--", "true")
	require.Equal(t, 1, outside.Status)
	require.Contains(t, outside.Stderr, "belongs to no job")
}

// asOnNode returns a command that runs the binary with its own host's section of the settings.
func (c *cell) asOnNode() string { return "env -u HOST " + rig.Binary }

func TestWordThatEndsInGPUNeedsNoQmaster(t *testing.T) {
	c := newCell(t, "t4x2")
	c.setup("--assign")
	c.shell("mount --bind /bin/false " + c.program("qstat"))
	rig.Write(t, c.home("job.sh"), "#!/bin/sh\necho \"ran [$CUDA_VISIBLE_DEVICES]\"\n", 0o755)
	words := []string{"--device=gpu"}
	if !onOCS { // whose job file gpusensor cannot read
		words = append(words, "gpu")
	}
	for _, word := range words {
		id := strings.TrimSpace(c.user("qsub", "-terse", "-cwd", "-j", "y", "-o", "out.$JOB_ID", "job.sh", word).Stdout)
		rig.AwaitText(t, "ran []", job{c, id}.output)
		require.Empty(t, job{c, id}.refusals())
	}
	c.shell("umount " + c.program("qstat"))
}
