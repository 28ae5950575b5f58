package jsv

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func exchange(parameters string, check func(Submission) Result) string {
	var out strings.Builder
	Serve(strings.NewReader("START\n"+parameters+"BEGIN\nQUIT\nSTART\n"), &out, check)
	return strings.TrimPrefix(out.String(), "STARTED\n")
}

func echo(s Submission) Result {
	return Result{Reject: fmt.Sprintln(s.Hard, s.Soft, s.PE, s.Slots, s.MostSlots)}
}

func TestProtocol(t *testing.T) {
	long := strings.Repeat("x", 2*longest)
	require.Equal(t, "RESULT STATE REJECT gpusensor: gpu=1 a=b smp 2 8?\n",
		exchange("PARAM CMDARG0 "+long+"\nPARAM l_hard gpu=1\nPARAM l_soft a=b\nPARAM pe_name smp\nPARAM pe_min 2\nPARAM pe_max 8\n", echo))
	require.Equal(t, "RESULT STATE ACCEPT\n", exchange("PARAM l_hard gpu="+long+"\n", echo))
	require.Equal(t, "LOG WARNING gpusensor: soft\nPARAM l_hard a=1\nRESULT STATE CORRECT\n",
		exchange("", func(Submission) Result { return Result{Hard: "a=1", Warnings: []string{"soft"}} }))
}

func TestJobIsAcceptedWhateverBecomesOfTheCheck(t *testing.T) {
	require.Equal(t, "RESULT STATE ACCEPT\n", exchange("", func(Submission) Result { panic("fault") }))
	synctest.Test(t, func(t *testing.T) {
		require.Equal(t, "RESULT STATE ACCEPT\n", exchange("", func(s Submission) Result {
			time.Sleep(2 * Deadline)
			return echo(s)
		}))
		time.Sleep(2 * Deadline)
	})
}

func TestOnlyAGPURequestCostsQmasterAnything(t *testing.T) {
	for hard, want := range map[string]bool{"": false, "h_rt=60,h=gpu1": false, "h_rt=60,gpu.t4=1": true, "g=1": true} {
		require.Equal(t, want, Submission{Hard: hard}.MayWantGPU([]string{"g", ""}), hard)
	}
}

func FuzzEachCommandGetsOneAnswer(f *testing.F) {
	f.Add("PARAM l_hard a\rRESULT STATE ACCEPT\nBEGIN\nPARAM pe_min 99999999999999999999\nPARAM\n")
	f.Fuzz(func(t *testing.T, parameters string) {
		for line := range strings.Lines(exchange(parameters+"\n", echo)) {
			require.Regexp(t, `^(STARTED|RESULT STATE (ACCEPT|REJECT gpusensor: \PC*))\n$`, line)
		}
	})
}
