//go:build cluster

package cell

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/test/rig"
)

// stressJob appends "+" to a ledger as it starts and "-" before it ends, however it ends. So if two
// entries overlap in the ledger, they did hold their cards at the same time. A parallel job has one for each host.
const stressJob = `#!/bin/bash
if [[ $PE && ! $ON_HOST ]]; then
	for host in $(cut -d' ' -f1 $PE_HOSTFILE); do ON_HOST=1 $SGE_BINARY_PATH/qrsh -inherit -V -cwd $host ./job.sh & done
	wait
else
	entry=$NAME/$SGE_TASK_ID/$HOSTNAME
	echo "+ $entry $HOSTNAME ${CUDA_VISIBLE_DEVICES:-none} ${GPUSENSOR_SHARE_BYTES:-0} $WANT $JOB_ID.${SGE_TASK_ID/undefined/1}" >>ledger
	sleep $LENGTH
	echo "- $entry" >>ledger
fi
case $ON_HOST$END in
job) kill -9 $$ ;;
qdel) $SGE_BINARY_PATH/qdel $JOB_ID; sleep 30 ;;
shepherd) touch kill-shepherd.$JOB_ID; sleep 1 ;;
requeue) ! mkdir requeued.$NAME 2>/dev/null || exit 99 ;;
esac
`

var stressJobs = flag.Int("jobs", 150, "how many the stress test submits")

// stressScript returns the commands that submit a seeded mix, one for each job, and how many entries they should make for each name.
func stressScript(jobs int) (script []string, entries map[string]int) {
	random, entries := rand.New(rand.NewPCG(5, 200)), map[string]int{}
	for i := range jobs {
		name, kind := fmt.Sprint("j", i), []struct {
			options        string
			cards, entries int
		}{
			{"-l gpu=1", 1, 1}, {"-l gpu=1", 1, 1}, {"-l gpu=2", 2, 1}, {"-l gpu=4", 4, 1}, {"-l gpu_share=20G", 1, 1}, {"-l gpu_share=35G", 1, 1},
			{"-l h_rt=600", 0, 1}, {"-l gpu=1 -t 1-3", 1, 3}, {"-l gpu_per_slot=1 -pe pairs 4", 2, 2}, {"-l gpu=1 -now n", 1, 1},
		}[random.IntN(10)]
		end := append([]string{"job", "qdel", "shepherd", "requeue"}, make([]string, 16)...)[random.IntN(20)]
		variables := fmt.Sprintf("NAME=%s,WANT=%d,LENGTH=0.%d", name, kind.cards, 1+random.IntN(9))
		entries[name] = kind.entries
		switch {
		case strings.Contains(kind.options, "-now") && i%2 == 0:
			script = append(script, fmt.Sprintf("qrsh -cwd -N %s %s -v %s ./job.sh </dev/null >>out 2>&1 &\n", name, kind.options, variables))
		case strings.Contains(kind.options, "-now"):
			// A session that a host turns away is over, and its user tries again.
			script = append(script, fmt.Sprintf("(until grep -q '^- %s/' ledger; do ./typist '%s ./job.sh' qlogin %s; done) </dev/null >>out 2>&1 &\n",
				name, strings.ReplaceAll(variables, ",", " "), kind.options))
		case kind.entries == 3:
			end = "" // which would be that of all three
			fallthrough
		default:
			script = append(script, fmt.Sprintf("qsub -cwd -N %s -j y -o out %s -v %s,END=%s job.sh\n", name, kind.options, variables, end))
		}
	}
	return script, entries
}

// resubmitBarred does what the manual tells the owner of a parallel job that Son of Grid Engine bars from its hosts after a requeue.
func (c *cell) resubmitBarred() (count int) {
	for line := range strings.Lines(c.run("qstat", "-u", "*", "-s", "p")) {
		j, fields := job{c, strings.Fields(line)[0]}, strings.Fields(line)
		if fields[len(fields)-1] == "4" && (fields[4] == "Rq" || len(j.refusals()) > 0) && strings.Contains(c.try("qstat", "-j", j.id).Stdout, "clean up") {
			require.Zero(c.t, c.user("sh", "-ec", "qresub $0; qdel $0", j.id).Status)
			count++
		}
	}
	return count
}

