package main

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
	"gpusensor/format/loadvalue"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// quick makes a sensor follow changes promptly.
const quick = `interval = "40ms"`

func TestMain(m *testing.M) { rig.Main(m) }

// TestScripts runs testdata/scripts. There, "simulate HOST" lays out a host in sim/, "append FILE
// LINE" adds a line to a file, and "exits STATUS ARGUMENT..." runs the binary.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join(rig.Root, "testdata/scripts"),
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, rig.Environment()...)
			env.Setenv("PATH", filepath.Dir(rig.Binary)+":/usr/bin:/bin")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"simulate": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.RemoveAll(ts.MkAbs("sim")))
				ts.Check(ts.Exec(filepath.Join(rig.Root, "scripts/simulate.sh"), filepath.Join(rig.Root, "testdata/hosts", args[0]), "sim"))
				ts.Setenv("GPUSENSOR_CONFIG", ts.MkAbs("sim/gpusensor.toml"))
			},
			"append": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(ts.ReadFile(args[0])+args[1]+"\n"), 0o644))
			},
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(ts.Exec("sh", append([]string{"-c", `timeout 60 gpusensor "$@"; [ $? = "$0" ]`}, args...)...))
			},
		},
	})
}

func requireGolden(t *testing.T, path, got string) {
	t.Helper()
	path = filepath.Join(rig.Root, path)
	if *update {
		rig.Write(t, path, got, 0o644)
	}
	require.Equal(t, rig.Read(path), got, "%s differs; go test ./cmd/gpusensor -update rewrites it", path)
}

var moments = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]{8}Z|1\.\d+e\+09\n# HELP gpusensor_share`)

var energy = regexp.MustCompile(`(energy_joules_total\{.*\}) .*`)

func TestEveryFormatOnEveryHost(t *testing.T) {
	t.Parallel()
	hosts, err := os.ReadDir(filepath.Join(rig.Root, "testdata/hosts"))
	require.NoError(t, err)
	for _, host := range hosts {
		t.Run(host.Name(), func(t *testing.T) {
			t.Parallel()
			h := rig.NewHost(t, host.Name())
			golden := func(name string, args ...string) string {
				r := h.Try(args...)
				require.Empty(t, r.Stderr)
				text := moments.ReplaceAllStringFunc(energy.ReplaceAllString(r.Stdout, "$1 JOULES"), func(moment string) string {
					_, rest, _ := strings.Cut(moment, "e+09")
					return "TIME" + rest
				})
				if r.Status != 0 {
					text += "exit status " + strconv.Itoa(r.Status) + "\n"
				}
				requireGolden(t, filepath.Join("testdata/golden", host.Name(), name), text)
				return r.Stdout
			}
			for _, format := range []string{"table", "json", "csv", "prometheus"} {
				golden(format, "show", "--format", format)
			}
			report := golden("sge", "show", "--format", "sge")
			require.Equal(t, rig.Parse(t, report), h.Start().Await("gpu_status:"+rig.Parse(t, report).Get("gpu_status")), "the sensor and show agree")
			golden("check", "check")
			golden("condor", "condor", "discover", "-extra", "-dynamic")
			h.Configure(`legacy = ["ogs", "soge", "cuda"]`, "per_device = false")
			rig.Parse(t, golden("legacy", "show", "--format", "sge"))
		})
	}
}

func TestEveryReportedValueHasAComplex(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "desktop", `legacy = ["ogs", "soge", "cuda"]`, `consumable = "ngpus"`)
	complexes := h.Run("complexes")
	requireGolden(t, "testdata/golden/complexes", complexes)
	for _, line := range rig.Parse(t, h.Run("show", "--format", "sge")) {
		if name, _, _ := strings.Cut(line, ":"); name != loadvalue.MisfitsName { // which only setup reads
			require.Contains(t, complexes, "\n"+name+" ")
		}
	}
}
