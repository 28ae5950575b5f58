//go:build cluster

package cell

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/test/rig"
)

// furnish gives the cell things of the site's own, which setup must keep.
func (c *cell) furnish() {
	sensor := c.dir + "/site-sensor"
	rig.Write(c.t, sensor, "#!/bin/sh\nwhile read -r l && [ \"$l\" != quit ]; do printf 'begin\\n%s:scratch:7\\nend\\n' $HOST; done\n", 0o755)
	c.addComplex("scratch scr INT <= YES NO 0 0")
	c.addComplex("licence lic INT <= YES YES 0 50")
	c.run("qconf", "-mattr", "exechost", "complex_values", "licence=3", "node2")
	c.edit("global", "s|^load_sensor.*|load_sensor "+sensor+"|")
	c.edit("node2.cell.test", "$ a load_sensor "+sensor)
}

func TestSetupFromBareCellToUndo(t *testing.T) {
	c := newCell(t, "no-gpu", "t4x2", "h100x8", "k10-old")
	c.configure(`legacy = ["soge", "ogs", "cuda"]`)
	c.furnish()
	before := c.dump()

	plan := c.run(rig.Binary, "setup", "--config", c.settings)
	require.Contains(t, plan, "\nqconf -Mconf global\n")
	require.Contains(t, plan, "+ gpu gpu INT <= YES JOB 0 0")
	require.Equal(t, before, c.dump(), "a plan changes nothing")

	require.Contains(t, c.setup(), "done: 3 of 4 hosts have GPUs")
	after := c.dump()
	require.Regexp(t, noChange, c.run(rig.Binary, "setup", "--apply"), "the settings file is remembered")
	require.Equal(t, after, c.dump())
	require.Contains(t, c.run(rig.Binary, "doctor"), "no problem found")
	require.Contains(t, after, "licence=3,")
	c.awaitValue("node1", "scratch=7")
	c.awaitValue("node2", "scratch=7")
	require.NotContains(t, c.run("qhost", "-F"), "?v:")

	require.Equal(t, []string{"node3", "node2", "node4"}, c.placed("-l gpu=5", "-l gpu=1,gpu.t4=1", "-l gpu=4,gpu.k10=4"))
	require.Equal(t, []string{"node3", "node3", "node3", "node2", "node4"}, c.placed("-w e -l gpu=1,gpu_mem=80G,gpu_model=H100", "-w e -l gpu=1,gpu_cc=8",
		"-l gpu.ncuda=1,cuda.0.major=9", "-w e -l gpu=1,gpu_model=t4|v100", "-l gpu.0.name=Tesla?K10*"))
	require.Contains(t, c.user("qsub", "-w", "e", "-b", "y", "-l", "gpu=1,gpu_mem=81G", "true").Stderr, "no suitable queues")
	c.run("qconf", "-au", "user1", "arusers")
	require.Contains(t, c.user("qrsub", "-d", "60", "-l", "gpu=1,gpu.h100=1,gpu_mem=40G,gpu_model=h100").Stdout, "has been granted")
	c.shell("qrdel 1; qconf -du user1 arusers")

	busy := c.submitScript("echo gpu '*' compute=$$:900 >>"+c.nodes["node2"].Path("host")+"\n"+jobScript, "-l", "gpu=2,gpu.t4=2")
	c.awaitValue("node2", "gpu_free=0")
	require.Regexp(t, noChange, c.setup(), "with cards in use")
	busy.finish()

	c.nodes["node2"].Change(`gpu 2 name="NVIDIA L40S" cc=89 mib=46068`)
	c.awaitValue("node2", "gpu.l40s=1")
	grown := c.setup()
	require.Equal(t, []string{"#   + gpu.l40s gpu.l40s INT <= YES JOB 0 0"}, linesWith(grown, "#   "))
	commands := linesWith(grown, "qconf -")
	require.Len(t, commands, 3, "a note, the complex, and the one host")
	require.Regexp(t, `^qconf -rattr exechost complex_values (slots=\d+,)?licence=3,.*,gpu=3,.*,gpu.l40s=1 node2.cell.test$`, commands[2])
	require.NotContains(t, commands[2], "gpu_model")

	c.setup("--rank", "pack", "--assign")
	installed := c.dump()
	require.Contains(t, c.run(rig.Binary, "setup", "--undo"), "qconf -Msconf")
	require.Equal(t, installed, c.dump())
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
	require.Equal(t, "# nothing to undo\n", c.run(rig.Binary, "setup", "--undo", "--apply"))
}