// requireRecordForEachGrant goes by the directories that execd has kept. One has only the last grant of its job, and none if the script ran elsewhere.
func (c *cell) requireRecordForEachGrant(node string) {
	grants, _ := filepath.Glob(c.dir + "/spool/execd/" + node + "/active_jobs/*/" + spool.GrantFile)
	ran := map[string]int{}
	for line := range strings.Lines(rig.Read(c.home("ledger"))) {
		if f := strings.Fields(line); f[0] == "+" && strings.HasPrefix(f[2], node) && f[3] != "none" && f[6] != "." { // qlogin has no JOB_ID
			ran[f[6]]++
		}
	}
	for _, path := range grants {
		// A sensor that is killed before it answers leaves a grant under which nothing has run.
		dir := filepath.Dir(path)
		unanswered := strings.Contains(rig.Read(dir+"/error")+rig.Read(dir+"/environment"), control.ErrNoSensor.Error())
		if job := filepath.Base(dir); strings.Contains(rig.Read(path), `"devices"`) && !unanswered {
			ran[job] = max(ran[job], 1)
		}
	}
	rig.Await(c.t, "a record for each grant on "+node, func() (bool, string) {
		recorded, starts := map[string]int{}, map[string]bool{}
		for line := range strings.Lines(c.shell("cat sge/default/common/gpusensor-records/" + node + "*/????-??.jsonl")) {
			var r records.Record
			require.NoError(c.t, json.Unmarshal([]byte(line), &r))
			require.False(c.t, starts[r.Job+r.Start.String()], "recorded twice: %s", line)
			recorded[r.Job], starts[r.Job+r.Start.String()] = recorded[r.Job]+1, true
		}
		for job, n := range ran {
			if recorded[job] < n {
				return false, fmt.Sprintf("job %s has %d records for %d grants", job, recorded[job], n)
			}
		}
		return true, ""
	})
	c.t.Logf("%s: %d jobs with grants", node, len(ran))
}

// fateOf gathers what the accounting, the daemons and the clients say of the job of this name.
func (c *cell) fateOf(name string) string {
	return c.try("bash", "-c", `said=$(qacct -j $0 | grep -E '^(jobnumber|hostname|failed|exit_status)'); echo "$said"
		grep -hE "\b$(awk '/^jobnumber/ {print $2; exit}' <<<"$said")\.1\b" spool/qmaster/messages spool/execd/*/messages
		cat spool/execd/*/active_jobs/$(awk '/^jobnumber/ {print $2; exit}' <<<"$said").1/trace
		grep -aiE 'qrsh|error' home/user1/out | sort | uniq -c | head -20`, name).Stdout
}

func TestMixedLoadGrantsNothingTwice(t *testing.T) {
	jobs := *stressJobs
	c := newCellAlone(t, slices.Repeat([]string{"h100x8"}, min(2+jobs/2000, 5))...) // qmaster loses a requeued job if execd lags by a scheduling run
	c.configure("share = true")
	if jobs > 1000 {
		rig.Write(t, c.settings, strings.Replace(rig.Read(c.settings), "250ms", "1s", 1), 0o644)
	}
	c.keepActive()
	c.addParallelEnvironment()
	c.shell(`qconf -mattr queue slots 16 all.q; qconf -as $(qconf -sel | paste -sd,)
		sed -E 's/^(pe_name) .*/\1 pairs/; s/^(allocation_rule) .*/\1 2/' -i pe; qconf -Ap pe; qconf -aattr queue pe_list pairs all.q`)
	c.setup("--assign")
	c.installProfile()

	const batch, cardBytes = 75, 81559 << 20
	script, entries := stressScript(jobs)
	rig.Write(t, c.home("job.sh"), stressJob, 0o755)

	failed, killedSensor, resubmitted := false, false, 0
	for deadline, round := time.Now().Add(3*time.Minute), 0; ; round++ {
		queued := strings.Count(c.run("qstat", "-u", "*"), "\n")
		if some := script[:min(len(script), batch)]; len(some) > 0 && queued < batch {
			require.Zero(t, c.user("sh", "-ec", strings.Join(some, "")).Status)
			script, deadline = script[len(some):], time.Now().Add(3*time.Minute)
		} else if queued == 0 && c.try("pgrep", "-f", "qlogin -l").Status != 0 {
			break
		}
		time.Sleep(500 * time.Millisecond)
		require.True(t, time.Now().Before(deadline), "the jobs did not finish")
		c.shell(`shopt -s nullglob; for f in home/user1/kill-shepherd.*; do pkill -9 -f "^sge_shepherd-${f##*.} " || :; rm -f $f; done`)
		if round%10 == 0 {
			resubmitted += c.resubmitBarred()
		}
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
	holdings, promised, seen, cardFailed := map[string]holding{}, map[string]int{}, map[string]int{}, false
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
			name, _, _ := strings.Cut(f[1], "/")
			holdings[f[1]] = h
			seen[name]++
		}
	}
	// A task cannot be requeued, so one that finds the sensor dead or its card failed is refused, and says so.
	missing, refused := 0, len(linesWith(rig.Read(c.home("out")), "refused by"))
	for name, n := range entries {
		missing += max(0, n-seen[name])
		if n != 2 && seen[name] < n {
			t.Errorf("%s never ran:\n%s", name, c.fateOf(name))
		}
	}
	assert.LessOrEqual(t, missing, refused)
	require.True(t, cardFailed && killedSensor)
	t.Logf("%d jobs, %d tasks refused, %d resubmitted, %d requeues", jobs, missing, resubmitted, strings.Count(rig.Read(c.dir+"/spool/qmaster/messages"), "requeued from"))

	c.nodes["node1"].Change("gpu 0 remap_failed=0")
	for node := range c.nodes {
		c.awaitValue(node, "gpu_free=8")
		c.requireRecordForEachGrant(node)
	}
	c.requireNoQueueInError()
}
