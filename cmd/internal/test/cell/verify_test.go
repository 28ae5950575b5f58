//go:build cluster

package cell

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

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

// It runs beside no cell, whose sensor would not see the script's processes and so remove their fences.
func TestVerifyScriptFindsADifference(t *testing.T) {
	const instances = "mig=1c.3g.40gb:40192:2,2c.3g.40gb:40192:2,"
	for name, c := range map[string]struct {
		host, change, smi, stock string
		rows                     []string // with single blanks; no other row may differ
	}{
		"agreement": {host: "t4x2", stock: stockT4, rows: []string{
			"idle gpu 0 fabric_state - N/A",
			"idle gpu 0 recovery_action - - not compared",
			"idle gpu 0 xids (dmesg) 13x1 13x1",
			"ids gpu 0 by UUID a0000000 a0000000",
			"ids gpu 0 by index a0000000 a0000000",
			"ids no card by UUID none none",
			"fence gpu 0 with no variable a0000000 a0000000",
			"fence no card with no variable none none",
			"load working process MiB 256 256",
			"load working process util 30 30",
			"load resting process util 0 0",
			"idle GlobalMemoryMb GPU-a0000000-5151 15360 15360 (stock tool)",
			"load gpu.0.state busy busy",
		}},
		"differences": {host: "t4x2", change: "temp=50 minor=9", smi: "SMI_FABRIC=In Progress", stock: strings.Replace(stockT4, "15360", "14972", 1), rows: []string{
			"fence no card with no variable none a0000000 DIFFERS", // that minor has no node to close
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
			"load gpu 0 mig 2 used MiB 269 269",
			"fence gpu 0 MIG-a0000000-0001 naming another none none",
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
			t.Parallel()
			h := rig.NewHost(t, c.host)
			h.Change(fmt.Sprintf("gpu 1 absent=1\ngpu 0 %s", c.change))
			rig.Write(t, h.Path("stock"), "#!/bin/sh\necho '"+c.stock+"'\n", 0o755)
			h.LogXid(4, 0, 13)
			for node, number := range map[string]uint64{"nvidia3": unix.Mkdev(195, 3), "nvidia-cap2": unix.Mkdev(508, 2), "nvidia-cap9": unix.Mkdev(508, 9)} {
				require.NoError(t, unix.Mknod(h.Path("dev/"+node), unix.S_IFCHR|0o666, int(number)))
			}
			rig.Write(t, h.Path("proc/devices"), "508 nvidia-caps\n", 0o644)
			rig.Write(t, h.Path("proc/driver/nvidia-caps/mig-minors"), "gpu3/gi2/access 2\ngpu3/gi9/access 9\n", 0o644)
			cmd := verifyCommand(t, h, "--window", "4", "--stock", h.Path("stock"))
			cmd.Env = append(cmd.Env, "PATH="+filepath.Join(rig.Root, "testdata/fakenvml")+":/usr/bin:/bin", "SMI_HOST="+h.Path("host"), "LD_LIBRARY_PATH="+h.Dir, c.smi)
			r := rig.Try(t, cmd)

			differences := strings.Count(strings.Join(c.rows, "\n"), "DIFFERS")
			require.True(t, strings.HasSuffix(r.Stdout, fmt.Sprintf("\n%d differences\n", differences)), r.Stdout+r.Stderr)
			require.Equal(t, min(differences, 1), r.Status)
			var rows []string
			for line := range strings.Lines(r.Stdout) {
				rows = append(rows, strings.Join(strings.Fields(line), " "))
			}
			require.Subset(t, rows, c.rows)
			require.Contains(t, rig.Read(h.Path("sent")), fmt.Sprintf("\n# %d differences\n", differences))
		})
	}
}

func verifyCommand(t *testing.T, h *rig.Host, args ...string) *exec.Cmd {
	return rig.Command(t, filepath.Join(rig.Root, "scripts/verify-gpu"),
		append(args, "--nvml-library", h.Path("libnvidia-ml.so.1"), "--sysfs-root", h.Dir, "--output", h.Path("sent"), rig.Binary)...)
}

func TestVerifyScriptsFileReplaysTheHost(t *testing.T) {
	t.Parallel()
	hosts, _ := filepath.Glob(rig.Root + "/testdata/hosts/*")
	require.NotEmpty(t, hosts)
	for _, path := range hosts {
		h := rig.NewHost(t, filepath.Base(path), `legacy = ["ogs", "soge", "cuda"]`)
		switch filepath.Base(path) {
		case "h100x8":
			h.Change("gpu 0 sram_threshold=1\ngpu 1 recovery=1\ngpu 2 fabric=2\ngpu 3 fabric=3 fabric_status=9\ngpu 4 unknown=Temperature,Power")
			h.LogXid(4, 6, 79)
			for range 250 {
				h.LogXid(4, 6, 13)
			}
			h.Log(4, "NVRM: Xid (PCI:0000:1f:00): 149, pid=1, name=secret, NETIR_LINK_EVT Fatal XC0 i0 Link 03")
		case "a100x2":
			h.Change("uvm dead")
		case "desktop":
			h.Change("gpu 1 crash=Temperature")
		case "t4x2":
			h.Change("switches count=2 driver=nvidia-nvswitch")
		}
		rig.Must(t, verifyCommand(t, h, "--record-only"))
		require.NotContains(t, rig.Read(h.Path("sent")), "secret")
		require.Contains(t, rig.Try(t, verifyCommand(t, h, "--record-only")).Stderr, "File exists")

		replay := &rig.Host{Dir: rig.TempDir(t)}
		rig.Must(t, rig.Command(t, filepath.Join(rig.Root, "scripts/simulate.sh"), h.Path("sent"), replay.Dir))
		rig.Append(t, replay.Settings(), `legacy = ["ogs", "soge", "cuda"]`)
		report := func(h *rig.Host) string {
			text := rig.Must(t, rig.Command(t, rig.Binary, "show", "--format", "sge", "--config", h.Settings()))
			return regexp.MustCompile(`\d+-\d+-\d+T[\d:_]+Z`).ReplaceAllString(text, "TIME")
		}
		require.Equal(t, report(h), report(replay), rig.Read(h.Path("sent")))
	}
}
