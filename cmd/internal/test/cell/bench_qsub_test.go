//go:build cluster && bench

package cell

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBenchSubmission(t *testing.T) {
	c := newCellAlone(t, "h100x8", "t4x2")
	c.setup()
	median := func(request string) float64 {
		r := c.user("bash", "-c", `for i in {1..30}; do t=${EPOCHREALTIME/.}; qsub -h -b y -l $0 true >/dev/null 2>&1; echo $((${EPOCHREALTIME/.} - t)); done`, request)
		var times []float64
		for _, microseconds := range strings.Fields(r.Stdout) {
			x, err := strconv.ParseFloat(microseconds, 64)
			require.NoError(t, err)
			times = append(times, x/1000)
		}
		return medianOf(times)
	}
	t.Logf("qsub with no JSV: %.0f ms", median("gpu=1"))
	c.setup("--jsv")
	t.Logf("with it: no GPU %.0f ms, a GPU %.0f ms, rejected %.0f ms", median("h_rt=60"), median("gpu=1"), median("gpu=9"))
	require.Len(t, linesWith(c.run("qstat", "-u", "*"), "hqw"), 90)
}
