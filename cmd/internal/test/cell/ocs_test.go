//go:build cluster && ocs

package cell

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func init() { onOCS = true }

// onEachHost prints what a task gets on each of the job's hosts.
const onEachHost = `for host in $(cut -d' ' -f1 $PE_HOSTFILE); do
	$SGE_BINARY_PATH/qrsh -inherit -V $host 'echo "task $(hostname) [$CUDA_VISIBLE_DEVICES] [$SGE_HGR_gpu]"'
done`

func (c *cell) tasks(options string) []string {
	c.t.Helper()
	j := c.submitScript(onEachHost, strings.Fields(options)...)
	j.awaitState("")
	return linesWith(j.output(), "task ")
}

func TestRequestsByScope(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.addParallelEnvironment()
	c.setup("--assign", "--jsv")
	require.Equal(t, uuid(0), c.devicesFor("-l", "h_rt=600", "-scope", "master", "-l", "gpu=1", "-pe", "smp", "2"))

	tasks := c.tasks("-pe mpi 2 -scope master -q *@node1 -l gpu=2 -scope slave -l h_rt=600")
	require.Len(t, tasks, 2)
	require.Contains(t, tasks[0], "node1 ["+uuid(0)+","+uuid(1)+"]")
	require.Contains(t, tasks[1], "node2 []")

	tasks = c.tasks("-pe mpi 2 -scope master -q *@node1 -scope slave -l gpu_per_slot=1")
	require.Len(t, tasks, 2)
	require.Contains(t, tasks[1], "node2 ["+uuid(0)+"]")

	require.Contains(t, c.user("qsub", "-b", "y", "-pe", "mpi", "2", "-scope", "master", "-l", "gpu=3", "true").Stderr, "the largest host has 2 cards")
	holder := c.submit("-l", "gpu=1,h=node1")
	holder.started()
	c.says("1 card by user1 on node1", "why", c.submit("-pe", "mpi", "2", "-scope", "master", "-l", "gpu=2", "-q", "*@node1").id)
	c.requireNoQueueInError()
}

func TestScriptAndTasksOnOneHostAddUp(t *testing.T) {
	c := newCell(t, "h100x8")
	c.addParallelEnvironment()
	c.setup("--assign")
	require.Equal(t, uuid(0)+","+uuid(1)+","+uuid(2), c.devicesFor(strings.Fields("-pe mpi 2 -scope master -l gpu=1 -scope slave -l gpu_per_slot=1")...), "here the script takes no slot")
}

func TestHostConsumableGivesEachHostItsCards(t *testing.T) {
	c := newCell(t, "h100x8", "h100x8")
	c.addComplex("gpu gpu INT <= YES HOST 0 0")
	c.addParallelEnvironment()
	c.setup("--assign", "--jsv")
	tasks := c.tasks("-pe mpi 6 -l gpu=2")
	require.Len(t, tasks, 2)
	for _, task := range tasks {
		require.Contains(t, task, " ["+uuid(0)+","+uuid(1)+"]")
	}
	c.says("Such cards are free", "why", "-l", "gpu=8", "--pe", "mpi 2")
	require.Contains(t, c.run(rig.Binary, "doctor"), "no problem found")
}

// newMapCell has gpu as an RSMAP, with the given ids on each host.
func newMapCell(t *testing.T, host string, ids ...string) *cell {
	c := newCell(t, strings.Fields(strings.Repeat(host+" ", len(ids)))...)
	c.addComplex("gpu gpu RSMAP <= YES HOST 0 0")
	for i, value := range ids {
		if value != "" {
			c.run("qconf", "-mattr", "exechost", "complex_values", "gpu="+value, fmt.Sprint("node", i+1))
		}
	}
	return c
}

