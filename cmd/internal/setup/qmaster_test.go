package setup

import (
	"io"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/doctor"
	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/test/rig"
)

const testdata = "../../../testdata/"

// qmaster is a cell behind the fake qconf, with the configuration of a real Open Cluster Scheduler.
type qmaster struct {
	t    *testing.T
	root string
}

// newQmaster has a host for each of the simulated ones, by the same name and with the same report.
func newQmaster(t *testing.T, hosts ...string) *qmaster {
	q := &qmaster{t, rig.TempDir(t)}
	me, err := user.Current()
	require.NoError(t, err)
	fakes := rig.FakeCommands(t, testdata+"..")
	t.Setenv("PATH", fakes+":/usr/bin:/bin")
	t.Setenv("SGE_ROOT", q.root)
	t.Setenv("SGE_CELL", "default")
	t.Setenv("GPUSENSOR_CONFIG", q.common("gpusensor.toml"))

	rig.Write(t, q.common("act_qmaster"), "master\n", 0o644)
	rig.Write(t, q.common("bootstrap"), "admin_user "+me.Username+"\nbinary_path "+fakes+"\n", 0o644)
	q.configure("")
	require.NoError(t, os.Mkdir(q.cronDir(), 0o755))
	q.write("version", "OCS 9.1.4\n")
	q.write("clients", strings.Join(hosts, "\n"))
	q.write("complexes", regexp.MustCompile(`(?m)^gpu.*\n`).ReplaceAllString(rig.Read(testdata+"ocs/qconf-sc.txt"), ""))
	q.write("scheduler", rig.Read(testdata+"ocs/qconf-ssconf.txt"))
	q.write("conf/global", strings.TrimPrefix(rig.Read(testdata+"ocs/qconf-sconf.txt"), "#global:\n"))
	q.write("queue/all.q", rig.Read(testdata+"ocs/qconf-sq.txt"))
	q.write("host/global", "")
	q.set("scheduler", "load_formula", "np_load_avg")
	q.set("conf/global", "load_sensor", "NONE")
	for _, h := range hosts {
		report := regexp.MustCompile(`(?m)^(begin|end)\n`).ReplaceAllString(rig.Read(testdata+"golden/"+h+"/sge"), "")
		q.write("load/"+h, regexp.MustCompile(`(?m)^node1:([^:]*):`).ReplaceAllString(report, "$1=")+"gpu_binary=(devel)\n")
		q.write("host/"+h, "")
	}
	return q
}

func (q *qmaster) common(name string) string { return filepath.Join(q.root, "default/common", name) }

func (q *qmaster) cronDir() string { return q.root + "/cron.d" }

func (q *qmaster) configure(settings string) {
	rig.Write(q.t, q.common("gpusensor.toml"), "# the cell's\n"+settings+"\n", 0o644)
}

func (q *qmaster) read(name string) string { return rig.Read(filepath.Join(q.root, "qmaster", name)) }

func (q *qmaster) write(name, text string) {
	rig.Write(q.t, filepath.Join(q.root, "qmaster", name), text, 0o644)
}

func (q *qmaster) get(object, key string) string {
	return sge.ParseObject(q.read(object)).Get(key)
}

func (q *qmaster) set(object, key, value string) {
	q.write(object, sge.ParseObject(q.read(object)).With(key, value).String())
}

// setValue changes one of a host's complex_values or load values.
func (q *qmaster) setValue(file, name, value string) {
	q.write(file, strings.ReplaceAll(sge.ParseList(q.read(file), "\n").With(name, value).String(), " ", "="))
}

func (q *qmaster) addComplex(row string) { q.write("complexes", q.read("complexes")+row+"\n") }

// replaceComplex removes it if the row is empty.
func (q *qmaster) replaceComplex(name, row string) {
	q.write("complexes", regexp.MustCompile(`(?m)^`+name+` .*`).ReplaceAllString(q.read("complexes"), row))
}

// dump is all of the configuration, whatever its layout.
func (q *qmaster) dump() (objects []string) {
	paths, _ := filepath.Glob(q.root + "/qmaster/[ch]o*/*")
	quotas, _ := filepath.Glob(q.root + "/qmaster/quota/*")
	entries, _ := filepath.Glob(q.cronDir() + "/*")
	for _, path := range append(slices.Concat(paths, quotas, entries), q.root+"/qmaster/complexes", q.root+"/qmaster/scheduler") {
		objects = append(objects, filepath.Base(path)+": "+strings.Join(strings.Fields(regexp.MustCompile(`(?m)^#.*|\\\n`).ReplaceAllString(rig.Read(path), "")), " "))
	}
	files, _ := os.ReadDir(q.common(""))
	for _, f := range files {
		objects = append(objects, f.Name())
	}
	return objects
}

// try runs Run or Undo, with all its waits, in no time.
func (q *qmaster) try(command func(plan.Options, io.Writer) error, o plan.Options) (printed string, err error) {
	var out strings.Builder
	o.CronDir = q.cronDir()
	synctest.Test(q.t, func(*testing.T) { err = command(o, &out) })
	return out.String(), err
}

func (q *qmaster) do(command func(plan.Options, io.Writer) error, o plan.Options) string {
	q.t.Helper()
	out, err := q.try(command, o)
	require.NoError(q.t, err, out)
	return out
}

func (q *qmaster) doctor() string {
	q.t.Helper()
	var out strings.Builder
	found, err := doctor.Run(plan.Options{CronDir: q.cronDir()}, &out)
	require.NoError(q.t, err)
	require.Equal(q.t, found, strings.Contains(out.String(), "  mend: "))
	return out.String()
}

// mend runs the qconf command that doctor gives for a problem.
func (q *qmaster) mend(problem string) {
	q.t.Helper()
	_, rest, found := strings.Cut(q.doctor(), problem)
	require.True(q.t, found, q.doctor())
	_, rest, _ = strings.Cut(rest, "  mend: ")
	command, _, _ := strings.Cut(rest, "\n")
	cmd := rig.Command(q.t, "sh", "-c", command)
	cmd.Env = os.Environ()
	rig.Must(q.t, cmd)
	require.NotContains(q.t, q.doctor(), problem)
}
