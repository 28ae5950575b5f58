package main

import (
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestLatchOutlivesRunDir(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick).Schedule()
	h.Change("driver trace=1")
	s := h.Start()
	s.Await("gpu:2")
	h.Change("gpu 0 xid=79")
	s.Await("gpu:1")

	require.NoError(t, os.Rename(h.Path("run"), h.Path("gone")))
	awaitReadings(t, h, 2)
	require.True(t, s.Ask().Has("gpu:1"))
	require.FileExists(t, h.Path("run/sensor.sock"))
	s.Quit()
	require.Contains(t, h.Try("check").Stdout, "gpu 0 failed: Xid 79", "it was stored again")
}

func TestCommandsAgreeWithASensorThatCannotWrite(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick).Schedule()
	rig.Write(t, h.Path("run"), "a file where the directory should be", 0o644)
	s := h.Start()
	s.Await("gpu:2")
	h.Change("gpu 0 xid=79")
	s.Await("gpu:1")
	require.Regexp(t, `^GPU CRITICAL - gpu 0 failed: Xid 79 .*\(sensor\)`, rig.Try(t, asOrdinaryUser(h.Command("check"))).Stdout)
	require.Regexp(t, `^GPU CRITICAL - gpu 0 failed: Xid 79 .*\(probe\)`, h.Try("check", "--probe").Stdout)
	if os.Geteuid() == 0 { // else the sensor is this user's own
		require.Contains(t, rig.Try(t, asOrdinaryUser(h.Command("undrain", "0"))).Stderr, "run this as root")
	}
	require.Contains(t, h.Run("undrain", "0"), "fault cleared (Xid 79")
	require.True(t, s.Ask().Has("gpu:2"))
}

func TestSilentClientsHoldNothingUp(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick).Schedule()
	s := h.Start()
	s.Await("gpu:2")
	for range 100 {
		conn, err := net.Dial("unix", h.Path("run/sensor.sock"))
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}
	h.Change("gpu 0 xid=79")
	s.Await("gpu:1")
	require.Contains(t, h.Run("undrain", "0"), "fault cleared")
	rig.Await(t, "the sensor to hang up", func() (bool, string) {
		open, err := os.ReadDir("/proc/" + s.PID() + "/fd")
		return err == nil && len(open) < 30, ""
	})
}

func TestRunDirThatUsersCanChangeIsNotUsed(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick).Schedule()
	const precious = "elsewhere/GPU-a0000000-5151-4a4a-8b8b-000000000000.json"
	rig.Write(t, h.Path(precious), "precious", 0o644)
	require.NoError(t, os.Mkdir(h.Path("run"), 0o755))
	require.NoError(t, os.Symlink(h.Path("elsewhere"), h.Path("run/faults")))
	remedy := h.Path("run") + " belongs to another user (uid 65534): run chown"
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(h.Path("run"), 65534, 65534))
	} else {
		remedy = h.Path("run") + " can be written by other users: run chmod"
		require.NoError(t, os.Chmod(h.Path("run"), 0o777))
	}
	require.Contains(t, h.Try("check").Stdout, "WARNING - run_dir is not used: "+remedy)
	require.Contains(t, h.Try("pause").Stderr, remedy)

	s := h.Start()
	s.Await("gpu:2")
	h.Change("gpu 0 xid=79")
	s.Await("gpu:1")
	require.Contains(t, h.Try("check").Stdout, remedy)
	h.Run("undrain", "0")
	s.Quit()
	require.Equal(t, "precious", rig.Read(h.Path(precious)))
	for _, dir := range []string{"run", "elsewhere"} {
		files, err := os.ReadDir(h.Path(dir))
		require.NoError(t, err)
		require.Len(t, files, 1, dir)
	}
}

func TestEmptiedSettingsOfferNoExcludedCard(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "desktop", quick, `exclude = ["p400"]`)
	s := h.Start()
	s.Await("gpu_status:ok", "gpu:1")
	require.NoError(t, os.Truncate(h.Settings(), 0))
	rig.Await(t, "bad_config", func() (bool, string) {
		r := s.Ask()
		require.True(t, r.Has("gpu:1", "gpu.p400:"))
		return r.Has("gpu_status:bad_config"), ""
	})
}

func TestPauseOutlivesRunDir(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick).Schedule()
	s := h.Start()
	s.Await("gpu:2")
	h.Run("pause")
	require.NoError(t, os.Rename(h.Path("run"), h.Path("gone")))
	rig.AwaitText(t, "until", func() string { return rig.Read(h.Path("run/pause.json")) })
	require.True(t, s.Ask().Has("gpu_status:paused"))
	require.Contains(t, h.Run("resume"), "resumed")
	s.Await("gpu:2")
}

func TestLatchesThatUsersCanChangeWithholdEveryCard(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2")
	require.NoError(t, os.MkdirAll(h.Path("run/faults"), 0o755))
	require.NoError(t, os.Chmod(h.Path("run/faults"), 0o777))
	require.Contains(t, h.Try("check").Stdout, "gpu 0 drained: cannot read the latched faults: "+h.Path("run/faults")+" can be written")
}
