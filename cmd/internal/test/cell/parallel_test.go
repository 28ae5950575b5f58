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

// addParallelEnvironment adds "mpi", which takes a slot from each host in turn.
func (c *cell) addParallelEnvironment() {
	c.t.Helper()
	c.shell(`qconf -sp smp | sed -E 's/^(pe_name) .*/\1 mpi/; s/^(allocation_rule) .*/\1 $round_robin/; s/^(control_slaves) .*/\1 TRUE/
		s/^(job_is_first_task) .*/\1 FALSE/' >pe; qconf -Ap pe; qconf -aattr queue pe_list mpi all.q`)
}

// rankProgram needs every rank to take part before any prints.
const rankProgram = `#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
	char host[64];
	MPI_Init(NULL, NULL);
	MPI_Barrier(MPI_COMM_WORLD);
	gethostname(host, sizeof host);
	printf("rank %s [%s]\n", host, getenv("CUDA_VISIBLE_DEVICES"));
	return MPI_Finalize();
}
`

func (c *cell) ranks(options ...string) (lines []string, output string) {
	c.t.Helper()
	// The hosts share /dev/shm and two cores.
	j := c.submitScript("mpirun --mca btl self,tcp --mca pml ob1 --bind-to none ./rank", options...)
	j.awaitState("")
	return slices.Sorted(slices.Values(linesWith(j.output(), "rank node"))), j.output()
}

func TestMPIRanksGetTheirOwnHostsCards(t *testing.T) {
	c := newCell(t, "h100x8", "h100x8")
	for card := range 8 {
		c.nodes["node2"].Change(fmt.Sprintf("gpu %d uuid=GPU-far%[1]d", card))
	}
	c.addParallelEnvironment()
	c.setup("--assign")
	rig.Write(t, c.home("rank.c"), rankProgram, 0o644)
	c.run("mpicc", "-o", c.home("rank"), c.home("rank.c"))
	near := func(cards ...int) (rank string) {
		for _, card := range cards {
			rank += "," + uuid(card)
		}
		return "rank node1 [" + rank[1:] + "]"
	}
	twice := func(a, b string) []string { return []string{a, a, b, b} }

	ranks, output := c.ranks("-pe", "mpi", "4", "-l", "gpu_per_slot=1", "-V")
	require.Equal(t, twice(near(0, 1), "rank node2 [GPU-far0,GPU-far1]"), ranks, output)
	c.awaitValue("node2", "gpu.0.state=free") // that host hears of the end later
	ranks, output = c.ranks("-pe", "mpi", "4", "-l", "gpu_per_slot=0.5")
	require.Equal(t, twice(near(0), "rank node2 [GPU-far0]"), ranks, output)

	ranks, output = c.ranks("-pe", "mpi", "4", "-l", "gpu=2", "-masterq", "all.q@node1")
	require.Equal(t, twice(near(0, 1), "rank node2 []"), ranks, output)
	require.Contains(t, output, "gpusensor: gpu=2 is for this host alone, so the job's tasks on other hosts get no GPU: ask for gpu_per_slot=N instead\n")

	c.shell("qconf -sc | sed 's/^gpu .*/gpu gpu INT <= YES YES 0 0/' >complexes; qconf -Mc complexes")
	ranks, output = c.ranks("-pe", "mpi", "5", "-l", "gpu=0.5", "-masterq", "all.q@node1")
	require.Equal(t, append([]string{near(0, 1)}, twice(near(0, 1), "rank node2 [GPU-far0]")...), ranks, output)

	for node := range c.nodes {
		c.awaitValue(node, "gpu_free=8")
	}
	c.requireNoQueueInError()
}

const lateTask = `echo "started $(hostname) [] "; while [ ! -e finish.$JOB_ID ]; do sleep 0.2; done
$SGE_BINARY_PATH/qrsh -inherit -V node2 printenv CUDA_VISIBLE_DEVICES; echo "status $?"`

func TestCardsAreSetAsideForATaskThatStartsLate(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.addParallelEnvironment()
	c.setup("--assign")
	parallel := func(options ...string) job {
		return c.submitScript(lateTask, append(options, "-pe", "mpi", "2", "-masterq", "all.q@node1", "-l", "gpu_per_slot=1")...)
	}

	first := parallel()
	first.started()
	c.awaitValue("node2", "gpu.0.state=job")
	other := c.submit("-l", "gpu=1,h=node2")
	require.Equal(t, uuid(1), other.started().devices)
	first.finish()
	require.Contains(t, first.output(), "\n"+uuid(0)+"\nstatus 0\n")
	c.awaitValue("node2", "gpu.0.state=free")

	// The card fails between the scheduler's last news of it and the job's coming.
	c.awaitValue("node2", "gpu_free=1")
	c.signalExecd("node2", "STOP")
	c.nodes["node2"].Change("gpu 0 lost=1")
	second := parallel()
	second.awaitState("t")
	c.signalExecd("node2", "CONT")
	second.started()
	second.finish()
	require.Regexp(t, `refused by node2.cell.test: the job needs 1 .*\(gpu 0 failed, gpu 1 job\)\nstatus 1\n`, second.output())
	c.requireNoQueueInError()

	c.run("qconf", "-mattr", "pe", "control_slaves", "FALSE", "mpi")
	_, mend, found := strings.Cut(c.try(rig.Binary, "doctor").Stdout, "mpi has control_slaves FALSE on GPU hosts, so its jobs get no cards of their own on other hosts\n  mend: ")
	require.True(t, found)
	c.shell(strings.Split(mend, "\n")[0])
	require.NotContains(t, c.try(rig.Binary, "doctor").Stdout, "control_slaves")
}

func TestParallelJobAndWholeHostJobsAreBookedTogether(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2")
	c.addParallelEnvironment()
	c.scheduleEvery(3)
	c.setup("--assign")
	var singles []job
	for _, node := range []string{"node1", "node2"} {
		singles = append(singles, c.submit("-h", "-l", "gpu=2,h="+node))
	}
	parallel := c.submitScript(lateTask, "-h", "-pe", "mpi", "2", "-masterq", "all.q@node1", "-l", "gpu_per_slot=1")
	c.run("qrls", "-u", "user1")
	all := append([]job{parallel}, singles...)
	c.finish(all...)
	for _, j := range all {
		require.Empty(t, j.refusals())
		require.Contains(t, j.output(), "started")
	}
	require.Contains(t, parallel.output(), "\n"+uuid(0)+"\nstatus 0\n")
}
