package nvmlx

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/sensor"
)

const (
	maxWait = time.Minute
	h100    = `name="NVIDIA H100 80GB HBM3" cc=90 cores=16896 mib=81559 reserved=479 unsupported=FanSpeed,RetiredPages`
)

func TestMain(m *testing.M) {
	if os.Getenv("FAKE_NVML") != "" {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "gpusensor-fake-")
	ctx, cancel := context.WithTimeout(context.Background(), 5*maxWait)
	out, buildErr := exec.CommandContext(ctx, "../scripts/fake-nvml.sh", dir).CombinedOutput()
	cancel()
	if err != nil || buildErr != nil {
		panic(fmt.Sprint(err, buildErr, string(out)))
	}
	fakes = dir
	status := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

var fakes string

// host is a Reader on the fake library.
type host struct {
	*Reader
	t       *testing.T
	file    string
	options Options
	xids    chan string
}

// onHost runs a test in a process of its own, since a process can load only one library.
func onHost(t *testing.T, version, cards string, test func(*host)) {
	if os.Getenv("FAKE_NVML") == "" {
		t.Parallel()
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=3m", "-test.v")
		cmd.Env = append(os.Environ(), "FAKE_NVML="+fakes, "HOST_DIR="+t.TempDir(), "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Contains(t, string(out), "--- PASS: "+t.Name())
		return
	}
	dir := os.Getenv("HOST_DIR") // the parent removes it, since the fake writes there until this process ends
	h := &host{t: t, file: filepath.Join(dir, "host"), options: Options{CardTimeout: maxWait, MaxAge: time.Hour}, xids: make(chan string, 9)}
	require.NoError(t, os.Symlink(filepath.Join(os.Getenv("FAKE_NVML"), version[:3]+".so"), dir+"/library.so"))
	h.change(fmt.Sprintf("driver trace=1 version=%s\n%s", version, cards))
	h.Reader = NewReader(dir+"/library.so", func() {}, func(uuid string, code int) { h.xids <- fmt.Sprint(uuid[:12], " ", code) })
	test(h)
}

func (h *host) change(line string) {
	before, _ := os.ReadFile(h.file)
	require.NoError(h.t, os.WriteFile(h.file+".new", append(before, line+"\n"...), 0o644))
	require.NoError(h.t, os.Rename(h.file+".new", h.file))
	time.Sleep(20 * time.Millisecond) // the fake looks at its file at most every 5 ms, by a coarse clock
}

func (h *host) read() []sensor.Device { return h.Read(h.options).Devices }

func (h *host) calls() []string {
	text, _ := os.ReadFile(h.file + ".calls")
	return slices.DeleteFunc(strings.Fields(string(text)), func(word string) bool { return !strings.HasPrefix(word, "nvml") })
}

func (h *host) nextXid() string {
	select {
	case xid := <-h.xids:
		return xid
	case <-time.After(maxWait):
		return "none"
	}
}

func TestEightCardsTakeAtMostAHundredCalls(t *testing.T) {
	onHost(t, "580.65.06", "gpu 0-7 fabric=3 util=50 "+h100, func(h *host) {
		for i := range 24 {
			h.change(fmt.Sprintf("gpu %d compute=%d:100", i%8, []int{1, os.Getpid(), os.Getppid()}[i/8]))
		}
		h.options.SkipClock = true
		h.read()
		before := len(h.calls())
		const readings, waitsEach = 12, 5 // a minute at the default interval
		for i := range readings {
			time.Sleep(usualPeriod) // for a new sample
			if i == readings-1 {
				h.options.MaxAge = 0
			}
			h.read()
		}
		calls := slices.DeleteFunc(h.calls()[before:], func(call string) bool { return call == "nvmlEventSetWait_v2" })
		t.Logf("%.1f calls for a reading", float64(len(calls))/readings+waitsEach)
		require.LessOrEqual(t, len(calls), (100-waitsEach)*readings)
		require.NotContains(t, calls, "nvmlDeviceGetFanSpeed", "it is unsupported")
		require.Subset(t, calls, []string{"nvmlDeviceGetRemappedRows", "nvmlDeviceGetProcessUtilization"})
	})
}

func TestOnlyNewSamplesOfListedProcessesCount(t *testing.T) {
	onHost(t, "580.65.06", fmt.Sprintf("gpu 0 compute=1:100:-1:40 compute=%d:100 graphics=1:100 %s", os.Getpid(), h100), func(h *host) {
		utils := func() []*float64 {
			time.Sleep(usualPeriod) // for a new sample
			processes := h.read()[0].Processes
			require.True(t, processes[0].Graphics && processes[0].AlsoComputes)
			return []*float64{processes[0].Util, processes[1].Util}
		}
		require.Equal(t, []*float64{new(40.0), new(0.0)}, utils())
		h.change("gpu 0 unwritten=1")
		require.Equal(t, []*float64{nil, nil}, utils())
		h.change("gpu 0 unwritten=0 old_samples=1")
		require.Equal(t, []*float64{new(0.0), new(0.0)}, utils())
		h.change("gpu 0 old_samples=0")
		require.Equal(t, []*float64{new(40.0), new(0.0)}, utils())
	})
}

func TestFaultsShowInTheNextReading(t *testing.T) {
	onHost(t, "580.65.06", "gpu 0-7 fabric=3 "+h100, func(h *host) {
		h.read()
		h.change(`gpu 0 unknown=Temperature,Power,Utilization,Samples
			gpu 1 timeout=Temperature,Power,Utilization
			gpu 2 unknown=Temperature
			gpu 3 unsupported=Temperature,Power,Utilization,Samples
			gpu 4 fabric=1
			gpu 5 fabric=2
			gpu 6 fabric_status=999
			gpu 7 mig=1g.10gb:9984`)
		d := h.read()
		require.Equal(t, "the driver fails on the card's temperature, power and utilisation", d[0].Lost)
		require.Contains(t, d[1].Lost, "temperature")
		require.Empty(t, d[2].Lost+d[3].Lost)
		require.Equal(t, []sensor.Fabric{sensor.FabricCompleted, sensor.FabricNotStarted, sensor.FabricInProgress, sensor.FabricFailed},
			[]sensor.Fabric{d[3].Health.Fabric, d[4].Health.Fabric, d[5].Health.Fabric, d[6].Health.Fabric})
		require.Len(t, d[7].Instances, 1)

		h.change("gpu * unknown= timeout= fabric=3 fabric_status=0 mig=")
		for _, d := range h.read() {
			require.Empty(t, d.Lost)
			require.False(t, d.MIG)
			require.Equal(t, sensor.FabricCompleted, d.Health.Fabric)
		}
	})
}

func TestEventsAreRegisteredFirstAndRefreshTheSlowFigures(t *testing.T) {
	onHost(t, "580.65.06", "gpu 0-7 "+h100+"\ngpu 7 delay_us=2000", func(h *host) {
		h.read()
		h.change("gpu * sram_threshold=1 recovery=1\ngpu 7 event=0x4000\ngpu 6 event=0x8000\ngpu 5 xid=31")
		require.Equal(t, "GPU-a7070707 -1", h.nextXid())
		require.Equal(t, "GPU-a5050505 31", h.nextXid())
		calls := h.calls()
		require.NotContains(t, calls[slices.Index(calls, "nvmlEventSetWait_v2"):], "nvmlDeviceRegisterEvents")
		for i, d := range h.read() {
			require.Equal(t, i >= 5, d.Health.SRAMThreshold && d.Health.Recovery == 1, i)
		}
	})
}

func TestOldDriverRegistersTheEventsThatItHas(t *testing.T) {
	onHost(t, "470.256.02", "gpu 0 "+h100, func(h *host) {
		h.read()
		h.change("gpu 0 xid=79")
		require.Equal(t, "GPU-a0000000 79", h.nextXid())
	})
}

func TestEarly535GivesEveryProcess(t *testing.T) {
	onHost(t, "535.54.03", "gpu 0 fabric=2 "+h100, func(h *host) {
		h.change(fmt.Sprintf("gpu 0 compute=1:10 compute=%d:20%s", os.Getpid(), strings.Repeat(fmt.Sprintf(" compute=%d:30", os.Getppid()), 200)))
		d := h.read()[0]
		resting := func(pid int, mib uint64) sensor.Process {
			return sensor.Process{PID: pid, Bytes: new(mib << 20), Util: new(0.0), MemUtil: new(0.0)}
		}
		require.Equal(t, []sensor.Process{resting(1, 10), resting(os.Getpid(), 20), resting(os.Getppid(), 30)}, d.Processes)
		require.Equal(t, sensor.FabricInProgress, d.Health.Fabric)
	})
}

func TestEveryFailedListIsOwnedUpTo(t *testing.T) {
	onHost(t, "580.65.06", "gpu 0-6 "+h100, func(h *host) {
		h.change(`gpu 0 unknown=GetComputeRunning
			gpu 1 timeout=Graphics
			gpu 2 forbidden=MPS
			gpu 3 unsupported=MPS
			gpu 4 mig=1g.10gb:9984 unknown=Graphics
			gpu 5 mig=1g.10gb:9984 unknown=MigMode
			gpu 6 unknown=MigMode`)
		d := h.read()
		require.Equal(t, []bool{true, true, true, false, true}, []bool{d[0].ListFailed, d[1].ListFailed, d[2].ListFailed, d[3].ListFailed, d[4].Instances[0].ListFailed})
		require.Contains(t, d[5].Lost, "whether the card is in MIG mode")
		require.Empty(t, d[6].Lost)
	})
}

func TestLargestComputeInstanceNamesItsGPUInstance(t *testing.T) {
	onHost(t, "580.65.06", "gpu 0 mig=1c.4g.40gb:40192:2,2c.4g.40gb:40192:2,1c.4g.40gb:40192:2 compute=1:100:0 "+h100, func(h *host) {
		instances := h.read()[0].Instances
		require.Len(t, instances, 1)
		in := instances[0]
		require.Equal(t, "MIG-a0000000-0001 2c.4g.40gb 28", fmt.Sprint(in.UUID[:17], " ", in.Profile, " ", *in.SMs))
		require.Len(t, in.Processes, 1, "a process in any of them occupies it")
	})
}

func TestSlowCardIsLeftBehindUntilItIsQuickAgain(t *testing.T) {
	onHost(t, "580.65.06", "gpu 0-1 "+h100, func(h *host) {
		h.read()
		h.options.CardTimeout = 750 * time.Millisecond
		h.change("gpu 1 delay_us=400000")
		for range 3 {
			d := h.read()
			require.Empty(t, d[0].Lost)
			require.Contains(t, d[1].Lost, "takes more than 750ms")
		}
		h.change("gpu 1 delay_us=0")
		require.Eventually(t, func() bool { return h.read()[1].Lost == "" }, maxWait, 20*time.Millisecond)
	})
}

func TestResetRequiredBySlowCallsAloneStays(t *testing.T) {
	onHost(t, "580.65.06", "gpu 0 reset=RemappedRows,TotalEcc "+h100, func(h *host) {
		for range 3 {
			require.Equal(t, 1, h.read()[0].Health.Recovery)
		}
		h.change("gpu 0 reset=")
		require.Zero(t, h.read()[0].Health.Recovery)
	})
}

func TestCallThatHasAnsweredIsNeverTakenForUnsupported(t *testing.T) {
	onHost(t, "580.65.06", "gpu 0 fabric=2 compute=1:100 "+h100, func(h *host) {
		h.read()
		h.change("gpu 0 unsupported=RunningProcesses,Fabric")
		require.True(t, h.read()[0].ListFailed)
		h.change("gpu 0 unsupported= fabric=3")
		d := h.read()[0]
		require.Len(t, d.Processes, 1)
		require.Equal(t, sensor.FabricCompleted, d.Health.Fabric)
	})
}

func TestTopologyIsReadOnceAndHoldsUpNoReading(t *testing.T) {
	onHost(t, "580", "gpu 0-3 "+h100+"\ngpu 0 nvlink=1\ngpu 2 nvlink=1\ngpu 0-1 pcie_switch=1\ngpu 0-2 host_bridge=1", func(h *host) {
		h.options.Topology = true
		h.change("driver hang=P2P")
		require.Nil(t, h.Read(h.options).Devices[0].Nearness)
		require.Empty(t, h.Read(h.options).Devices[0].Lost)

		h.change("driver hang=")
		require.Eventually(t, func() bool { return h.Read(h.options).Devices[0].Nearness != nil }, maxWait, time.Millisecond)
		h.change("driver crash=P2P,Topology")
		h.options.MaxAge = 0
		d := h.Read(h.options).Devices[0]
		require.Equal(t, []sensor.Nearness{sensor.Apart, sensor.OneSwitch, sensor.OneHostBridge + sensor.NVLink, sensor.Apart}, d.Nearness)
		require.Equal(t, 3, *d.Minor)
	})
}
