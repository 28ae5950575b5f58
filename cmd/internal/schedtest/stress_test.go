//go:build cluster

package schedtest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
)

// stressJob appends "+" to a ledger as it starts and "-" before it ends, however it ends. So if two
// jobs overlap in the ledger, they did hold their cards at the same time.
const stressJob = `echo "+ $JOB_ID $(hostname) ${CUDA_VISIBLE_DEVICES:-none} ${GPUSENSOR_SHARE_BYTES:-0} $WANT" >>ledger
sleep $LENGTH
echo "- $JOB_ID" >>ledger
case $END in
job) kill -9 $$ ;;
qdel) $SGE_BINARY_PATH/qdel $JOB_ID; sleep 30 ;;
shepherd) touch kill-shepherd.$JOB_ID; sleep 1 ;;
esac`

func TestMixedLoadGrantsNothingTwice(t *testing.T) {
	c := newCell(t, "h100x8", "h100x8")
	c.configure("share = true")
	c.shell("qconf -mattr queue slots 16 all.q; qconf -as node1,node2")
	c.setup("--assign")

	const jobs, cardBytes = 200, 81559 << 20
	random := rand.New(rand.NewPCG(5, 200))
	kinds := []string{"gpu=1 1", "gpu=1 1", "gpu=2 2", "gpu=4 4", "gpu_share=20G 1", "gpu_share=35G 1", "h_rt=600 0"}
	var script strings.Builder
	for range jobs {
		request, want, _ := strings.Cut(kinds[random.IntN(len(kinds))], " ")
		end := append([]string{"job", "qdel", "shepherd"}, make([]string, 17)...)[random.IntN(20)]
		fmt.Fprintf(&script, "qsub -cwd -j y -o out -l %s -v WANT=%s,END=%s,LENGTH=0.%d job.sh\n", request, want, end, 1+random.IntN(9))
	}
	rig.Write(t, c.home("job.sh"), "#!/bin/sh\n"+stressJob+"\n", 0o755)
	require.Zero(t, c.user("sh", "-ec", script.String()).Status)

	failed, killedSensor := false, false
	for deadline := time.Now().Add(6 * time.Minute); c.run("qstat", "-u", "*") != ""; time.Sleep(300 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the jobs did not finish")
		c.shell(`shopt -s nullglob; for f in home/user1/kill-shepherd.*; do kill -9 $(cat spool/execd/*/active_jobs/${f##*.}.1/pid) || :; rm -f $f; done 2>/dev/null`)
		switch started := strings.Count(rig.Read(c.home("ledger")), "+ "); {
		case started > jobs/4 && !killedSensor:
			killedSensor = true
			c.killSensor("node1")
			c.killSensor("node2")
		case started > jobs/3 && !failed:
			failed = true
			c.nodes["node1"].Change("gpu 0 remap_failed=1")
			c.awaitValue("node1", "gpu_failed=1")
			c.shell("sleep 3; echo ! >>" + c.home("ledger")) // jobs that were granted it before have started
		}
	}

	type holding struct {
		cards []string
		bytes int
	}
	holdings, promised, seen, cardFailed := map[string]holding{}, map[string]int{}, map[string]bool{}, false
	for line := range strings.Lines(rig.Read(c.home("ledger"))) {
		switch f := strings.Fields(line); f[0] {
		case "!":
			cardFailed = true
		case "-":
			for _, card := range holdings[f[1]].cards {
				promised[card] -= holdings[f[1]].bytes
			}
		case "+":
			h := holding{bytes: cardBytes}
			if share, _ := strconv.Atoi(f[4]); share > 0 {
				h.bytes = share
			}
			for id := range strings.SplitSeq(f[3], ",") {
				if card := f[2] + " " + id; id != "none" {
					h.cards, promised[card] = append(h.cards, card), promised[card]+h.bytes
					require.LessOrEqual(t, promised[card], cardBytes, "%s is over-promised at %q", card, line)
					require.False(t, cardFailed && card == "node1 "+uuid(0), "the failed card was granted at %q", line)
				}
			}
			require.Equal(t, f[5], strconv.Itoa(len(h.cards)), line)
			holdings[f[1]], seen[f[1]] = h, true
		}
	}
	for id := 1; id <= jobs; id++ {
		if !seen[strconv.Itoa(id)] {
			t.Fatalf("job %d never ran:\n%s", id, c.shell(fmt.Sprintf("grep -h ' %d.1' spool/*/messages spool/execd/*/messages", id)))
		}
	}
	require.True(t, cardFailed && killedSensor)
	t.Logf("%d jobs, %d requeues", jobs, strings.Count(rig.Read(c.dir+"/spool/qmaster/messages"), "requeued from"))

	c.nodes["node1"].Change("gpu 0 remap_failed=0")
	for node := range c.nodes {
		c.awaitValue(node, "gpu_free=8")
		left, err := os.ReadDir(c.dir + "/spool/execd/" + node + "/active_jobs")
		require.NoError(t, err)
		require.Empty(t, left)
	}
	c.requireNoQueueInError()
}
