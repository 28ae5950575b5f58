//go:build cluster

package cell

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/test/rig"
)

// load submits, for a user, a job that puts a process of so many MiB and % on its first card.
func (c *cell) load(user string, mib, util int, options ...string) job {
	c.t.Helper()
	script := fmt.Sprintf("#!/bin/bash\n[ %d = 0 ] || echo \"gpu ${SGE_GPU%%%%,*} compute=$$:%[1]d:-1:%d\" >>%s\n%s\n",
		mib, util, c.nodes["node1"].Path("host"), jobScript)
	rig.Write(c.t, c.home("load.sh"), script, 0o755)
	words := []string{"setpriv", "--reuid", user, "--regid", user, "--init-groups", "env", "-C", c.home(""), "qsub", "-terse", "-cwd", "-j", "y", "-o", "out.$JOB_ID"}
	id, _, _ := strings.Cut(strings.TrimSpace(c.run(slices.Concat(words, options, []string{"load.sh"})...)), ".")
	j := job{c, id}
	j.started()
	return j
}

// awaitRecord waits until an ordinary user's "gpusensor job" says what is wanted.
func (j job) awaitRecord(what string, wanted func(records.Job) bool) (record records.Job) {
	j.t.Helper()
	rig.Await(j.t, "job "+j.id+" "+what, func() (bool, string) {
		r := j.user(rig.Binary, "job", j.id, "--format", "json")
		record = records.Job{}
		return json.Unmarshal([]byte(r.Stdout), &record) == nil && wanted(record), r.Stdout + r.Stderr
	})
	return record
}

func (j job) finalRecord() records.Job {
	j.t.Helper()
	return j.awaitRecord("to have ended", func(r records.Job) bool { return !r.Running })
}

func (j job) awaitHeld(seconds float64) {
	j.t.Helper()
	j.awaitRecord("to have run long enough", func(r records.Job) bool {
		return !slices.ContainsFunc(r.GPUs, func(p records.Part) bool { return p.Seconds < seconds })
	})
}

