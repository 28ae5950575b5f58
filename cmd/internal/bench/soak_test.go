//go:build bench

package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
)

var (
	requests = flag.Int("requests", 1_000_000, "the least number of requests in the soak")
	faults   = flag.Int("faults", 1000, "the number of faults in the soak")
	seed     = flag.Uint64("seed", 1, "chooses the faults")
)

type footprint struct {
	mib                             float64
	descriptors, threads, processes int
}

func measure(pid int) footprint {
	return footprint{
		pssMiB(pid),
		family(pid, func(pid int) int {
			open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
			return len(open)
		}),
		family(pid, func(pid int) int { return rig.Figure(pid, "status", "Threads") }),
		family(pid, func(int) int { return 1 }),
	}
}

func TestSoak(t *testing.T) {
	settings := []string{`interval = "20ms"`, `window = "160ms"`, `timeout = "300ms"`}
	h := rig.NewHost(t, "h100x8", settings...).Schedule()
	s := rig.Start(t, alone(t, h))
	random := rand.New(rand.NewPCG(*seed, 0))

	asked, checked := 0, ""
	ask := func(n int) {
		for ; n > 0; n-- {
			s.Send("\n")
			if reply := s.Receive(); string(reply) != checked { // the same bytes need no second look
				checked = string(reply)
				rig.Parse(t, checked)
			}
			asked++
		}
	}
	// suffer goes through one fault, seeing it reported and then gone.
	suffer := func(cause, cure func(), symptom string) {
		cause()
		if symptom != "" {
			s.Await(symptom)
		}
		ask(*requests / *faults / 2)
		cure()
		ask(*requests / *faults / 2 + 1)
		s.Await("gpu_status:ok", "gpu:8")
	}
	change := func(line string) func() { return func() { h.Change(line) } }
	configure := func(line string) func() { return func() { h.Configure(append(settings, line)...) } }
	calls := []string{"GetCount", "GetMemoryInfo", "GetSamples", "HandleByIndex", "*"}

	var early footprint
	s.Await("gpu:8")
	for i := range *faults {
		kind := random.IntN(8)
		if kind >= 6 && random.IntN(10) > 0 { // an edit takes seconds to settle, so most give way to another fault
			kind += 2
		}
		switch card, call := random.IntN(8), calls[random.IntN(len(calls))]; kind {
		case 0:
			suffer(change(fmt.Sprintf("driver hang=%s", call)), change("driver hang="), "gpu_status:hung")
		case 1:
			suffer(change(fmt.Sprintf("driver wedge=%s", call)), change("driver wedge="), "gpu_status:hung")
		case 2:
			suffer(change(fmt.Sprintf("driver crash=%s", call)), change("driver crash="), "gpu_status:crashed")
		case 3:
			workers := s.Workers()
			suffer(func() {
				for _, worker := range workers {
					_ = syscall.Kill(worker, syscall.SIGKILL) // it may have been renewed just now
				}
			}, func() {
				rig.Await(t, "a new worker", func() (bool, string) { return len(s.Workers()) == 1 && !slices.Equal(s.Workers(), workers), "" })
			}, "")
		case 4:
			suffer(change(fmt.Sprintf("gpu %d lost=1", card)), change(fmt.Sprintf("gpu %d lost=0", card)), "gpu_failed:1")
		case 5:
			suffer(change(fmt.Sprintf("gpu %d hang=GetSamples", card)), change(fmt.Sprintf("gpu %d hang=", card)), "gpu_failed:1")
		case 6:
			suffer(configure("nonsense ="), configure(""), "gpu_status:bad_config")
		case 7:
			suffer(configure(fmt.Sprintf("[rename]\nh100 = 'x%d'", i)), configure(""), fmt.Sprintf("gpu.x%d:8", i))
		case 8:
			suffer(change(fmt.Sprintf("gpu %d fabric=2", card)), change(fmt.Sprintf("gpu %d fabric=3", card)), "gpu_failed:1")
		case 9:
			suffer(func() {
				h.LogXid(4, card, 79)
				s.Await("gpu_failed:1")
				_ = os.RemoveAll(h.Path("run")) // the sensor may be filling it again already
			}, func() { h.Run("undrain", "all") }, "gpu_failed:1")
		}
		if i == *faults/5 {
			early = measure(s.Cmd.Process.Pid)
		}
	}
	require.GreaterOrEqual(t, asked, *requests)
	requireFlat(t, fmt.Sprintf("%d requests and %d faults, from the end of the first fifth", asked, *faults), early, measure(s.Cmd.Process.Pid))

	// The faults keep the worker young, so a calm stretch follows in which a leak in it would show.
	h.Configure(settings[0], settings[1])
	h.Change("driver trace=1")
	awaitReadings := func(n int) {
		for ; n > 0; n -= 100 {
			rig.Write(t, h.Path("host.calls"), "", 0o644)
			rig.Await(t, "readings", func() (bool, string) { return strings.Count(rig.Read(h.Path("host.calls")), "GetCount") >= 100, "" })
			ask(1)
		}
	}
	awaitReadings(200)
	worker, young := s.Workers(), measure(s.Cmd.Process.Pid)
	awaitReadings(3 * *faults)
	require.Equal(t, worker, s.Workers())
	requireFlat(t, fmt.Sprintf("%d readings by one worker", 3**faults), young, measure(s.Cmd.Process.Pid))
	s.Quit()
}

// requireFlat leaves slack for a worker's age, a file that is open at the moment, and threads that the Go runtime keeps.
func requireFlat(t *testing.T, what string, before, after footprint) {
	t.Logf("%s: %+v to %+v", what, before, after)
	require.Less(t, after.mib, 25.0)
	require.Less(t, after.mib, before.mib+4)
	require.LessOrEqual(t, after.descriptors, before.descriptors+4)
	require.LessOrEqual(t, after.threads, before.threads+10)
	require.LessOrEqual(t, after.processes, 2)
}
