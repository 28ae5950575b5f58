//go:build cluster && bench

package cell

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// process finds one of the cell's by its command line, and returns its id outside the cell.
func (c *cell) process(command string) int {
	c.t.Helper()
	first, err := strconv.Atoi(strings.TrimSpace(rig.Read(c.dir + "/init.pid")))
	require.NoError(c.t, err)
	for pids := []int{first}; len(pids) > 0; pids = append(pids[1:], rig.Children(pids[0])...) {
		if strings.Contains(rig.Read(fmt.Sprintf("/proc/%d/cmdline", pids[0])), command) {
			return pids[0]
		}
	}
	require.Fail(c.t, "no process "+command)
	return 0
}

// TestBenchSensorCPU counts the launcher, the sensor, its worker and its calls of qmaster, on a sharing host that reports every second.
func TestBenchSensorCPU(t *testing.T) {
	const window = 150 * time.Second
	for _, who := range contenders(t) {
		for jobs, target := range map[int]float64{0: 0.2, 8: 0.3} {
			t.Run(fmt.Sprint(who.name, "-", jobs, "-jobs"), func(t *testing.T) {
				c := newCell(t, "h100x8")
				c.setupWith(who.binary, "share = true", "--assign")
				for card := range jobs {
					j := c.submitScript(`echo "started $(hostname) [$CUDA_VISIBLE_DEVICES] $$"; exec sleep 600`, "-l", "gpu=1")
					c.nodes["node1"].Change(fmt.Sprintf("gpu %d util=80 compute=%s:1000:-1:80", card, j.started().share))
				}
				c.awaitValue("node1", fmt.Sprint("gpu_free=", 8-jobs))
				time.Sleep(20 * time.Second) // the other cells are still starting
				launcher := c.process("gpusensor/sensor")
				before := rig.CPUTime(launcher)
				time.Sleep(window)
				t.Logf("%s: %.2f%% of a core (target %g%%)", t.Name(), 100*(rig.CPUTime(launcher)-before).Seconds()/window.Seconds(), target)
				require.Contains(t, c.run("qhost", "-F", "gpu_status"), "gpu_status=ok")
			})
		}
	}
}

// TestBenchQuotaCost has qmaster simulate 200 hosts like node1, on which 50 different parallel jobs find no room.
func TestBenchQuotaCost(t *testing.T) {
	const hosts, requests, runs = 200, 50, 5
	c := newCellAlone(t, "h100x8")
	c.scheduleByInterval()
	c.run("qconf", "-mattr", "queue", "slots", "8", "all.q")
	var names []string
	for i := range hosts {
		names = append(names, fmt.Sprintf("sim%d.cell.test", i))
		rig.Append(t, c.dir+"/etc/hosts", fmt.Sprintf("10.78.0.%d %s\n", i+1, names[i]))
	}
	sets := map[string]string{}
	for _, settings := range []string{"share = false", "share = true"} {
		c.setupWith(rig.Binary, settings, "--assign")
		var rules []string
		for some := range slices.Chunk(names, 100) {
			rules = append(rules, "limit hosts {"+strings.Join(some, ",")+"} to $1")
		}
		sets[settings] = regexp.MustCompile(`limit +hosts \S+ to (.*)`).ReplaceAllString(c.shell("SGE_SINGLE_LINE=1 qconf -srqs"), strings.Join(rules, "\n"))
	}
	c.shell("qconf -drqs $(qconf -srqsl | paste -sd,)")
	c.addComplex("load_report_host lrh STRING == YES NO NONE 0")
	c.edit("global", "s/^qmaster_params.*/qmaster_params SIMULATE_EXECDS=true/")
	c.edit("scheduler", "s/^schedd_job_info.*/schedd_job_info false/")
	c.shell(`SGE_SINGLE_LINE=1 qconf -se node1 | grep -Ev '^(load_values|processors)' | sed '/^complex_values/s/$/,load_report_host=node1.cell.test/' >pattern
		for h in ` + strings.Join(names, " ") + `; do sed "s/^hostname.*/hostname $h/" pattern >host; qconf -Ae host; done
		qconf -aattr queue hostlist '` + strings.Join(names, " ") + `' all.q`)
	rig.Await(t, "the hosts to be simulated", func() (bool, string) { return c.try("qselect", "-qs", "u").Status != 0, "" })
	r := c.user("bash", "-ec", fmt.Sprintf("for i in {1..%d}; do qsub -b y -pe smp 9 -l gpu=1,h_rt=$((600 + i)) true; done", requests))
	require.Zero(t, r.Status, r.Stderr)

	qmaster := c.process("sge_qmaster")
	measure := func(what string) {
		reach := func(number int) {
			rig.Await(t, "a scheduling run", func() (bool, string) { return c.lastRun().number >= number, "" })
		}
		first := c.lastRun().number + 2
		reach(first)
		before := rig.CPUTime(qmaster)
		reach(first + runs)
		t.Logf("%s: %.2f CPU seconds of qmaster for each scheduling run", what, (rig.CPUTime(qmaster)-before).Seconds()/runs)
	}
	measure("no quota")
	for _, settings := range []string{"share = false", "share = true"} {
		rig.Write(t, c.dir+"/quota", sets[settings], 0o644)
		c.run("qconf", "-Mrqs", "quota")
		measure("the quota for " + settings)
	}
	require.Len(t, linesWith(c.run("qstat", "-u", "*"), " qw "), requests)
}
