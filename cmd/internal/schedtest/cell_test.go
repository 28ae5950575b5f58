//go:build cluster

package schedtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// tool returns a path among what scripts/install-tools.sh has installed.
func tool(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(os.Getenv("TOOLS"), name)
	_, err := os.Stat(path)
	require.NoError(t, err, "run these tests with make test-cluster")
	return path
}

// cell is a throwaway Grid Engine cell. Each of its hosts, node1 and up, is a simulated one.
type cell struct {
	t        *testing.T
	dir      string
	settings string
	nodes    map[string]*rig.Host
}

func newCell(t *testing.T, hosts ...string) *cell {
	t.Helper()
	t.Parallel()
	base := rig.TempDir(t)
	c := &cell{t: t, dir: base + "/cell", settings: base + "/gpusensor.toml", nodes: map[string]*rig.Host{}}
	for i, name := range hosts {
		node := fmt.Sprintf("node%d", i+1)
		c.nodes[node] = rig.NewHost(t, name)
		require.NoError(t, os.Chmod(c.nodes[node].Path("host"), 0o666)) // jobs add their processes
	}
	c.configure()
	rig.Must(t, c.script("up", fmt.Sprint(len(hosts))))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.try("sh", "-c", "qstat -f -u '*' -explain aE; qstat -j; tail -n 20 home/user1/out*; grep -hv '|I|' spool/*/messages spool/execd/*/messages | tail").Stdout)
		}
		rig.Must(t, c.script("down"))
	})
	return c
}

// configure writes the cell's one settings file.
func (c *cell) configure(settings ...string) {
	text := "interval = \"250ms\"\n" + strings.Join(settings, "\n") + "\n"
	for node, h := range c.nodes {
		text += fmt.Sprintf("[hosts.%s]\n%s", node, rig.Read(h.Settings()))
	}
	rig.Write(c.t, c.settings, text, 0o644)
}

func (c *cell) script(verb string, args ...string) *exec.Cmd {
	cmd := rig.Command(c.t, filepath.Join(rig.Root, "scripts/cell.sh"), append([]string{verb, c.dir}, args...)...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "GE_TREE=" + tool(c.t, "gridengine"), "CELL_TTL=900"}
	return cmd
}

// try and run act as root on the master, user as user1 there, and on as root on a node.
func (c *cell) try(words ...string) rig.Result {
	c.t.Helper()
	return rig.Try(c.t, c.script("sh", words...))
}

func (c *cell) run(words ...string) string {
	c.t.Helper()
	return rig.Must(c.t, c.script("sh", words...))
}

func (c *cell) user(words ...string) rig.Result {
	c.t.Helper()
	return rig.Try(c.t, c.script("user", words...))
}

func (c *cell) on(node string, words ...string) {
	c.t.Helper()
	rig.Must(c.t, c.script("on", append([]string{node}, words...)...))
}

func (c *cell) shell(script string) string {
	c.t.Helper()
	return c.run("bash", "-ec", script)
}

func (c *cell) setup(flags ...string) string {
	c.t.Helper()
	return c.run(append([]string{rig.Binary, "setup", "--apply", "--config", c.settings}, flags...)...)
}

// edit passes a configuration, or with "scheduler" the scheduler's, through a sed script.
func (c *cell) edit(name, sed string) {
	c.t.Helper()
	show, store := "-sconf "+name, "-Mconf"
	if name == "scheduler" {
		show, store = "-ssconf", "-Msconf"
	}
	c.run("bash", "-ec", fmt.Sprintf(`mkdir -p edit; SGE_SINGLE_LINE=1 qconf %s | grep . | sed -E "$0" >edit/%s; qconf %s edit/%[2]s`, show, name, store), sed)
}

func (c *cell) addComplex(row string) {
	c.t.Helper()
	c.run("bash", "-ec", `{ qconf -sc; echo "$0"; } >complexes; qconf -Mc complexes`, row)
}

// awaitValue waits until qmaster has a load value, such as gpu=2, from a node.
func (c *cell) awaitValue(node, value string) {
	c.t.Helper()
	rig.AwaitText(c.t, ","+value+",", func() string {
		_, load, _ := strings.Cut(c.run("env", "SGE_SINGLE_LINE=1", "qconf", "-se", node), "load_values")
		return strings.NewReplacer(" ", ",", "\n", ",").Replace(load)
	})
}

