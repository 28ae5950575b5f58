package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

const shortTimeout = `timeout = "1s"`

func TestFaultsAreReportedAndRecoveredFrom(t *testing.T) {
	t.Parallel()
	down := func(status string) []string {
		return []string{"gpu_status:" + status, "gpu:0", "gpu_failed:2", "gpu_total:2", "gpu_host:1", "gpu.0.state:failed", "gpu.0.temp:", "gpu_util:", "gpu_score:0"}
	}
	one := []string{"gpu_status:degraded", "gpu:1", "gpu.a100:1", "gpu_failed:1", "gpu_total:2", "gpu.0.state:free", "gpu.0.temp:30", "gpu.1.state:failed"}
	for _, fault := range []struct {
		cause, cure string
		report      []string
		reason      string
	}{
		{"driver init=9", "driver init=0", down("no_driver"), "kernel driver is not loaded"},
		{"driver init=18", "driver init=0", down("driver_mismatch"), "different versions"},
		{"driver hang=*", "driver hang=", down("hung"), "status=hung"},
		{"driver hang=GetPowerUsage", "driver hang=", down("hung"), "status=hung"},
		{"driver wedge=Init,GetCount", "driver wedge=", down("hung"), "status=hung"},
		{"driver crash=GetMemoryInfo", "driver crash=", down("crashed"), "SIGSEGV"},
		{"driver init=4", "driver init=0", []string{"gpu_status:no_driver", "gpu:0", "gpu_failed:0", "gpu_total:2"}, "no permission"},
		{"gpu 1 denied=1", "gpu 1 denied=0", []string{"gpu_status:ok", "gpu:1", "gpu_failed:0", "gpu_total:2", "gpu.1.state:"}, "no permission"},
		{"gpu 1 lost=1", "gpu 1 lost=0", one, "the card is lost"},
		{"gpu 1 hang=GetSamples", "gpu 1 hang=", one, "call for this card hangs"},
		{"gpu 1 hang=*", "gpu 1 hang=", one, "call for this card hangs"},
		{"gpu 1 wedge=GetSamples", "gpu 1 wedge=", one, "call for this card hangs"},
		{"gpu 1 unknown=Memory,Temperature", "gpu 1 unknown=", one, "the driver fails on"},
		{"gpu 1 unknown=Temperature,Power,Utilization,Samples", "gpu 1 unknown=", one, "temperature, power and utilisation"},
		{"gpu 1 timeout=Temperature,Power,Utilization,Samples", "gpu 1 timeout=", one, "temperature, power and utilisation"},
		{"gpu 1 delay_us=400000", "gpu 1 delay_us=0", one, "takes more than 750ms"},
		{"gpu 1 fabric=2", "gpu 1 fabric=3", one, "the fabric manager has not registered"},
		{"gpu 1 sram_threshold=1", "gpu 1 sram_threshold=0", one, "SRAM"},
		{"gpu 1 remap_failed=1", "gpu 1 remap_failed=0", one, "row remapping failed"},
		{"gpu 1 recovery=2", "gpu 1 recovery=0", one, "asks for a reboot"},
		{"gpu 1 mig=-", "gpu 1 mig=", one, "MIG is on, but the card has no instances"},
		{"uvm dead", "uvm ok", []string{"gpu_status:degraded", "gpu:0", "gpu_failed:2"}, "until nvidia-uvm is reloaded"},
		{"gpu 1 mig=1g.5gb:4864 unknown=MigDeviceHandle", "gpu 1 mig= unknown=", one, "does not list the card's MIG instances"},
		{"gpu 1 mode=2", "gpu 1 mode=0", []string{"gpu_status:ok", "gpu:1", "gpu.1.state:drained"}, "prohibited"},
	} {
		for _, fromStart := range []bool{true, false} {
			t.Run(fault.cause, func(t *testing.T) {
				t.Parallel()
				h := rig.NewHost(t, "a100x2", quick, shortTimeout)
				if fromStart {
					h.Change(fault.cause)
				}
				s := h.Start()
				if !fromStart {
					s.Await("gpu_status:ok")
					h.Change(fault.cause)
				}
				s.Await(fault.report...)
				rig.AwaitText(t, fault.reason, func() string { return rig.Read(h.Path("log")) })
				h.Change(fault.cure)
				s.Await("gpu_status:ok", "gpu:2", "gpu_failed:0", "gpu.1.state:free")
				s.Quit()
			})
		}
	}
}

