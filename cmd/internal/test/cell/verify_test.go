//go:build cluster

package cell

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// Ads in the form of the stock discovery tool, which lists every compute instance.
const (
	stockT4 = `Common=[ GlobalMemoryMb=15360; ]
GPU_a=[ id="GPU-a0000000-5151-4a4a-8b8b-000000000000"; ]`
	stockMIG = `MIG_a=[ id="MIG-a0000000-0000-4a4a-8b8b-000000000000"; GlobalMemoryMb=40192; ]
MIG_b=[ id="MIG-a0000000-0001-4a4a-8b8b-000000000000"; GlobalMemoryMb=40192; ]
MIG_c=[ id="MIG-a0000000-0002-4a4a-8b8b-000000000000"; GlobalMemoryMb=9728; ]`
)

func TestVerifyScriptFindsADifference(t *testing.T) {
	t.Parallel()
	const instances = "mig=1c.3g.40gb:40192:2,2c.3g.40gb:40192:2,"
	for name, c := range map[string]struct {
		host, change, smi, stock string
		rows                     []string // with single blanks; no other row may differ
	}{
		"agreement": {host: "t4x2", stock: stockT4, rows: []string{
			"idle gpu 0 fabric_state - N/A",
			"idle gpu 0 recovery_action - - not compared",
			"idle gpu 0 xids (dmesg) - - not compared",
			"idle GlobalMemoryMb GPU-a0000000-5151 15360 15360 (stock tool)",
			"load gpu.0.state busy busy",
		}},
		"differences": {host: "t4x2", change: "temp=50", smi: "SMI_FABRIC=In Progress", stock: strings.Replace(stockT4, "15360", "14972", 1), rows: []string{
			"idle gpu.0.temp 50 30 DIFFERS",
			"load gpu.0.temp 50 30 DIFFERS",
			"idle gpu 0 fabric_state - In Progress DIFFERS",
			"load gpu 0 fabric_state - In Progress DIFFERS",
			"idle GlobalMemoryMb GPU-a0000000-5151 15360 14972 (stock tool) DIFFERS",
		}},
		"MIG agreement": {host: "mig", change: instances + "1g.10gb:9728:9", smi: "SMI_MIG=1", stock: stockMIG, rows: []string{
			"idle gpu 0 sram_threshold_exceeded - No",
			"idle gpu 0 recovery_action - None",
			"idle gpu 0 mig instances 2 2",
			"idle gpu 0 mig 2 profile 2c.3g.40gb 2c.3g.40gb",
			"idle gpu 0 mig 9 total MiB 9728 9728",
			"idle GlobalMemoryMb MIG-a0000000-0002 9728 9728 (stock tool)",
			"load gpu 0 mig 2 used MiB 913 913",
			"load gpu 0 mig 2 processes 1 1",
			"load gpu 0 mig 9 processes 0 0",
			"load gpu.0.util against the load - 30 not compared",
		}},
		"MIG differences": {host: "mig", change: instances + "1g.20gb:19968:9", smi: "SMI_MIG=1", stock: stockMIG, rows: []string{
			"idle gpu 0 mig 9 profile 1g.20gb 1g.10gb DIFFERS",
			"load gpu 0 mig 9 profile 1g.20gb 1g.10gb DIFFERS",
			"idle gpu 0 mig 9 total MiB 19968 9728 DIFFERS",
			"load gpu 0 mig 9 total MiB 19968 9728 DIFFERS",
			"idle GlobalMemoryMb MIG-a0000000-0002 19968 9728 (stock tool) DIFFERS",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := rig.NewHost(t, c.host)
			h.Change(fmt.Sprintf("gpu 1 absent=1\ngpu 0 %s", c.change))
			rig.Write(t, h.Path("stock"), "#!/bin/sh\necho '"+c.stock+"'\n", 0o755)
			load, device := "compute=$$:900 util=100 period_ms=4000 duty=30", "GPU-a0000000-5151"
			if c.host == "mig" {
				load, device = "compute=$$:900:0", "MIG-a0000000-0000"
			}
			cmd := rig.Command(t, filepath.Join(rig.Root, "scripts/verify-gpu"), rig.Binary, "--window", "4", "--stock", h.Path("stock"),
				"--setting", `nvml_library = "`+h.Path("libnvidia-ml.so.1")+`"`, "--setting", `sysfs_root = "`+h.Dir+`"`,
				"--load", `sh -c 'echo gpu 0 `+load+` >>host; echo $CUDA_VISIBLE_DEVICES >loaded; sleep 1; echo; exec sleep 60'`)
			cmd.Dir = h.Dir
			cmd.Env = append(cmd.Env, "PATH="+filepath.Join(rig.Root, "testdata/fakenvml")+":/usr/bin:/bin", "SMI_LOAD_FILE="+h.Path("loaded"), c.smi)
			r := rig.Try(t, cmd)

			differences := strings.Count(strings.Join(c.rows, "\n"), "DIFFERS")
			require.True(t, strings.HasSuffix(r.Stdout, fmt.Sprintf("\n%d differences\n", differences)), r.Stdout+r.Stderr)
			require.Equal(t, min(differences, 1), r.Status)
			var rows []string
			for line := range strings.Lines(r.Stdout) {
				rows = append(rows, strings.Join(strings.Fields(line), " "))
			}
			require.Subset(t, rows, c.rows)
			require.Contains(t, rig.Read(h.Path("loaded")), device)
		})
	}
}
