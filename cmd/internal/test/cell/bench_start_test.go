//go:build cluster && bench

package cell

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// timedScript prints when it began and when execd wrote pe_hostfile. Only environment and config are
// written between that file and the fork of the shepherd, and those two will not do, since hooks append to them.
const timedScript = `now=$EPOCHREALTIME
echo "$now $(stat -c %.6Y $SGE_JOB_SPOOL_DIR/pe_hostfile) [${CUDA_VISIBLE_DEVICES-}] timed"`

// startTimes has a cell's samples, in milliseconds.
type startTimes struct{ cpu, gpu []float64 }

func TestBenchJobStart(t *testing.T) {
	const samples = 30
	if lag := fileTimeLag(t); lag > 0.2 {
		t.Logf("file times lag by %.1f ms on this kernel, which adds to every time below and lowers the ratios: use Linux 6.13 or later", lag)
	}
	// The baseline has the sensor, so that its jobs can make the same requests.
	all := append([]contender{{"no hook", rig.Binary}}, contenders(t)...)
	times := make([]startTimes, len(all))
	// The cells take turns, so that one job starts at a time and all meet the same noise.
	var turn sync.Mutex
	inTurn := func(do func()) {
		turn.Lock()
		defer turn.Unlock()
		do()
	}
	t.Run("cells", func(t *testing.T) {
		for i, who := range all {
			t.Run(who.name, func(t *testing.T) {
				c, hooked := newCell(t, "h100x8"), i > 0
				inTurn(func() { c.setupWith(who.binary, "", fmt.Sprint("--assign=", hooked)) })
				for range samples {
					inTurn(func() {
						times[i].cpu = append(times[i].cpu, c.timeStart("h_rt=600", false))
						times[i].gpu = append(times[i].gpu, c.timeStart("gpu=1", hooked))
					})
				}
				requeues, reasons := c.requeues()
				require.Zero(t, requeues, reasons)
			})
		}
	})

	base := times[0]
	for i, who := range all {
		if own := times[i]; len(own.gpu) > 0 && len(base.gpu) > 0 {
			cpu, gpu := medianOf(own.cpu), medianOf(own.gpu)
			t.Logf("%-8s  CPU job %5.1f ms, %4.1f x; GPU job %5.1f ms, %4.1f x",
				who.name, cpu, cpu/medianOf(base.cpu), gpu, gpu/medianOf(base.gpu))
		}
	}
}

// timeStart returns the milliseconds from the start of a job's shepherd to the job's first instruction.
func (c *cell) timeStart(request string, getsCard bool) float64 {
	c.t.Helper()
	j := c.submitScript(timedScript, "-l", request)
	c.run("qconf", "-tsm") // saves waiting for the scheduler
	output := rig.AwaitText(c.t, " timed\n", j.output)
	var began, forked float64
	var devices string
	_, err := fmt.Sscan(output, &began, &forked, &devices)
	require.NoError(c.t, err, output)
	require.Equal(c.t, getsCard, devices != "[]", output)
	return 1000 * (began - forked)
}

// fileTimeLag returns the milliseconds by which a file's time is behind the clock. Older kernels stamp files with
// the last timer tick. Newer ones use the exact time if the file was looked at before the write, as stdio does in execd.
func fileTimeLag(t *testing.T) float64 {
	f, err := os.Create(rig.TempDir(t) + "/stamped")
	require.NoError(t, err)
	defer f.Close()
	var lags []float64
	for range 51 {
		before := time.Now()
		_, err := f.WriteString(".")
		require.NoError(t, err)
		info, err := f.Stat()
		require.NoError(t, err)
		lags = append(lags, 1000*before.Sub(info.ModTime()).Seconds())
	}
	return medianOf(lags)
}

func medianOf(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