func TestCardsThatComeAndGo(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "mixed", quick, shortTimeout).Schedule()
	h.Change("gpu 3 hidden=1")
	s := h.Start()
	s.Await("gpu_status:degraded", "gpu_total:4", "gpu:3", "gpu.3.state:failed", "gpu.3.model:")
	h.Change("gpu 3 hidden=0")
	s.Await("gpu_status:ok", "gpu.l40s:1")

	// The driver renumbers the rest, and the missing card follows them, also for the next sensor.
	h.Change("gpu 2 absent=1")
	vanished := []string{"gpu_total:4", "gpu.t4:0", "gpu.2.model:l40s", "gpu.3.model:t4", "gpu.3.state:failed"}
	s.Await(vanished...)
	s.Quit()
	s = h.Start()
	s.Await(vanished...)
	h.Change("gpu 2 absent=0")
	s.Await("gpu_status:ok", "gpu:4")

	h.Change("gpu 2-3 hidden=1 lost=1")
	h.Change("pci 2 driver=vfio-pci")
	h.Change("pci 3 virtual=1")
	s.Await("gpu_status:ok", "gpu_total:2", "gpu.t4:")
}

func TestLibraryMissingWrongOrReplaced(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick)
	library := h.Path("libnvidia-ml.so.1")
	log := func() string { return rig.Read(h.Path("log")) }
	require.NoError(t, os.Remove(library))
	s := h.Start()
	s.Await("gpu_status:no_driver", "gpu_failed:2")
	rig.AwaitText(t, "cannot open shared object file", log)

	rig.Write(t, h.Path("other.c"), "int other;\n", 0o644)
	rig.Must(t, rig.Command(t, "cc", "-shared", "-o", h.Path("other.so"), h.Path("other.c")))
	require.NoError(t, os.Rename(h.Path("other.so"), library))
	rig.AwaitText(t, "is not an NVML library", log)

	// Only the newer library has the number of cores.
	rig.Write(t, library, rig.Read(filepath.Join(rig.Fakes, "470.so")), 0o644)
	s.Await("gpu_status:ok", "gpu_tflops:", "gpu_score:7.5")
	rig.Write(t, library, rig.Read(filepath.Join(rig.Fakes, "580.so")), 0o644)
	s.Await("gpu_status:ok", "gpu_tflops:8.1")
}

func TestOddAnswersFromTheDriver(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "a100x2", quick, `legacy = ["ogs", "soge"]`)
	h.Change("driver print=1")
	h.Change(`gpu 0 name="Odd\x0anode1:gpu:99\x0aend \xff\x1b[2J, X1" uuid="GPU-1\x0aend, 2"`)
	h.Change("gpu 1 unknown=Power,NumGpuCores")
	s := h.Start()
	s.Await("gpu_status:ok", "gpu:2", "gpu.0.model:oddnode1", "gpu.0.uuid:GPU-1_end__2", "gpu.0.name:Odd?node1_gpu_99?end ??[2J_ X1",
		"gpu.1.power:", "gpu.1.temp:31", "gpu.1.state:free")
	s.Quit()
}

func TestHungDriverPilesUpNothing(t *testing.T) {
	t.Parallel()
	for fault, most := range map[string]int{"driver wedge=*": 1, "driver stuck=*": 2, "gpu 1-7 wedge=GetSamples": 1} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			h := rig.NewHost(t, "h100x8", `interval = "20ms"`, `timeout = "400ms"`).Schedule()
			h.Change(fault)
			s := h.Start()
			s.Await("gpu.7.state:failed")
			for snapshots := map[string]bool{}; len(snapshots) < 100; {
				snapshots[rig.AwaitText(t, "expires", func() string { return rig.Read(h.Path("run/snapshot.json")) })] = true
				workers := s.Workers()
				require.LessOrEqual(t, len(workers), most)
				for _, pid := range append(workers, s.Cmd.Process.Pid) {
					require.Less(t, rig.Figure(pid, "status", "Threads"), 24)
				}
				s.Ask()
			}
			h.Change("driver wedge= stuck=\ngpu * wedge=")
			h.Configure(quick, shortTimeout)
			s.Await("gpu_status:ok")
		})
	}
}

