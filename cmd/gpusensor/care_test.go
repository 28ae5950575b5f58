package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpusensor/cmd/internal/test/rig"
)

func TestCommandsUseTheRunningSensor(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", `interval = "5m"`).Schedule()
	s := h.Start()
	s.Await("gpu_status:ok")
	rig.AwaitText(t, "2 free (sensor)", func() string { return h.Try("check").Stdout })

	h.Change("gpu 1 lost=1\ndriver trace=1")
	require.Contains(t, h.Run("show"), "from the running sensor")
	require.Contains(t, h.Run("show", "--format", "json"), `"source":"sensor","status":"ok"`)
	require.NotContains(t, rig.Read(h.Path("host.calls")), "nvmlInit") // the sensor's waits for events go on
	require.Contains(t, h.Run("show", "--format", "json", "--probe"), `"source":"probe","status":"degraded"`)
	require.Contains(t, rig.Read(h.Path("host.calls")), "nvmlInit")

	s.Quit()
	require.Contains(t, h.Try("check").Stdout, "(probe)", "the snapshot of a sensor that has ended")
}

func TestEnvIsSilentOutsideAJobAndNeedsNoAnswerFromTheSensor(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick).Schedule()
	require.Equal(t, rig.Result{}, h.Try("env"))
	s := h.Start()
	s.Await("gpu:2")
	require.Equal(t, rig.Result{}, h.Try("env"))

	rig.Write(t, h.Path("active_jobs/7.1/pid"), fmt.Sprint(os.Getpid()), 0o644)
	rig.Write(t, h.Path("active_jobs/7.1/gpusensor.grant"), fmt.Sprintf(`{"version":1,"data":{"devices":["GPU-1"],"shepherd":{"pid":%d}}}`, os.Getpid()), 0o644)
	rig.AwaitText(t, "setenv CUDA_VISIBLE_DEVICES 'GPU-1';\n", func() string { return h.Run("env", "--csh") })
	require.NoError(t, s.Cmd.Process.Signal(syscall.SIGSTOP))
	rig.AwaitText(t, "export CUDA_VISIBLE_DEVICES='GPU-1'\n", func() string { return h.Run("env") })
}

func TestStaleSnapshotIsNotUsed(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick, `timeout = "2s"`).Schedule()
	s := h.Start()
	check := func() string { return h.Try("check").Stdout }
	rig.AwaitText(t, "(sensor)", check)
	require.NoError(t, s.Cmd.Process.Signal(syscall.SIGSTOP))
	rig.AwaitText(t, "(probe)", check)
}

func TestSensorRunByHandPublishesNothing(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2")
	s := h.Start()
	s.Await("gpu_status:ok")
	s.Quit()
	require.NoFileExists(t, h.Path("run/snapshot.json"))
}

// asOrdinaryUser drops root, if the tests have it.
func asOrdinaryUser(cmd *exec.Cmd) *exec.Cmd {
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	return cmd
}

func TestOrdinaryUserMayLookButNotTouch(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2")
	h.Run("drain", "0")
	for _, dir := range []string{"run", "state/drains"} {
		require.NoError(t, os.Chmod(h.Path(dir), 0o555))
		t.Cleanup(func() { _ = os.Chmod(h.Path(dir), 0o755) })
	}
	for _, args := range [][]string{{"drain", "all"}, {"undrain", "0"}, {"pause"}} {
		r := rig.Try(t, asOrdinaryUser(h.Command(args...)))
		require.Equal(t, 1, r.Status)
		require.Contains(t, r.Stderr, "permission denied (run this as root)")
	}
	require.Contains(t, rig.Try(t, asOrdinaryUser(h.Command("check"))).Stdout, "cards=2 free=1 failed=0 drained=1")
}

func TestHundredRunsOnAHungDriverLeaveOneProcess(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2")
	h.Change("driver stuck=Init trace=1")
	rig.Await(t, "a first process to get stuck", func() (bool, string) {
		r := h.Try("check", "--timeout", "2s")
		return strings.Contains(rig.Read(h.Path("host.calls")), "nvmlInit"), r.Stdout
	})
	var runs sync.WaitGroup
	for range 10 {
		runs.Go(func() {
			for range 10 {
				out, _ := h.Command("show", "--timeout", "500ms").Output()
				assert.Contains(t, string(out), "node1: hung")
			}
		})
	}
	runs.Wait()
	require.Equal(t, 1, strings.Count(rig.Read(h.Path("host.calls")), "nvmlInit"))
	h.Change("driver stuck=")
	require.Contains(t, h.Run("check"), "GPU OK")
}