func TestEachHostFollowsItsOwnIDs(t *testing.T) {
	c := newMapCell(t, "h100x8", "2(gpu5 gpu2)", "4(4-7)", "")
	c.addParallelEnvironment()
	before := c.dump()
	c.setup("--assign", "--jsv", "--rank", "pack")
	require.Regexp(t, noChange, c.setup())
	require.ElementsMatch(t, []string{
		"task node1 [" + uuid(5) + "] [gpu5]", "task node2 [" + uuid(4) + "] [4]", "task node3 [" + uuid(0) + "] [" + uuid(0) + "]",
	}, c.tasks("-pe mpi 3 -l gpu=1"))

	j := c.submit("-l", "gpu=1,h=node1", "-v", "SGE_HGR_gpu=gpu0")
	require.Equal(t, uuid(5), j.started().devices)
	j.finish()
	require.Equal(t, 5, j.finalRecord().GPUs[0].Index)
	require.Empty(t, c.devicesFor("-v", "SGE_HGR_gpu=gpu0"))
	c.says("the largest host has 8 cards", "why", "-l", "gpu=9")
	require.Contains(t, c.user(rig.Binary, "cluster", "--free").Stdout, "qsub -l gpu=1")

	c.run("qconf", "-mattr", "exechost", "complex_values", "gpu=2(gpu5 gpu8)", "node1")
	require.Contains(t, c.try(rig.Binary, "doctor").Stdout, "node1.cell.test has ids of gpu that match no whole card: gpu8\n")
	c.run("qconf", "-mattr", "exechost", "complex_values", "gpu=2(gpu5 gpu2)", "node1")
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}

func TestIDOfADeadCardTrapsNoJob(t *testing.T) {
	c := newMapCell(t, "t4x2", "2(gpu0 gpu1)")
	c.setup("--assign")
	c.nodes["node1"].Change("gpu 0 lost=1")
	c.awaitValue("node1", "gpu=1")

	first := c.submit("-l", "gpu=1")
	require.Equal(t, uuid(1), first.started().devices)
	require.Contains(t, c.run("qstat", "-j", first.id), "gpu0")
	c.awaitValue("node1", "gpu=0")
	second := c.submit("-l", "gpu=1")
	second.waits()
	first.finish()
	require.Equal(t, uuid(1), second.started().devices)
	require.Empty(t, append(first.refusals(), second.refusals()...))
}

func TestCardOfAJobFromBeforeAssignmentDoesNotStandIn(t *testing.T) {
	c := newMapCell(t, "t4x2", "2(gpu1 gpu0)")
	c.setup()
	earlier := c.submit("-l", "gpu=1")
	earlier.started()
	c.setup("--assign")
	c.nodes["node1"].Change("gpu 0 lost=1")
	c.awaitValue("node1", "gpu_free=1")

	later := c.submit("-l", "gpu=1")
	later.waits()
	earlier.finish()
	require.Equal(t, uuid(1), later.started().devices)
}

func TestIDOfASharedCardIsNotGrantedAgain(t *testing.T) {
	c := newMapCell(t, "t4x2", "2")
	c.configure("share = true")
	c.setup("--assign")
	require.Equal(t, uuid(0), c.submit("-l", "gpu_share=1G").started().devices)
	require.Equal(t, uuid(1), c.submit("-l", "gpu=1").started().devices)
}

func TestFiguresReachTheAccounting(t *testing.T) {
	c := newCell(t, "t4x2")
	c.nodes["node1"].Change("gpu 0 util=40")
	c.configure("job_summary = true")
	c.edit("global", "s/^reporting_params.*/& usage_patterns=power:watt*/")
	c.setup("--assign")
	j := c.load("user1", 2048, 40, "-l", "gpu=1")
	j.awaitHeld(3)
	j.finish()

	accounted := rig.AwaitText(t, "exit_status", func() string { return c.try("qacct", "-j", j.id).Stdout })
	figure := func(name string) float64 {
		match := regexp.MustCompile(`(?m)^` + name + ` +([\d.]+)`).FindStringSubmatch(accounted)
		require.NotNil(t, match, "no %s in\n%s", name, accounted)
		x, _ := strconv.ParseFloat(match[1], 64)
		return x
	}
	require.InDelta(t, j.finalRecord().GPUSeconds, figure("gpu_seconds"), 2)
	require.InDelta(t, 40, figure("gpu_util_percent"), 2)
	require.InDelta(t, 2<<30, figure("gpu_peak_memory_bytes"), 0)
}