// dump is all of the cell's configuration.
func (c *cell) dump() string {
	return c.shell(`export SGE_SINGLE_LINE=1; qconf -sc; qconf -ssconf; qconf -sconf; qconf -sconfl || :; qconf -sm; qconf -ss; qconf -sh
		for h in $(qconf -sconfl); do qconf -sconf $h; done; for q in $(qconf -sql); do qconf -sq $q; done
		for h in $(qconf -sel); do qconf -se $h | grep -v ^load_values; done; find sge/default/common -name 'gpusensor*'`)
}

// job runs until it is told to finish, and says where it runs and with what.
type job struct {
	*cell
	id string
}

const jobScript = `echo "started $(hostname) [${CUDA_VISIBLE_DEVICES-unset}] ${GPUSENSOR_SHARE_BYTES-}"
while [ ! -e finish.$JOB_ID ]; do sleep 0.2; done`

func (c *cell) home(name string) string { return filepath.Join(c.dir, "home/user1", name) }

func (c *cell) submit(options ...string) job {
	c.t.Helper()
	return c.submitScript(jobScript, options...)
}

func (c *cell) submitScript(script string, options ...string) job {
	c.t.Helper()
	rig.Write(c.t, c.home("job.sh"), "#!/bin/bash -p\n"+script+"\n", 0o755)
	r := c.user(append(append([]string{"qsub", "-terse", "-cwd", "-j", "y", "-o", "out.$JOB_ID"}, options...), "job.sh")...)
	require.Zero(c.t, r.Status, r.Stdout+r.Stderr)
	id, _, _ := strings.Cut(strings.TrimSpace(r.Stdout), ".")
	return job{c, id}
}

func (j job) output() string { return rig.Read(j.home("out." + j.id)) }

type start struct{ node, devices, share string }

var startLine = regexp.MustCompile(`started (\S+) \[(.*)\] (\S*)`)

func (j job) started() start {
	j.t.Helper()
	m := startLine.FindStringSubmatch(rig.AwaitText(j.t, "started ", j.output))
	return start{m[1], m[2], m[3]}
}

// state returns qstat's word for the job, or "" once it is gone.
func (j job) state() string {
	for line := range strings.Lines(j.run("qstat", "-u", "*")) {
		if fields := strings.Fields(line); fields[0] == j.id {
			return fields[4]
		}
	}
	return ""
}

func (j job) awaitState(state string) {
	j.t.Helper()
	rig.Await(j.t, fmt.Sprintf("job %s to be in state %q", j.id, state), func() (bool, string) {
		now := j.state()
		return now == state, now + "\n" + j.output()
	})
}

// waits checks that the scheduler has passed the job over, by seeing a later job through.
func (j job) waits() {
	j.t.Helper()
	later := j.submit()
	later.started()
	later.finish()
	require.NotContains(j.t, j.output(), "started")
	require.Contains(j.t, j.state(), "q")
}

func (j job) finish() {
	j.t.Helper()
	j.cell.finish(j)
}

func (c *cell) finish(jobs ...job) {
	c.t.Helper()
	for _, j := range jobs {
		rig.Write(c.t, c.home("finish."+j.id), "", 0o644)
	}
	for _, j := range jobs {
		j.awaitState("")
	}
}

// placed runs a job for each request at once, and returns their nodes.
func (c *cell) placed(requests ...string) (nodes []string) {
	c.t.Helper()
	var jobs []job
	for _, request := range requests {
		jobs = append(jobs, c.submit(strings.Fields(request)...))
	}
	for _, j := range jobs {
		nodes = append(nodes, j.started().node)
	}
	c.finish(jobs...)
	return nodes
}

func (c *cell) requireNoQueueInError() {
	c.t.Helper()
	require.Empty(c.t, strings.TrimSpace(c.try("qselect", "-qs", "E").Stdout))
}

func uuid(index int) string {
	return fmt.Sprintf("GPU-%08x-5151-4a4a-8b8b-%012x", 0xa0000000+0x01010101*index, index)
}

// documented returns the first code block of a docs page that holds marker.
func documented(t *testing.T, page, marker string) string {
	t.Helper()
	for i, block := range strings.Split(rig.Read(filepath.Join(rig.Root, "docs", page)), "```") {
		if _, code, _ := strings.Cut(block, "\n"); i%2 == 1 && strings.Contains(code, marker) {
			return code
		}
	}
	require.Failf(t, "not documented", "%s has no code block with %q", page, marker)
	return ""
}