func TestDrainReachesTheSensorAndFollowsTheCard(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "mixed", quick).Schedule()
	s := h.Start()
	s.Await("gpu:4")
	require.Contains(t, h.Run("drain", "3", "--reason", "fan"), "this only lowers the count")
	s.Await("gpu_status:ok", "gpu:3", "gpu.l40s:0", "gpu.3.state:drained")
	s.Quit()

	// A reboot, after which the card has another index and another slot.
	require.NoError(t, os.RemoveAll(h.Path("run")))
	require.NoError(t, os.RemoveAll(h.Path("sys")))
	h.Change("gpu 3 bus=00000000:E1:00.0\ngpu 0 absent=1")
	s = h.Start()
	s.Await("gpu_total:3", "gpu.2.model:l40s", "gpu.2.state:drained")
	h.Run("undrain", "e1:00.0")
	s.Await("gpu:3")
}

func TestFailedWriteLosesNoDrain(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2")
	h.Run("drain", "0", "--reason", "first")
	// With no room for a byte, the write fails as on a full disk.
	full := rig.Command(t, "sh", "-c", `trap '' XFSZ; ulimit -f 0; exec "$0" --config "$1" drain all --reason second`, rig.Binary, h.Settings())
	r := rig.Try(t, full)
	require.Equal(t, 1, r.Status)
	require.Contains(t, r.Stderr, "file too large")
	require.Regexp(t, `gpu 0 drained: by .*: first \(probe\) \| cards=2 free=1`, h.Try("check").Stdout)
	files, err := os.ReadDir(h.Path("state/drains"))
	require.NoError(t, err)
	require.Len(t, files, 1)
}

func TestPauseReleasesTheDriver(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", `interval = "300ms"`).Schedule()
	s := h.Start()
	s.Await("gpu:2")
	h.Change("driver trace=1")
	require.NoError(t, os.Rename(h.Path("run"), h.Path("replaced")))
	awaitReadings(t, h, 2)
	h.Change("driver hang=*") // which is when a reset is wanted
	workers := s.Workers()
	h.Run("pause")
	require.Empty(t, rig.Read(fmt.Sprintf("/proc/%d/maps", workers[0])))
	require.True(t, s.Ask().Has("gpu_status:paused", "gpu:0", "gpu.t4:0", "gpu_failed:0", "gpu_total:2"))

	h.Change("driver hang=")
	require.NoError(t, os.Remove(h.Path("host.calls")))
	s.Quit()
	s = h.Start()
	s.Await("gpu_status:paused", "gpu_total:2")
	for _, args := range [][]string{{"show", "--probe"}, {"check", "--probe"}, {"complexes"}, {"condor", "discover"}} {
		require.Empty(t, h.Try(args...).Stderr)
	}
	require.NoFileExists(t, h.Path("host.calls"))
	h.Run("resume")
	s.Await("gpu_status:ok", "gpu:2")

	h.Run("pause", "--for", "2s")
	s.Await("gpu_status:ok", "gpu:2")
	require.Equal(t, 2, strings.Count(rig.Read(h.Path("host.calls")), "nvmlInit"))
}

func TestPauseSaysWhenItCannotRelease(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick, shortTimeout)
	h.Change("driver stuck=Init trace=1")
	h.Start()
	rig.AwaitText(t, "nvmlInit", func() string { return rig.Read(h.Path("host.calls")) })
	r := h.Try("pause")
	require.Equal(t, 1, r.Status)
	require.Contains(t, r.Stderr, "a process still holds the driver")
}

func TestWatchAppendsAndEndsQuietlyOnAClosedPipe(t *testing.T) {
	t.Parallel()
	cmd := rig.NewHost(t, "gb10").Command("show", "--format", "csv", "--watch", "10ms")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(out)
	for i := range 4 {
		require.True(t, lines.Scan())
		require.Equal(t, i == 0, strings.HasPrefix(lines.Text(), "timestamp,"))
	}
	require.NoError(t, out.Close())
	require.NoError(t, cmd.Wait())
	require.Empty(t, stderr.String())
}

// onTerminal returns what the command writes to a terminal, up to the count'th marker.
func onTerminal(t *testing.T, cmd *exec.Cmd, marker string, count int) string {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	master := os.NewFile(uintptr(fd), "terminal")
	defer master.Close()
	require.NoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(filepath.Join("/dev/pts", fmt.Sprint(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer terminal.Close()

	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	require.NoError(t, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	require.NoError(t, master.SetReadDeadline(time.Now().Add(rig.Deadline)))
	var screen strings.Builder
	for strings.Count(screen.String(), marker) < count {
		_, err := io.CopyN(&screen, master, 1)
		require.NoError(t, err, screen.String())
	}
	return screen.String()
}

func TestOnATerminal(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "gb10")
	screen := onTerminal(t, h.Command("show", "--watch", "10ms"), "4 W", 2)
	require.Equal(t, 2, strings.Count(screen, clearScreen))
	require.Contains(t, screen, "\x1b[32mfree")

	plain := h.Command("show")
	plain.Env = append(plain.Env, "NO_COLOR=1")
	require.NotContains(t, onTerminal(t, plain, "4 W", 1), "\x1b")
	require.Contains(t, onTerminal(t, h.Command(), "--help", 1), "Press Enter for a report")
}
