//go:build cluster && bench

// The benchmarks in real cells are tests, since a cell needs a *testing.T and runs in parallel with others.

package cell

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

const (
	benchScheduleInterval = 3 * time.Second
	benchLoadInterval     = 8 * time.Second
)

// contender is a version of the binary to be measured.
type contender struct{ name, binary string }

func contenders(t *testing.T) []contender {
	return []contender{{"released", binaryOf(t, version02)}, {"current", rig.Binary}}
}

// setupWith sets the cell up as a site would: with that binary's own setup, and at the sensor's default interval.
func (c *cell) setupWith(binary, settings string, flags ...string) {
	c.t.Helper()
	c.configure(settings)
	rig.Write(c.t, c.settings, regexp.MustCompile(`(?m)^interval = .*\n`).ReplaceAllString(rig.Read(c.settings), ""), 0o644)
	c.run(append([]string{binary, "setup", "--apply", "--config", c.settings}, flags...)...)
}

// scheduleByInterval comes before setup, which reads the intervals.
func (c *cell) scheduleByInterval() {
	c.t.Helper()
	c.run("qconf", "-mattr", "queue", "slots", "96", "all.q")
	c.scheduleEvery(int(benchScheduleInterval.Seconds()))
	c.edit("scheduler", "s/^params .*/params MONITOR=1/")
	c.edit("global", fmt.Sprintf(`s/^(load_report_time) .*/\1 00:00:%02.0f/`, benchLoadInterval.Seconds()))
}

// schedulingRun is one pass of the scheduler.
type schedulingRun struct {
	number int
	began  time.Time
}

// lastRun reads the file to which MONITOR=1 adds a line of colons as each run begins.
func (c *cell) lastRun() schedulingRun {
	c.t.Helper()
	path := filepath.Join(c.dir, "sge/default/common/schedule")
	info, err := os.Stat(path)
	require.NoError(c.t, err)
	return schedulingRun{strings.Count(rig.Read(path), "::::::::\n"), info.ModTime()}
}

// backlogJob asks for whole cards, a slice or nothing.
type backlogJob struct {
	request string // for qsub -l
	length  time.Duration
	cards   int
	model   string
	slice   int64 // bytes
}

// backlogScript writes to a ledger as it starts and before it ends. So jobs that overlap there did hold their cards together.
const backlogScript = `#!/bin/bash -p
: ${JOB_ID:=$SLURM_JOB_ID}
echo "+ $JOB_ID $EPOCHREALTIME $HOSTNAME ${CUDA_VISIBLE_DEVICES:-none} ${GPUSENSOR_SHARE_BYTES:-0}" >>ledger
sleep $1
echo "- $JOB_ID" >>ledger
`

// releaseBacklog submits the jobs held, numbered from 1, and releases them at once. It returns the first run that saw them.
func (c *cell) releaseBacklog(jobs []backlogJob) schedulingRun {
	c.t.Helper()
	rig.Write(c.t, c.home("backlog.sh"), backlogScript, 0o755)
	var script strings.Builder
	for _, j := range jobs {
		fmt.Fprintf(&script, "qsub -h -cwd -j y -o out -l %s backlog.sh %.3f\n", j.request, j.length.Seconds())
	}
	r := c.user("sh", "-ec", script.String()+"qrls -u user1")
	require.Zero(c.t, r.Status, r.Stderr)
	rig.Await(c.t, "the first job to reach a host", func() (bool, string) {
		dirs, _ := filepath.Glob(c.dir + "/spool/execd/*/active_jobs/*")
		return len(dirs) > 0, ""
	})
	return c.lastRun()
}

// ledgerEntry is a job's start or, with only the job's number, its end.
type ledgerEntry struct {
	job     int
	started bool
	at      time.Time
	node    string
	devices []string
	slice   int64 // bytes
}

func (c *cell) ledger() []ledgerEntry { return readLedger(c.t, c.home("ledger")) }

func readLedger(t *testing.T, path string) (entries []ledgerEntry) {
	t.Helper()
	for line := range strings.Lines(rig.Read(path)) {
		var e ledgerEntry
		if _, err := fmt.Sscanf(line, "- %d\n", &e.job); err != nil {
			var seconds float64
			var host, devices string
			_, err = fmt.Sscanf(line, "+ %d %f %s %s %d\n", &e.job, &seconds, &host, &devices, &e.slice)
			require.NoError(t, err, line)
			e.started, e.at = true, time.UnixMicro(int64(seconds*1e6))
			e.node, _, _ = strings.Cut(host, ".")
			if devices != "none" {
				e.devices = strings.Split(devices, ",")
			}
		}
		entries = append(entries, e)
	}
	return entries
}

var (
	failedAttempt = regexp.MustCompile(`job \d+\.\d+ failed on host \S+ (.*)`)
	// What differs between two refusals of one kind: numbers, times and the list of the cards' states.
	particulars = regexp.MustCompile(`\b\d[\d/:.]*| \(gpu .*`)
)

// requeues returns how many times a job was sent back to the queue, and a table of the reasons.
func (c *cell) requeues() (count int, table string) {
	attempts := failedAttempt.FindAllStringSubmatch(rig.Read(c.dir+"/spool/qmaster/messages"), -1)
	counts := map[string]int{}
	for _, match := range attempts {
		counts[particulars.ReplaceAllString(match[1], "#")]++
	}
	commonFirst := func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }
	for _, reason := range slices.SortedFunc(maps.Keys(counts), commonFirst) {
		table += fmt.Sprintf("\n%5d  %s", counts[reason], reason)
	}
	return len(attempts), table
}
