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

	"gpusensor/cmd/internal/test/rig"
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
		rig.Family(pid, func(pid int) int {
			open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
			return len(open)
		}),
		rig.Family(pid, func(pid int) int { return rig.Figure(pid, "status", "Threads") }),
		rig.Family(pid, func(int) int { return 1 }),
	}
}

// fill puts a file system with no room in the place of a directory.
func fill(t *testing.T, dir string) {
	_ = os.RemoveAll(dir) // the sensor may be filling it again already
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, syscall.Mount("full", dir, "tmpfs", 0, "nr_inodes=1,mode=755"), "run this with make soak, as root")
}

func TestSoak(t *testing.T) {
	settings := []string{`interval = "20ms"`, `window = "160ms"`, `timeout = "300ms"`}
	h := rig.NewHost(t, "h100x8", settings...).Schedule()
	s := rig.Start(t, alone(t, h))
	random := rand.New(rand.NewPCG(*seed, 0))

	load := &jobs{t: t, host: h}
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
	var card int
	// suffer goes through one fault, seeing it reported and then gone. A job applies during it, and another after it.
	suffer := func(cause, cure func(), symptom string) {
		cause()
		if symptom != "" {
			s.Await(symptom)
		}
		switch cards := load.apply(); symptom {
		case "gpu_failed:1":
			require.NotContains(t, cards, rig.UUID(card))
		case "gpu_status:bad_config":
			require.Empty(t, cards)
		}
		ask(*requests / *faults / 2)
		cure()
		ask(*requests / *faults / 2 + 1)
		s.Await("gpu_status:ok", "gpu_failed:0")
		load.apply()
	}
	change := func(line string) func() { return func() { h.Change(line) } }
	configure := func(line string) func() { return func() { h.Configure(append(settings, line)...) } }
	calls := []string{"GetCount", "GetMemoryInfo", "GetSamples", "HandleByIndex", "*"}

	var early footprint
	s.Await("gpu:8")
	for i := range *faults {
		kind := random.IntN(9)
		if random.IntN(40) == 0 { // an edit takes seconds to settle, so they are few
			kind = 9 + random.IntN(2)
		}
		card = random.IntN(8)
		switch call := calls[random.IntN(len(calls))]; kind {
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
			suffer(change(fmt.Sprintf("gpu %d fabric=2", card)), change(fmt.Sprintf("gpu %d fabric=3", card)), "gpu_failed:1")
		case 7:
			suffer(func() {
				h.LogXid(4, card, 79)
				s.Await("gpu_failed:1")
				_ = os.RemoveAll(h.Path("run")) // the sensor may be filling it again already
			}, func() { h.Run("undrain", "all") }, "gpu_failed:1")
		case 8:
			suffer(func() {
				fill(t, h.Path("run"))
				h.LogXid(4, card, 79)
			}, func() {
				h.Run("undrain", "all")
				require.NoError(t, syscall.Unmount(h.Path("run"), syscall.MNT_DETACH))
			}, "gpu_failed:1")
		case 9:
			suffer(configure("nonsense ="), configure(""), "gpu_status:bad_config")
		case 10:
			suffer(configure(fmt.Sprintf("[rename]\nh100 = 'x%d'", i)), configure(""), fmt.Sprintf("gpu.x%d:8", i))
		}
		if i == *faults/5 {
			early = measure(s.Cmd.Process.Pid)
		}
	}
	require.GreaterOrEqual(t, asked, *requests)
	require.GreaterOrEqual(t, load.granted, *faults)
	t.Logf("%d jobs were granted cards, and %d refused", load.granted, load.refused)
	load.end(len(load.running))
	s.Await("gpu_free:8")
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
