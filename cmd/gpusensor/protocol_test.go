package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func awaitGone(t *testing.T, pids []int) {
	t.Helper()
	require.NotEmpty(t, pids)
	for _, pid := range pids {
		rig.Await(t, fmt.Sprint("the end of process ", pid), func() (bool, string) {
			stat := rig.Read(fmt.Sprintf("/proc/%d/stat", pid))
			return stat == "" || strings.Contains(stat, ") Z "), stat
		})
	}
}

// awaitReadings waits for the sensor to take n more readings. The host must have trace=1.
func awaitReadings(t *testing.T, h *rig.Host, n int) {
	t.Helper()
	count := func() int { return strings.Count(rig.Read(h.Path("host.calls")), "nvmlDeviceGetCount") }
	before := count()
	rig.Await(t, "more readings", func() (bool, string) { return count() > before+n, "" })
}

func TestEachLineGetsOneReport(t *testing.T) {
	t.Parallel()
	s := rig.NewHost(t, "h100x8").Start()
	s.Await("gpu_status:ok", "gpu:8")
	requests := []string{"", "hello", "\r", "quit now", strings.Repeat("x", 1<<20), "\x00\xff"}
	s.Send(strings.Join(requests, "\n") + "\n")
	for range requests {
		require.True(t, rig.Parse(t, string(s.Receive())).Has("gpu:8"))
	}
	require.NoError(t, s.Cmd.Process.Signal(syscall.SIGHUP))
	s.Ask()
	s.Quit()
}

func TestEndingLeavesNoProcessEvenWithTheDriverHung(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig.Sensor){
		"quit":         (*rig.Sensor).Quit,
		"end of input": func(s *rig.Sensor) { _ = s.Stdin.Close(); s.AwaitExit() },
		"killed":       func(s *rig.Sensor) { _ = s.Cmd.Process.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := rig.NewHost(t, "t4x2", `timeout = "1h"`)
			h.Change("driver wedge=Init")
			s := h.Start()
			s.Await("gpu_status:starting", "gpu:0", "gpu_failed:0", "gpu_total:2", "gpu_host:1", "gpu.0.state:")
			workers := s.Workers()
			end(s)
			awaitGone(t, workers)
		})
	}
}

func TestClosedStdoutDoesNotEndTheSensor(t *testing.T) {
	t.Parallel()
	cmd := rig.NewHost(t, "t4x2").Command()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, r.Close())
	cmd.Stdin, cmd.Stdout = strings.NewReader("\n\n\nquit\n"), w
	require.NoError(t, cmd.Run())
}

func TestOnlyTheWorkerLoadsTheLibraryAndItHoldsNoPipeOfExecd(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2")
	spare, err := os.Create(h.Path("spare-pipe"))
	require.NoError(t, err)
	cmd := h.Command()
	cmd.ExtraFiles = []*os.File{spare, spare, spare, spare}
	s := rig.Start(t, cmd)
	s.Await("gpu_status:ok")

	require.NotContains(t, rig.Read(fmt.Sprintf("/proc/%d/maps", cmd.Process.Pid)), rig.Fakes)
	require.Contains(t, rig.Read(fmt.Sprintf("/proc/%d/maps", s.Workers()[0])), rig.Fakes)
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.Workers()[0]))
	require.NotEmpty(t, descriptors)
	for _, path := range descriptors {
		target, _ := os.Readlink(path)
		require.NotRegexp(t, "spare-pipe|socket:", target)
	}
}

func TestUtilisationIsTheMeanOverTheWindow(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "a100x2", `interval = "700ms"`, `window = "8s"`)
	h.Change("gpu 0 util=100 mem_util=50 period_ms=4000 duty=30")
	h.Change("gpu 1 util=64 no_ring=1")
	h.Change("driver trace=1")
	s := h.Start()
	for i := range 6 {
		r := s.Await("gpu_status:ok", "gpu.1.util:64.0")
		for name, want := range map[string]float64{"gpu.0.util": 30, "gpu.0.mem_util": 15, "gpu_util": 47} {
			got, err := strconv.ParseFloat(r.Get(name), 64)
			require.NoError(t, err)
			require.InDelta(t, want, got, 2, name)
		}
		if i == 2 { // a new worker sees the same samples again
			require.NoError(t, syscall.Kill(s.Workers()[0], syscall.SIGKILL))
		}
		awaitReadings(t, h, 0)
	}
}

func TestStrangersAndJobs(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "mig", quick)
	s := h.Start()
	h.Change(fmt.Sprintf("gpu 0 graphics=%d:300", rig.Process(t, "/usr/lib/xorg/Xorg").Pid))
	h.Change(fmt.Sprintf("gpu 0 compute=%d:900", rig.Process(t, "kwin_wayland").Pid))
	s.Await("gpu:1", "gpu.0.state:free", "gpu.0.procs:1", "gpu.0.mem_used:1258291200")

	miner := rig.Process(t, "./miner")
	h.Change(fmt.Sprintf("gpu 0 mps=%d:-1", miner.Pid))
	h.Change(fmt.Sprintf("gpu 1 compute=%d:100:1", miner.Pid)) // the second compute instance of the largest
	s.Await("gpu:0", "gpu.a100:0", "gpu.0.state:busy", "gpu_model:", "gpu_score:0", "gpu_book_slice:20937965568")
	require.NoError(t, miner.Kill())
	s.Await("gpu:1", "gpu_book_slice:42144366592")
	s.Quit()
	require.Contains(t, rig.Read(h.Path("log")), fmt.Sprintf(`state=busy reason="process %d (miner) belongs to no job"`, miner.Pid))
}

func TestHostWithoutCardsIsQuietUntilOneAppears(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "no-gpu", `interval = "300ms"`)
	s := h.Start()
	s.Await("gpu_status:no_gpu", "gpu:0", "gpu_host:0")
	rig.Await(t, "the worker to go", func() (bool, string) { return len(s.Workers()) == 0, "" })
	require.NoFileExists(t, h.Path("log"))

	h.Change("driver init=0")
	h.Change(`gpu 0 name="Tesla T4" mib=15360`)
	s.Await("gpu_status:ok", "gpu.t4:1")
}

func TestSensorFollowsItsSettings(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "desktop", quick, `consumable = "ngpus"`, `intervall = 3`)
	s := h.Start()
	s.Await("gpu_status:bad_config", "gpu_total:2", "ngpus:0", "gpu.p400:0", "gpu_failed:0")

	h.Configure(quick, `exclude = ["P400"]`, `host = "other.example"`, "[rename]", `rtx4080super = "fast"`, "[score]", "fast = 77")
	s.Await("gpu_status:ok", "gpu:1", "gpu_total:1", "gpu.fast:1", "gpu_score:77", "gpu.1.model:fast", "gpu.0.model:")
	s.Send("\n")
	require.Contains(t, string(s.Receive()), "\nother.example:gpu:1\n")

	h.Change("driver init=9")
	s.Await("gpu_status:no_driver", "gpu_total:1")
	h.Change("driver init=0")

	h.Configure("share = maybe")
	s.Await("gpu_status:bad_config", "gpu.fast:1")
	h.Configure(quick, "[hosts.'node?']", "expected = 3")
	s.Await("gpu_status:degraded", "gpu_total:3", "gpu:2", "gpu.2.state:failed")
	s.Quit()
	require.Contains(t, rig.Read(h.Path("log")), "gpusensor.toml:8: intervall: unknown setting")
}
