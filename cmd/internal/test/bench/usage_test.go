//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// writeRecords spreads so many over 40 hosts and 12 months. Each has a full curve, and every tenth has four cards.
func writeRecords(b *testing.B, dir string, records int) {
	const hosts, months = 40, 12
	card := `{"index":3,"uuid":"` + rig.UUID(3) + `","model":"h100","granted":true,"seconds":3600.125,"gpu_seconds":3600.125,"util_percent":61.25,` +
		`"memory_util_percent":30.5,"peak_memory_bytes":31457280000,"energy_joules":1512052.125,"idle_seconds":0,"memory_bytes":85520809984,"readings":720,` +
		`"curve":[` + strings.Repeat("61,", 22) + `61]}`
	for file := range hosts * months {
		host, start := fmt.Sprintf("node%d.example.org", file%hosts), time.Date(2025, time.Month(1+file/hosts), 2, 0, 0, 0, 125e6, time.UTC)
		path := filepath.Join(dir, host, start.Format("2006-01.jsonl"))
		require.NoError(b, os.MkdirAll(filepath.Dir(path), 0o755))
		f, err := os.Create(path)
		require.NoError(b, err)
		w := bufio.NewWriter(f)
		for job := file; job < records; job += hosts * months {
			cards := card
			if job/(hosts*months)%10 == 0 {
				cards = strings.Repeat(card+",", 3) + card
			}
			fmt.Fprintf(w, `{"version":1,"job":"%d.1","host":%q,"owner":"user%d","project":"vision","name":"train.sh","queue":"gpu.q","request":"gpu=1,h_rt=86400",`+
				`"submitted":%q,"start":%q,"end":%q,"gpus":[%s]}`+"\n",
				job+1, host, job%499, start.Add(-time.Duration(job%9000)*time.Second).Format(time.RFC3339), start.Format(time.RFC3339Nano), start.Add(time.Hour).Format(time.RFC3339Nano), cards)
		}
		require.NoError(b, w.Flush())
		require.NoError(b, f.Close())
	}
}

// peakMiB follows a process to its end. The figure in its rusage will not do, as that starts from the parent's peak.
func peakMiB(pid int) (peak float64) {
	for deadline := time.Now().Add(rig.Deadline); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		kib := rig.Figure(pid, "status", "VmHWM")
		if kib == 0 {
			break
		}
		peak = float64(kib) / 1024
	}
	return peak
}

func BenchmarkUsage(b *testing.B) {
	for _, records := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(records), func(b *testing.B) {
			dir := rig.TempDir(b)
			writeRecords(b, dir, records)
			h := rig.NewHost(b, "no-gpu", fmt.Sprintf("records_dir = %q", dir))
			measure := func(want string, args ...string) {
				var out strings.Builder
				cmd, began := h.Command(args...), time.Now()
				cmd.Stdout = &out
				require.NoError(b, cmd.Start())
				peak := peakMiB(cmd.Process.Pid)
				require.NoError(b, cmd.Wait())
				b.ReportMetric(time.Since(began).Seconds(), args[0]+"-s")
				b.ReportMetric(peak, args[0]+"-MiB")
				require.Contains(b, out.String(), want)
			}
			measure(fmt.Sprintf(`"jobs":%d,`, records), "usage", "--since", "2025-01", "--format", "json")
			measure(fmt.Sprint(records/1000%1000+records/1e6, ",000"), "report", "--since", "2025-01")
			measure("job 4711 ", "job", "4711")
			b.ReportMetric(0, "ns/op")
		})
	}
}
