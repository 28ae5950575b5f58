package shepherd

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/format/loadvalue"
)

func TestMain(m *testing.M) { rig.Main(m) }

const nodeName = "node1.cell.test"

// node is an exec host with the real sensor on simulated cards, in a cell whose qmaster gives recorded answers.
type node struct {
	*rig.Host
	t      *testing.T
	sensor *rig.Sensor
	root   string
	owner  string
	names  spool.GPUNames
}

func newNode(t *testing.T, host string) *node {
	me, err := user.Current()
	require.NoError(t, err)
	n := &node{Host: rig.NewHost(t, host, `interval = "40ms"`).Schedule(), t: t, root: rig.TempDir(t), owner: me.Username}
	n.names = request.Names(sge.Complexes{}, loadvalue.Options{Consumable: "gpu"})
	t.Setenv("PATH", "/usr/bin:/bin")
	t.Setenv("SGE_ROOT", n.root)
	t.Setenv("SGE_CELL", "default")
	t.Setenv("HOST", nodeName)
	rig.Write(t, n.common("act_qmaster"), "master\n", 0o644)
	rig.Write(t, n.common("bootstrap"), "admin_user "+n.owner+"\nbinary_path "+rig.FakeCommands(t, rig.Root)+"\n", 0o644)
	n.sensor = n.Start()
	n.sensor.Await("gpu_status:ok")
	return n
}

func (n *node) common(name string) string { return filepath.Join(n.root, "default/common", name) }

func (n *node) source() config.Source { return config.Source{Path: n.Settings()} }

func (n *node) answer(command, output string) {
	rig.Write(n.t, filepath.Join(n.root, "qmaster", command), output, 0o644)
}

// recorded returns what Open Cluster Scheduler printed for a job.
func recorded(name string) string {
	return rig.Read(rig.Root + "/testdata/ocs/qstat-j-" + name + ".xml")
}

// asking returns what Son of Grid Engine prints for a job with these requests.
func asking(requests string) string {
	text := "<JB_job_number>1</JB_job_number><JB_hard_resource_list>"
	for _, r := range (sge.Complexes{}).Requests(requests) {
		text += fmt.Sprintf("<l><CE_name>%s</CE_name><CE_stringval>%s</CE_stringval><CE_doubleval>%f</CE_doubleval><CE_consumable>2</CE_consumable></l>", r.Name, r.Text, r.Number)
	}
	return text + "</JB_hard_resource_list>"
}

// dispatch has qmaster and execd know a job, with as yet an empty directory.
func (n *node) dispatch(number int, qstat string) spool.Task {
	n.answer(fmt.Sprintf("qstat -j %d -xml", number), qstat)
	rig.Write(n.t, n.Path(fmt.Sprintf("jobs/00/0000/%04d.1", number)), strings.NewReplacer("<", "\x00", ">", "\x00").Replace(qstat), 0o644)
	task := spool.Task{Spool: safefs.Dir{Path: n.Dir}, Name: fmt.Sprint(number, ".1")}
	require.NoError(n.t, os.MkdirAll(task.Path(), 0o755))
	return task
}

// prepare writes what execd does before it starts a task's shepherd, for which the test's parent process stands.
func (n *node) prepare(task spool.Task, environment ...string) spool.Task {
	config := fmt.Sprintf("host=%s\njob_owner=%s\njob_name=train\nja_task_id=0\nhost_slots=2\ncwd=%s\nstderr_path=%[3]s\n", nodeName, n.owner, n.Dir)
	rig.Write(n.t, task.Path()+"/config", config, 0o644)
	rig.Write(n.t, task.Path()+"/environment", strings.Join(environment, "\n")+"\n", 0o644)
	rig.Write(n.t, task.Path()+"/pid", strconv.Itoa(os.Getppid()), 0o644)
	n.t.Chdir(task.Path())
	return task
}

// start admits a job as its launcher would.
func (n *node) start(number int, qstat string, environment ...string) (spool.Task, error) {
	return n.prepare(n.dispatch(number, qstat), environment...), Admit(n.source(), n.names)
}

func (n *node) mustStart(number int, qstat string, environment ...string) spool.Task {
	n.t.Helper()
	task, err := n.start(number, qstat, environment...)
	require.NoError(n.t, err)
	return task
}

func variable(task spool.Task, name string) string {
	if value, set := task.Submitted(name); set {
		return value
	}
	return "unset"
}

func devices(task spool.Task) string { return variable(task, "CUDA_VISIBLE_DEVICES") }

func uuids(cards ...int) string {
	var ids []string
	for _, card := range cards {
		ids = append(ids, rig.UUID(card))
	}
	return strings.Join(ids, ",")
}