func TestRecordsMatchTheLoads(t *testing.T) {
	c := newCell(t, "h100x8")
	const watts, cardBytes = 100.3, 81559 << 20
	c.nodes["node1"].Change("gpu 0-7 watts=100 util=0")
	c.nodes["node1"].Change("gpu 0 util=90 mem_util=30 period_ms=300 duty=50 busy_watts=400") // 45%, and 300 W
	c.configure("share = true", `idle_after = "2s"`)
	c.shell(`chmod 777 home/user1; printf 'name vision\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n' >project; qconf -Aprj project`)
	c.setup("--assign")

	submitted := time.Now()
	busy := c.load("user1", 6144, 45, "-l", "gpu=1", "-P", "vision", "-N", "a<b>&=1")
	started := time.Now()
	require.Equal(t, uuid(0), busy.started().devices)
	idle := c.load("user2", 0, 0, "-l", "gpu=2")
	hot, cool := c.load("user1", 9216, 70, "-l", "gpu_share=20G"), c.load("user2", 1024, 10, "-l", "gpu_share=10G")
	require.Equal(t, hot.started().devices, cool.started().devices)
	array := c.load("user2", 0, 0, "-l", "gpu=1", "-t", "1-2")
	killed := c.load("user1", 0, 0, "-l", "gpu=1")
	unseen := c.load("user1", 0, 0, "-l", "gpu=1")
	array.awaitRecord("to have both tasks", func(r records.Job) bool { return len(r.GPUs) == 2 })
	unseen.awaitHeld(3)

	rig.AwaitText(t, idle.id+".1", func() string { return c.user(rig.Binary, "cluster", "--idle").Stdout })
	table := c.user(rig.Binary, "cluster").Stdout
	require.Regexp(t, `h100 +job +\d+% .* `+busy.id+`\.1 +user1\n`, table)
	require.Regexp(t, `h100 +job +0% .* `+idle.id+`\.1 +user2 +\d+`, table)
	require.Regexp(t, `h100 +shared .* user1,user2\b`, table)
	require.NotContains(t, c.user(rig.Binary, "cluster", "--idle").Stdout, " "+busy.id+".1")

	// One job ends unseen by the sensor, which is stopped and then killed.
	c.signalSensor("node1", "STOP")
	unseen.finish()
	c.signalSensor("node1", "KILL")
	require.GreaterOrEqual(t, unseen.finalRecord().GPUSeconds, 3.0)
	c.run("qdel", killed.id)
	require.Equal(t, []string{"card " + strconv.Itoa(killed.finalRecord().GPUs[0].Index) + " was never used"}, killed.finalRecord().Advice)
	hot.awaitHeld(20)
	finishing := time.Now()
	c.finish(busy, idle, hot, cool, array)

	r := busy.finalRecord()
	require.Equal(t, []string{"user1", "vision", "a<b>&=1"}, []string{r.Owner, r.Project, r.Name})
	require.Greater(t, r.GPUSeconds, finishing.Sub(started).Seconds()-0.25)
	require.Less(t, r.GPUSeconds, time.Since(submitted).Seconds())
	require.InDelta(t, 45, *r.Util, 2)
	require.InDelta(t, 15, *r.MemUtil, 2)
	require.InEpsilon(t, watts+200, *r.Joules/r.GPUSeconds, 0.02)
	require.Zero(t, *r.IdleSeconds)
	require.Equal(t, []string{"peak 6 GiB of 79.6: gpu_share=8G would do"}, r.Advice)

	r = idle.finalRecord()
	require.Len(t, r.GPUs, 2)
	require.Zero(t, *r.Util)
	require.Greater(t, *r.IdleSeconds, r.GPUSeconds/2)
	require.InEpsilon(t, watts, *r.Joules/r.GPUSeconds, 0.02)

	r = cool.finalRecord()
	require.InDelta(t, 10, *r.Util, 2)
	require.Equal(t, uint64(1<<30), *r.PeakBytes)
	require.InEpsilon(t, float64(10<<30)/cardBytes, r.GPUSeconds/r.GPUs[0].Seconds, 0.001)
	require.InEpsilon(t, watts, *r.Joules/r.GPUSeconds, 0.02)
	// It had the card to itself at first, and with it the card's figure, which here is 0.
	require.Contains(t, hot.finalRecord().GPUs[0].Curve, 70)
	require.Contains(t, c.user(rig.Binary, "job", array.id).Stdout, ", 2 tasks\n")

	rows, err := csv.NewReader(strings.NewReader(c.user(rig.Binary, "usage", "--format", "csv").Stdout)).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 3)
	for _, row := range rows[1:] {
		var want float64
		for _, j := range map[string][]job{"user1": {busy, hot, killed, unseen}, "user2": {idle, cool, array}}[row[0]] {
			want += j.finalRecord().GPUSeconds / 3600
		}
		hours, _ := strconv.ParseFloat(row[2], 64)
		require.Equal(t, "4", row[1])
		require.InDelta(t, want, hours, 1e-5)
	}
	require.Equal(t, "8 sgeadmin\n", c.shell(`cd sge/default/common/gpusensor-records/node1.cell.test; echo $(cat $(ls *.jsonl | grep -vF .cards.) | wc -l) $(stat -c %U *.jsonl | sort -u)`))

	require.Contains(t, c.run(rig.Binary, "setup", "--undo", "--apply"), "gpusensor-records are kept")
	require.Equal(t, r, cool.finalRecord())
}

