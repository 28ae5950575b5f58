//go:build cluster && bench

package cell

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/test/rig"
)

// standIn logs the time of each call. It keeps the cell's listings and gives them again, answers for any job with the
// details of job 1, and makes no change.
const standIn = `#!/bin/bash
name=${0##*/} dir=${0%%/*} began=$EPOCHREALTIME
trap 'echo "$began $EPOCHREALTIME $name $1" >>$dir/calls' EXIT
case "$name $1 $2" in
"qhost -F -q" | "qstat -q"* | qselect*) [ -s $dir/$name.out ] || %[1]s "$@" >$dir/$name.out; cat $dir/$name.out ;;
"qstat -j"*) %[1]s -j 1 -xml >$dir/details; d=$(<$dir/details); for n in ${2//,/ }; do echo "${d/number>1</number>$n<}"; done ;;
qalter* | qmod*) ;;
*) %[1]s "$@" ;;
esac
`

// TestBenchManage multiplies what a real cell says of one host with 8 guests, and of a job that waits.
func TestBenchManage(t *testing.T) {
	const hosts, waiting, users = 1000, 10_000, 50
	c := newCellAlone(t, "h100x8")
	c.addQueue("low.q", "node1")
	c.configure(`guest_queues = ["low.q"]`, `fair_share = "7d"`, `idle_action = "warn"`, "share = true")
	c.setup("--assign", "--hosts", "node1") // so that the copies are not taken for new hardware
	for range 8 {
		c.submit("-q", "low.q", "-l", "gpu=1").started()
	}
	c.submit("-q", "all.q", "-l", "gpu=1")
	running := c.dir + "/sge/default/common/gpusensor-records/node1.cell.test/running.jsonl"
	rig.AwaitText(t, `"8.1"`, func() string { return rig.Read(running) })
	c.awaitValue("node1", "gpu_free=0")
	dir := c.dir + "/stand-in/"
	for _, name := range []string{"qconf", "qalter", "qmod", "qhost", "qstat", "qselect", "qquota"} {
		rig.Write(t, dir+name, fmt.Sprintf(standIn, c.program(name)), 0o755)
	}
	require.NoError(t, os.Chmod(dir, 0o777))
	pass := func(flags string) (out string, own time.Duration, calls int) {
		rig.Write(t, dir+"calls", "", 0o666)
		began := time.Now()
		out = c.run("sh", "-c", `PATH=$PWD/stand-in:$PATH exec setpriv --reuid sgeadmin --regid sgeadmin --clear-groups "$0" manage `+flags, rig.Binary)
		own = time.Since(began)
		for line := range strings.Lines(rig.Read(dir + "calls")) {
			var from, to float64
			_, err := fmt.Sscan(line, &from, &to)
			require.NoError(t, err)
			own, calls = own-time.Duration((to-from)*float64(time.Second)), calls+1
		}
		return out, own, calls
	}
	out, _, _ := pass("")
	require.Contains(t, out, "requeue")

	jobID := regexp.MustCompile(`(JB_job_number>|\b)([1-8])(</JB_job_number|\.1\b)`)
	forHost := func(text string, i int) string {
		if i == 0 {
			return text
		}
		return jobID.ReplaceAllString(strings.ReplaceAll(text, "node1.", fmt.Sprintf("sim%d.", i)), fmt.Sprintf("${1}%d${2}${3}", i))
	}
	multiply := func(text, pattern string, times int, copyOf func(string, int) string) string {
		require.Regexp(t, pattern, text)
		return regexp.MustCompile(pattern).ReplaceAllStringFunc(text, func(part string) string {
			var all strings.Builder
			for i := range times {
				all.WriteString(copyOf(part, i))
			}
			return all.String()
		})
	}
	rig.Write(t, dir+"qhost.out", multiply(rig.Read(dir+"qhost.out"), `(?s)<host name='node1.*?</host>`, hosts, forHost), 0o666)
	rig.Write(t, dir+"qselect.out", multiply(c.run("qselect"), `.+\n`, hosts, forHost), 0o666)
	told := c.dir + "/sge/default/common/" + sge.CopyFile
	stored := sge.ParseCopy(rig.Read(told))
	for i := 1; i < hosts; i++ {
		stored.Policy.Hosts = append(stored.Policy.Hosts, sge.HostPolicy{Name: forHost("node1.cell.test", i), Assigns: true})
		rig.Write(t, forHost(running, i), forHost(rig.Read(running), i), 0o644)
	}
	rig.Write(t, told, stored.String(), 0o644)
	queues := multiply(rig.Read(dir+"qstat.out"), `(?s)<Queue-List>.*?</Queue-List>`, hosts, forHost)
	list := func(queue string, users int) {
		rig.Write(t, dir+"qstat.out", multiply(queues, `(?s)<job_list state="pending">.*?</job_list>`, waiting, func(job string, i int) string {
			return strings.NewReplacer("number>9<", fmt.Sprintf("number>%d<", 100_000+i), "user1", fmt.Sprint("user", i%users), "all.q", queue).Replace(job)
		}), 0o666)
	}

	list("low.q", 1)
	out, own, calls := pass("--apply")
	require.Equal(t, "nothing to do\n", out)
	t.Logf("nothing to change: %.2f s beside %d calls", own.Seconds(), calls)
	list("all.q", users)
	out, own, calls = pass("--apply")
	t.Logf("%d guests requeued and %d users ranked: %.2f s (target 5 s) beside %d calls", len(linesWith(out, "requeue ")), len(linesWith(out, "rank ")), own.Seconds(), calls)
	require.Greater(t, len(linesWith(out, "requeue ")), 8, "the copies count too")
}

