//go:build cluster

package cell

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// onOCS is set by the build tag ocs.
var onOCS bool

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
	return newCellAlone(t, hosts...)
}

// newCellAlone is for a test that needs the machine to itself.
func newCellAlone(t *testing.T, hosts ...string) *cell {
	t.Helper()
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
			t.Log(c.try("sh", "-c", "qstat -f -u '*' -explain aE; qstat -j; tail -n 20 home/user1/out*; uniq -c manage.out | tail -n 30; grep -hv '|I|' spool/*/messages spool/execd/*/messages | tail").Stdout)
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
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "GE_TREE=" + tool(c.t, "gridengine"), "GE_ROOT=" + os.Getenv("GE_ROOT"), "CELL_TTL=3600"}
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

func (c *cell) on(node string, words ...string) string {
	c.t.Helper()
	return rig.Must(c.t, c.script("on", append([]string{node}, words...)...))
}

func (c *cell) shell(script string) string {
	c.t.Helper()
	return c.run("bash", "-ec", script)
}

// program returns the path of one of the scheduler's programs.
func (c *cell) program(name string) string {
	c.t.Helper()
	return strings.TrimSpace(c.shell("command -v " + name))
}

// noChange is the output of a setup with nothing to do. Whether it first waits depends on how fast the run before it was.
const noChange = `^(# waiting [1-9]\S* for the hosts to report by the settings that were just edited\n)?# nothing to change\n$`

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

// dump is all of the cell's configuration. The job records are not part of that, and outlast an undo.
func (c *cell) dump() string {
	return c.shell(`export SGE_SINGLE_LINE=1; qconf -sc; qconf -ssconf; qconf -sconf; qconf -sconfl || :; qconf -sm; qconf -ss; qconf -sh; qconf -srqs || :; ls /etc/cron.d
		for h in $(qconf -sconfl); do qconf -sconf $h; done; for q in $(qconf -sql); do qconf -sq $q; done
		for h in $(qconf -sel); do qconf -se $h | grep -Ev "^(load_values|processors)"; done; find sge/default/common -name 'gpusensor*' ! -name gpusensor-records`)
}

// killSensor ends a node's sensor, which its launcher starts again.
func (c *cell) killSensor(node string) {
	c.t.Helper()
	c.signalSensor(node, "KILL")
}

func (c *cell) signalSensor(node, signal string) {
	c.t.Helper()
	published := state.Latest(safefs.Dir{Path: c.nodes[node].Path("run")})
	require.NotNil(c.t, published)
	c.run("kill", "-"+signal, fmt.Sprint(published.PID))
}

func (c *cell) signalExecd(node, signal string) {
	c.t.Helper()
	c.shell("kill -" + signal + " $(cat spool/execd/" + node + "/execd.pid)")
}

func (c *cell) restartExecd(node string) {
	c.t.Helper()
	c.signalExecd(node, "KILL")
	c.on(node, "sh", "-c", "sleep 1; sge_execd >/dev/null 2>&1")
}

func (c *cell) killQmaster() {
	c.t.Helper()
	c.shell("kill -9 $(pgrep -x sge_qmaster)")
}

func (c *cell) startQmaster() {
	c.t.Helper()
	c.shell("sleep 1; SGE_ND=1 setsid sge_qmaster >/dev/null 2>qmaster.out &")
	rig.AwaitText(c.t, "root", func() string { return c.try("qconf", "-sm").Stdout })
}

// install puts a copy of a binary at one path in the cell, as a package would.
func (c *cell) install(binary string) (path string) {
	path = c.dir + "/bin/gpusensor"
	rig.Write(c.t, path, rig.Read(binary), 0o755)
	return path
}

func (c *cell) requireNoQueueInError() {
	c.t.Helper()
	require.Empty(c.t, strings.TrimSpace(c.try("qselect", "-qs", "E").Stdout))
}

var uuid = rig.UUID