func TestSlowWorkerIsNotReplaced(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick, `timeout = "1500ms"`)
	h.Change("driver trace=1")
	s := h.Start()
	s.Await("gpu_status:ok")
	worker := s.Workers()
	h.Change("driver delay_us=200000") // ten calls for a reading
	s.Await("gpu_status:hung")
	h.Change("driver delay_us=0")
	s.Await("gpu_status:ok")
	require.Equal(t, worker, s.Workers())
}

func TestSlowStartIsLetFinish(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "h100x8", quick, shortTimeout).Schedule()
	h.Change("driver start_ms=3500 trace=1")
	require.Regexp(t, "CRITICAL - hung: .* persistence mode", h.Try("check").Stdout)
	s := h.Start()
	s.Await("gpu_status:hung", "gpu:0")
	require.NotEqual(t, "0", s.Await("gpu:8").Get("gpu_slow_start"))
	require.Equal(t, 2, strings.Count(rig.Read(h.Path("host.calls")), "nvmlInit"), "one for check, and one for the sensor")
	require.Regexp(t, `OK - 8 free, the driver took \d+s to start: turn on persistence mode`, h.Run("check"))
	h.Change("gpu * persistence=1")
	s.Await("gpu:8", "gpu_slow_start:0")

	first := s.Workers()
	h.Change("driver wedge=*")
	rig.Await(t, "a new worker", func() (bool, string) { return len(s.Workers()) == 1 && s.Workers()[0] != first[0], "" })
	for snapshots := map[string]bool{}; len(snapshots) < 30; {
		text := rig.AwaitText(t, "hung", func() string { return rig.Read(h.Path("run/snapshot.json")) })
		require.NotContains(t, text, "persistence", "a driver that has hung after its start")
		snapshots[text] = true
	}
}

func TestFatalFaultsAreLatchedUntilUndrain(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "h100x8", quick).Schedule()
	s := h.Start()
	s.Await("gpu:8")
	h.Change("gpu 1 xid=79\ngpu 2 uncorrected=1\ngpu 3 xid=63")
	latched := []string{"gpu:6", "gpu.1.state:failed", "gpu.2.state:failed", "gpu.3.state:free"}
	s.Await(latched...)
	rig.AwaitText(t, "gpu 3: Xid 63 at", func() string { return h.Try("check").Stdout })
	s.Quit()

	h.Change("gpu 2 uncorrected=0\ndriver trace=1")
	s = h.Start()
	require.True(t, s.Await("gpu_total:8", "gpu_driver:580.65.06").Has(latched...))
	require.Contains(t, h.Run("undrain", "1"), "fault cleared (Xid 79 at")
	s.Await("gpu:7")

	h.Change("gpu 2 uncorrected=4")
	awaitReadings(t, h, 2)
	h.Run("undrain", "all")
	awaitReadings(t, h, 2)
	require.Contains(t, s.Ask(), "gpu:8", "errors that were accepted do not latch again")
	h.Change("gpu 2 uncorrected=5")
	s.Await("gpu:7")

	for _, command := range [][]string{{"pause"}, {"undrain", "2"}, {"resume"}} {
		h.Run(command...)
	}
	s.Await("gpu:8")
}

func TestXidIsNotLostWithTheWorker(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick, shortTimeout)
	s := h.Start()
	s.Await("gpu:2")
	h.Change("driver wedge=Memory\ngpu 0 xid=119")
	s.Await("gpu_status:hung")
	h.Change("driver wedge=")
	s.Await("gpu:1", "gpu.0.state:failed", "gpu.1.state:free")
}