func linesWith(text, part string) (lines []string) {
	for line := range strings.SplitSeq(text, "\n") {
		if strings.Contains(line, part) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestRankings(t *testing.T) {
	c := newCell(t, "no-gpu", "k10-old", "k10-old", "no-gpu")
	c.nodes["node3"].Change(`gpu * name="Tesla T4" cc=75`)
	scheduler := c.run("qconf", "-ssconf")
	hosts := "--hosts=node1,node2,node3" // node4 has no sensor
	c.setup(hosts)
	require.Equal(t, scheduler, c.run("qconf", "-ssconf"))
	requireCPUJobsOnCPUHosts := func() {
		require.Subset(t, []string{"node1", "node4"}, c.placed("", "", "", ""))
		// With the other CPU host out of the way, the one without a sensor still comes before the GPU hosts.
		require.Equal(t, []string{"node4", "node4"}, c.placed("-l h=!node1*", "-l h=!node1*"))
	}

	c.setup(hosts, "--rank", "power")
	require.Equal(t, []string{"node3", "node3"}, c.placed("-l gpu=1", "-l gpu=1"))
	requireCPUJobsOnCPUHosts()

	for _, rank := range []string{"pack", "spread"} {
		c.setup(hosts, "--rank", rank)
		require.Regexp(t, noChange, c.setup(hosts, "--rank", rank))
		requireCPUJobsOnCPUHosts()
		a, b := c.submit("-l", "gpu=1"), c.submit("-l", "gpu=1")
		require.Equal(t, rank == "pack", a.started().node == b.started().node, rank)
		big := c.submit("-l", "gpu=4")
		if rank == "spread" {
			big.waits()
			require.Contains(t, c.run("qconf", "-ssconf"), "max_reservation                   0", "what pack set is taken back")
			require.NotContains(t, c.run("qconf", "-sc"), "10000")
			c.finish(a, b, big)
			continue
		}
		big.started()
		// Two cards are left, and the later but larger request gets them.
		small, large := c.submit("-h", "-l", "gpu=1"), c.submit("-h", "-l", "gpu=2")
		c.run("qrls", small.id+","+large.id)
		large.started()
		require.Equal(t, "qw", small.state())
		c.finish(a, b, big, small, large)
	}
	require.Contains(t, c.run(rig.Binary, "doctor"), "no problem found")
}

func TestDoctorFindsMistakesAndItsCommandsMendThem(t *testing.T) {
	c := newCell(t, "no-gpu", "t4x2")
	require.Contains(t, c.try(rig.Binary, "doctor").Stdout, "no host runs the sensor")
	c.setup("--assign", "--hosts", "node2")
	doctor := func() string { return c.try(rig.Binary, "doctor").Stdout }
	editComplexes := func(sed string) func() {
		return func() { c.shell("qconf -sc | sed -E '" + sed + "' >complexes; qconf -Mc complexes") }
	}
	shell := func(script string) func() { return func() { c.shell(script) } }
	change := func(line string) func() { return func() { c.nodes["node2"].Change(line) } }

	for _, mistake := range []struct {
		finding     string
		plant, mend func() // with no mend, the one that doctor prints is run
	}{
		{"no capacity for the consumable gpu,", shell("qconf -dattr exechost complex_values gpu node2"), nil},
		{"a capacity of gpu=4, but should have 2", shell("qconf -mattr exechost complex_values gpu=4 node2"), nil},
		{"gpu_mem=8G in its complex_values, which caps", shell("qconf -mattr exechost complex_values gpu_mem=8G node2"), nil},
		{"gpu_model=v100 in its complex_values, which hides the reported t4", shell("qconf -mattr exechost complex_values gpu_model=v100 node2"), nil},
		{"all.q@node1.cell.test has gpu_failed in its load_thresholds", shell("qconf -mattr queue load_thresholds np_load_avg=90,gpu_failed=1 all.q"), nil},
		{"node1.cell.test lacks gpu_score, which load_formula uses", func() { c.edit("scheduler", "s/^load_formula.*/load_formula np_load_avg-gpu_score/") }, nil},
		{"node2.cell.test lacks gpusensor's shepherd_cmd", func() { c.edit("node2.cell.test", "/^shepherd_cmd/d") }, nil},
		{"has a load_report_time above 1s", func() { c.edit("node2.cell.test", "$ a load_report_time 00:00:02") }, nil},
		{"sge_shepherd is not executable", shell("chmod 644 sge/default/common/gpusensor/sge_shepherd"), nil},
		{"the sensor is not in its load_sensor", func() { c.edit("node2.cell.test", "/^load_sensor/d") }, nil},
		{"may not run qstat", shell("qconf -dh node2"), nil},
		{"no complex, so no job can ask for them: gpu.0.busId", func() { c.configure(`legacy = ["ogs"]`) }, nil},
		{"the complex gpu_driver does not suit: its type is DOUBLE", editComplexes(`s/^gpu_driver .*/gpu_driver gpu_driver DOUBLE <= YES NO 0 0/`),
			editComplexes(`s/^gpu_driver .*/gpu_driver gpu_driver RESTRING == YES NO NONE 0/`)},
		{"gpusensor/sensor can be written by other users", shell("chmod o+w sge/default/common/gpusensor/sensor"), shell("chmod o-w sge/default/common/gpusensor/sensor")},
		{"gpu_status=driver_mismatch", change("driver init=18"), change("driver init=0")},
		{"is silent: execd reports, but the sensor does not", func() { c.configure(`host = "elsewhere"`) }, func() { c.configure() }},
	} {
		mistake.plant()
		_, rest, _ := strings.Cut(rig.AwaitText(t, mistake.finding, doctor), mistake.finding)
		require.Equal(t, 1, c.try(rig.Binary, "doctor").Status)
		if mistake.mend != nil {
			mistake.mend()
		} else {
			mend := strings.TrimPrefix(strings.Split(rest, "\n")[1], "  mend: ")
			c.shell(strings.Replace(mend, "gpusensor setup", rig.Binary+" setup", 1))
		}
		rig.AwaitText(t, "no problem found", doctor)
	}
}

func TestSetupStopsBeforeAnyChange(t *testing.T) {
	c := newCell(t, "t4x2")
	refuses := func(r rig.Result, reason string, before string) {
		t.Helper()
		require.Equal(t, 1, r.Status, r.Stdout)
		require.Contains(t, r.Stderr, reason)
		require.Equal(t, before, c.dump())
	}
	apply := []string{rig.Binary, "setup", "--apply", "--assign", "--config", c.settings}
	before := c.dump()
	refuses(c.user(apply...), "user1 is not a manager", before)
	refuses(c.try(append(apply, "--hosts", "node9")...), `"node9" is not an execution host`, before)
	for _, command := range []string{"setup", "doctor", "cluster"} {
		refuses(c.try("env", "SGE_QMASTER_PORT=1", rig.Binary, command), "cannot reach qmaster", before)
		refuses(c.try("env", "-u", "SGE_ROOT", rig.Binary, command), "no Grid Engine cell", before)
	}

	c.shell("mkdir mine; cp " + rig.Binary + " " + c.settings + " mine/; chown user1 mine/*")
	refuses(c.try("mine/gpusensor", "setup", "--apply"), c.dir+"/mine/gpusensor belongs to another user (uid 2001): run chown", before)
	refuses(c.try(rig.Binary, "setup", "--apply", "--config", "mine/gpusensor.toml"), "mine/gpusensor.toml belongs to another user", before)
	c.shell("chown sgeadmin mine/*; chown user1 mine")
	refuses(c.try("mine/gpusensor", "setup", "--apply"), c.dir+"/mine belongs to another user", before)
	c.shell("chown sgeadmin mine; mine/gpusensor setup --config mine/gpusensor.toml")

	for row, reason := range map[string]string{
		"gpu g BOOL == YES NO 0 0":           "complex gpu does not suit: its type is BOOL",
		"gpu.t4 gpu.t4 INT <= YES NO 0 0":    "complex gpu.t4 does not suit: it is not consumable",
		"ngpus gpu INT <= YES YES 0 0":       `set consumable = "ngpus"`,
		"gpu.5.util u5 DOUBLE <= YES NO 0 0": "its relop is <=",
	} {
		c.shell("qconf -sc >original")
		c.addComplex(row)
		dump := c.dump()
		refuses(c.try(apply...), reason, dump)
		c.run("qconf", "-Mc", "original")
	}
}

func TestInterruptedSetupCanBeRepeatedOrUndone(t *testing.T) {
	c := newCell(t, "t4x2")
	c.run("qconf", "-dconf", "node1.cell.test")
	before := c.dump()
	// This qconf kills its caller after each change that it has not made before.
	rig.Write(t, c.dir+"/killer/qconf", `#!/bin/sh
$CELL_DIR/killer/real/qconf "$@" || exit
mark=$CELL_DIR/killed.$({ echo "$1"; cat "$2" || echo "$*"; } 2>/dev/null | cksum | tr -d ' ')
case $1 in -[MA]*|-[md]attr|-dconf) [ -e $mark ] || { touch $mark; kill -9 $PPID; } ;; esac`, 0o755)
	qconf := c.program("qconf")
	c.run("install", "-D", qconf, "killer/real/qconf")
	repeat := func(flags string) (runs int) {
		for {
			r := c.try("unshare", "--mount", "bash", "-c", "mount --bind killer/qconf "+qconf+" && "+rig.Binary+" setup --apply "+flags)
			if r.Status == 0 {
				return runs
			}
			runs++
			require.Less(t, runs, 20, r.Stderr)
		}
	}
	require.GreaterOrEqual(t, repeat("--assign --rank pack --hosts node1 --config "+c.settings), 5)
	require.Regexp(t, noChange, c.setup("--assign", "--rank", "pack", "--hosts", "node1"))
	require.Equal(t, uuid(0), c.devicesFor("-l", "gpu=1"))
	require.GreaterOrEqual(t, repeat("--undo"), 4)
	require.Equal(t, before, c.dump())
}

func TestUndoKeepsWhatTheSiteChangedSince(t *testing.T) {
	c := newCell(t, "t4x2")
	c.addComplex("gpu g INT <= YES YES 0 0")
	c.run("qconf", "-mattr", "exechost", "complex_values", "gpu=1,slots=9", "node1")
	c.setup("--rank", "power")
	c.run("qconf", "-mattr", "queue", "load_thresholds", "gpu_failed=1", "all.q")
	require.Contains(t, c.try(rig.Binary, "setup", "--undo", "--apply").Stderr, "gpu_failed in the load_thresholds of queue all.q")
	c.run("qconf", "-rattr", "queue", "load_thresholds", "NONE", "all.q")
	require.Regexp(t, `\ngpu +g +INT +<= +YES +YES`, c.run("qconf", "-sc"), "the site's per-slot gpu is used as it is")
	c.edit("global", "s|^load_sensor.*|&,/bin/later|")
	c.edit("scheduler", "s/^load_formula.*/load_formula load_avg/")
	require.Contains(t, c.run(rig.Binary, "setup", "--undo", "--apply"), "kept, as it has been changed since")
	require.Regexp(t, `(?s)\ngpu +g .*load_formula +load_avg\n.*load_sensor +/bin/later\n.*complex_values +(gpu=1,slots=9|slots=9,gpu=1)\n`, c.dump())
}

func TestRankingLeavesAnotherSensorsGPUsAlone(t *testing.T) {
	c := newCell(t, "t4x2", "no-gpu")
	c.furnish()
	c.addComplex("gpu gpu INT <= YES JOB 0 0")
	c.shell("sed -i s/scratch:7/gpu:7/ site-sensor")
	c.awaitValue("node2", "gpu=7")
	c.setup("--hosts", "node1", "--rank", "spread")
	require.Equal(t, []string{"node2"}, c.placed("-l gpu=7"))
}

func TestHostThatCannotStartTheBinary(t *testing.T) {
	c := newCell(t, "t4x2")
	binary, good := c.install(rig.Binary), rig.Read(rig.Binary)
	c.run(binary, "setup", "--apply", "--config", c.settings)

	for name, spoil := range map[string]func(){
		"absent":               func() { require.NoError(t, os.Remove(binary)) },
		"not executable":       func() { rig.Write(t, binary, good, 0o644) },
		"empty":                func() { rig.Write(t, binary, "", 0o755) },
		"another architecture": func() { rig.Write(t, binary, good[:18]+"\x16"+good[19:], 0o755) }, // e_machine: s390
	} {
		spoil()
		c.killSensor("node1")
		rig.AwaitText(t, "node1.cell.test cannot start the gpusensor binary", func() string { return c.try(rig.Binary, "doctor").Stdout })
		waiting := c.submit("-l", "gpu=1")
		waiting.waits()
		rig.Write(t, binary, good, 0o755)
		require.Equal(t, "node1", waiting.started().node, name)
		waiting.finish()
	}
}

func TestClusterListsEveryCardForAnyUser(t *testing.T) {
	c := newCell(t, "no-gpu", "mixed", "a100x2")
	c.setup()
	table := c.user(rig.Binary, "cluster").Stdout
	require.Regexp(t, `node2.cell.test +1 +a100 +free +87% +79.2 GiB +ok\n`, table)
	require.Regexp(t, `\na100 +4 +4 free\nl40s +1 +1 free\nt4 +1 +1 free\n$`, table)

	c.edit("global", "s/^max_unheard.*/max_unheard 00:00:05/")
	c.signalExecd("node3", "KILL")
	var inventory cluster.Inventory
	require.NoError(t, json.Unmarshal([]byte(rig.AwaitText(t, `"silent":2`, func() string {
		return c.user(rig.Binary, "cluster", "--model", "A100", "--format", "json").Stdout
	})), &inventory))
	require.Equal(t, []cluster.Total{{Model: "a100", Cards: 4, ByState: map[string]int{"free": 2, "silent": 2}}}, inventory.Totals)
}

func TestDocumentedRecipes(t *testing.T) {
	c := newCell(t, "h100x8")
	c.setup()
	c.shell(rig.Documented(t, "policies.md", "gpus_per_user"))
	held, over := c.submit("-l", "gpu=4"), c.submit("-l", "gpu=1")
	held.started()
	over.waits()
	c.finish(held, over)

	require.Contains(t, c.try(rig.Binary, "setup", "--undo").Stderr, "gpu in a quota (qconf -mrqs gpus_per_user)")

	c.shell(strings.NewReplacer("gpunode1", "node1", "slots=56", "slots=1").Replace(rig.Documented(t, "policies.md", "gpu.q")))
	cpu, extra, gpu := c.submit(), c.submit(), c.submit("-l", "gpu=1,gpu_job")
	cpu.started()
	gpu.started()
	require.Equal(t, "qw", extra.state())
}