// TestBenchFairShare has a heavy user fill the queue, and three light ones each submit a job now and then.
func TestBenchFairShare(t *testing.T) {
	const heavyJobs, lightJobs, pause = 60, 4, 25 * time.Second
	for _, halfLife := range []string{"off", "7d"} {
		t.Run(halfLife, func(t *testing.T) {
			c := newCell(t, "a100x2", "a100x2")
			c.scheduleByInterval()
			c.configure(fmt.Sprintf("fair_share = %q", halfLife))
			rig.Append(t, c.dir+"/etc/passwd", "user3:x:2003:2003::/:/bin/sh\nuser4:x:2004:2004::/:/bin/sh\n")
			rig.Append(t, c.dir+"/etc/group", "user3:x:2003:\nuser4:x:2004:\n")
			c.setup("--assign")
			c.manageEvery(5 * time.Second)
			lengths, jobs := rand.New(rand.NewPCG(1, 1)), 0
			submit := func(user string) {
				c.submitAs(user, `echo "$USER $((EPOCHSECONDS - SUBMITTED))" >>waits; sleep $LENGTH`,
					"-l", "gpu=1", "-v", fmt.Sprintf("SUBMITTED=%d,LENGTH=%d", time.Now().Unix(), 6+lengths.IntN(7)))
				jobs++
			}
			rig.Write(t, c.home("waits"), "", 0o666)
			for range heavyJobs {
				submit("user1")
			}
			for range lightJobs {
				time.Sleep(pause)
				for _, user := range []string{"user2", "user3", "user4"} {
					submit(user)
				}
			}
			waits := func() []string { return linesWith(rig.Read(c.home("waits")), "user") }
			for started := 0; started < jobs; started = len(waits()) {
				rig.Await(t, "another job", func() (bool, string) { return len(waits()) > started, "" })
			}
			for _, user := range []string{"user1", "user2", "user3", "user4"} {
				var seconds []int
				for _, line := range linesWith(rig.Read(c.home("waits")), user) {
					wait, err := strconv.Atoi(strings.Fields(line)[1])
					require.NoError(t, err)
					seconds = append(seconds, wait)
				}
				slices.Sort(seconds)
				t.Logf("fair_share = %q: %s waits %d s in the median, and %d s at worst", halfLife, user, seconds[len(seconds)/2], slices.Max(seconds))
			}
		})
	}
}