func TestXidJustBeforeQuitIsLatched(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", `interval = "5m"`)
	h.Change("driver trace=1")
	s := h.Start()
	s.Await("gpu:2")
	waits := func() int { return strings.Count(rig.Read(h.Path("host.calls")), "EventSetWait") }
	// The worker has handed on one event by the time that it asks for the next.
	for _, xid := range []int{79, 13, 13} {
		before := waits()
		h.Change(fmt.Sprintf("gpu 0 xid=%d", xid))
		rig.Await(t, "the event to be taken", func() (bool, string) { return waits() > before, "" })
		s.Ask()
	}
	s.Quit()
	require.Contains(t, h.Try("check").Stdout, "gpu 0 failed: Xid 79")
}

func TestOneFailedCallPutsNoCardOnOffer(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "h100x8", quick)
	h.Change(fmt.Sprintf("gpu 0 compute=%d:20000\ngpu 1 mig=1g.10gb:9984\ngpu 2 remap_failed=1\ngpu 3 mode=2\ndriver trace=1", rig.Process(t, "miner").Pid))
	s := h.Start()
	withheld := []string{"gpu:4", "gpu.0.state:busy", "gpu.1.state:mig", "gpu.2.state:failed", "gpu.3.state:drained"}
	s.Await(withheld...)
	h.Change("gpu * unknown=RunningProcesses,MigMode,RemappedRows,ComputeMode")
	awaitReadings(t, h, 3)
	require.True(t, s.Ask().Has(withheld...))
}

func TestLostCardKeepsItsPlaceOnTheBus(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "h100x8")
	h.Change("gpu 1 hidden=1\ngpu 5 lost=1")
	require.Regexp(t, `(?s)0000:1f:00.0: the card is lost.*0000:1b:00.0: on the PCI bus`, h.Run("show"))
}

func TestUnwritableRunDirAndLog(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick).Schedule()
	rig.Write(t, h.Path("run"), "a file where the directory should be", 0o644)
	require.NoError(t, syscall.Mkfifo(h.Path("log"), 0o600)) // which nobody reads
	h.Change("driver trace=1")
	s := h.Start()
	s.Await("gpu_status:ok", "gpu:2")
	h.Change("gpu 0 xid=48")
	s.Await("gpu:1")
	awaitReadings(t, h, 2)
	require.True(t, s.Ask().Has("gpu:1"), "the latch holds in memory")

	require.NoError(t, os.Remove(h.Path("run")))
	require.NoError(t, os.Remove(h.Path("log")))
	log := rig.AwaitText(t, "no longer: cannot write to run_dir", func() string { return rig.Read(h.Path("log")) })
	require.Contains(t, log, "Xid 48")
	s.Quit()
	h.Start().Await("gpu:1", "gpu.0.state:failed")
}

func TestEachChangeIsLoggedOnce(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick)
	h.Change("driver trace=1")
	s := h.Start()
	s.Await("gpu_status:ok")
	for _, change := range []string{"gpu 0 used=600", "gpu 0 used=700", "gpu 1 lost=1 clock_reasons=8", "gpu 1 lost=0"} {
		h.Change(change)
		awaitReadings(t, h, 4)
	}
	s.Quit()
	var lines []string
	for line := range strings.Lines(rig.Read(h.Path("log"))) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), " ")
		lines = append(lines, strings.NewReplacer(" id=GPU-a0000000-5151-4a4a-8b8b-000000000000", "", " id=GPU-a1010101-5151-4a4a-8b8b-000000000001", "").Replace(line))
	}
	require.Equal(t, []string{
		`level=INFO msg="status changed" status=ok cards=2`,
		`level=INFO msg="card changed" gpu=0 state=busy reason="600 MiB in use with no process"`,
		`level=WARN msg="status changed" status=degraded cards=2 reason="1 of 2 cards failed"`,
		`level=WARN msg="card changed" gpu=1 state=failed reason="the card is lost (it has fallen off the bus or stopped answering)"`,
		`level=INFO msg="status changed" status=ok cards=2`,
		`level=INFO msg="card changed" gpu=1 state=free`,
		`level=WARN msg="card warning" gpu=1 reason="hardware slowdown"`,
	}, lines)
}