func TestRecordsOfAParallelJobAndOfAHostWithoutAssignment(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2", "t4x2")
	c.nodes["node3"].Change("gpu 1 util=40")
	c.addParallelEnvironment()
	c.setup()
	c.setup("--assign", "--hosts", "node1,node2")

	parallel := c.submit("-pe", "mpi", "2", "-l", "gpu_per_slot=1", "-q", "*@node1,*@node2")
	unassigned := c.submitScript(`echo "gpu 1 compute=$$:2048" >>`+c.nodes["node3"].Path("host")+"\n"+jobScript, "-hold_jid", "999", "-l", "gpu=1,h=node3")
	parallel.awaitRecord("on both hosts", func(r records.Job) bool { return len(r.GPUs) == 2 })
	unassigned.awaitHeld(2)
	c.awaitValue("node3", "gpu.1.user=user1")
	c.finish(parallel, unassigned)

	parallel.finalRecord()
	require.Contains(t, c.user(rig.Binary, "job", parallel.id).Stdout, "(job.sh) of user1, in all.q, on 2 hosts\n")
	r := unassigned.finalRecord()
	require.Equal(t, []string{"user1", "", "job.sh"}, []string{r.Owner, r.Project, r.Name})
	require.Regexp(t, `"request":"gpu=1[^"]*","submitted":"[^"]+","dependent":true`, c.shell("cat sge/default/common/gpusensor-records/node3*/????-??.jsonl"))
	require.InDelta(t, 40, *r.Util, 2)
	require.Equal(t, uint64(2<<30), *r.PeakBytes)
	require.Regexp(t, `^user,.*\nuser1,2,[^\n]*\n$`, c.user(rig.Binary, "usage", "--format", "csv").Stdout, "no host lacks the owner")
}

func TestSummaryEndsTheErrorFile(t *testing.T) {
	c := newCell(t, "t4x2")
	c.configure("job_summary = true")
	rig.Write(t, c.dir+"/epilog", "#!/bin/sh\necho the site has its say >&2\n", 0o755)
	c.setup("--assign")

	// This comes before the epilog, for which the shepherd would make the file again.
	tidy := c.submitScript("rm out.$JOB_ID", "-l", "gpu=1")
	rig.AwaitText(t, "error file gets no summary", func() string { return rig.Read(c.nodes["node1"].Path("log")) })
	require.NoFileExists(t, c.home("out."+tidy.id))

	c.run("qconf", "-mattr", "queue", "epilog", c.dir+"/epilog", "all.q")
	j := c.submit("-l", "gpu=1")
	j.awaitHeld(2)
	j.finish()
	require.Regexp(t, `the site has its say\ngpusensor: job 2.1 had 1 GPU \(t4\) on node1.cell.test for \d.*\ngpusensor: 0.0\d GPU-hours, 0% utilisation, .* Wh\ngpusensor: card \d was never used\n$`,
		rig.AwaitText(t, "never used", j.output))
	require.Empty(t, j.refusals())
	c.requireNoQueueInError()
}

func TestShareThatIsAwayFullOrHungDelaysNothing(t *testing.T) {
	c := newCell(t, "t4x2")
	c.configure(`timeout = "5s"`)
	c.setup("--assign")
	const folder = "sge/default/common/gpusensor-records"
	var jobs []job
	throughTrouble := func(doctor string) {
		t.Helper()
		j := c.submit("-l", "gpu=1")
		j.started()
		j.finish()
		jobs = append(jobs, j)
		rig.AwaitText(t, doctor, func() string { return c.try(rig.Binary, "doctor").Stdout })
	}

	c.run("mv", folder, "away")
	throughTrouble("gpusensor-records, is missing")
	c.shell("mv away " + folder)
	jobs[0].finalRecord()

	c.shell("mount -t tmpfs -o size=4k,mode=755 full " + folder + "; head -c 4096 /dev/zero >" + folder + "/filler")
	throughTrouble("the job records of node1.cell.test do not arrive, and wait on the host")
	c.run("umount", "-l", folder)
	jobs[1].finalRecord()

	// A file system that nobody serves, for as long as this process lives.
	pid := strings.TrimSpace(c.shell(`exec 9<>/dev/fuse; mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0,allow_other hung ` + folder + `/node1.cell.test
		sleep 600 >/dev/null 2>&1 & echo $!`))
	throughTrouble("records_dir does not answer")
	c.awaitValue("node1", "gpu_status=ok")
	c.shell("kill " + pid + "; umount -cl " + c.dir + "/" + folder + "/node1.cell.test")
	jobs[2].finalRecord()

	rig.AwaitText(t, "no problem found", func() string { return c.try(rig.Binary, "doctor").Stdout })
	require.Equal(t, "3\n", c.shell("cat $(ls "+folder+"/*/*.jsonl | grep -vF .cards.) | wc -l"))
	require.Empty(t, slices.Concat(jobs[0].refusals(), jobs[1].refusals(), jobs[2].refusals()))
}
