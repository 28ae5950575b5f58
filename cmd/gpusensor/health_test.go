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

func TestKernelLogLatchesUntilUndrain(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "h100x8", quick).Schedule()
	h.LogXid(4, 1, 119)
	h.LogXid(12, 2, 79) // what a user writes to the log has such a priority
	h.Change("driver trace=1")
	require.Regexp(t, `^GPU CRITICAL - gpu 1 failed: Xid 119 at \S+ \(probe\)`, h.Try("check").Stdout)

	s := h.Start()
	s.Await("gpu:7", "gpu.1.state:failed")
	h.LogXid(4, 3, 79)
	h.Change("gpu 4 event=0x4000")
	s.Await("gpu:5", "gpu.3.state:failed", "gpu.4.state:failed")
	require.Contains(t, h.Run("undrain", "all"), "fault cleared (the driver reported the card unavailable at")
	require.True(t, s.Ask().Has("gpu:8"))
	s.Quit()

	require.NoError(t, os.Remove(h.Path("run/snapshot.json"))) // so that the next sensor at first knows only bus ids
	s = h.Start()
	require.True(t, s.Await("gpu_driver:580.65.06").Has("gpu:8"))
	s.Quit()

	h.LogXid(4, 1, 120)
	require.Contains(t, h.Run("undrain", "1"), "fault cleared (Xid 120")
	require.Contains(t, h.Run("check"), "8 free (probe)")
}

func TestSwitchesNeedTheirManagerAndFailAllCards(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "a100x2", quick).Schedule()
	h.Change("switches count=6 driver=nvidia-nvswitch")
	s := h.Start()
	s.Await("gpu_status:degraded", "gpu:0")
	require.Contains(t, h.Try("check").Stdout, "start nvidia-fabricmanager")
	manager := rig.Process(t, "/usr/bin/nv-fabricmanager")
	s.Await("gpu:2")

	h.Log(4, "nvidia-nvswitch0: SXid (PCI:00ff:00:00.0): 12028, Non-fatal, Link 32 egress error")
	h.Log(4, "NVRM: Xid (PCI:0000:1a:00): 149, NETIR_LINK_EVT Fatal XC0 i0 Link 03")
	s.Await("gpu:1", "gpu.0.state:failed")
	h.Log(4, "nvidia-nvswitch0: SXid (PCI:00ff:00:00.0): 20034, Fatal, Link 30 LTSSM Fault Up")
	s.Await("gpu:0")
	require.Contains(t, h.Run("undrain", "all"), "fault cleared (SXid 20034")
	s.Await("gpu:2")

	require.NoError(t, manager.Kill())
	s.Await("gpu:0")
	h.Change("switches count=6 driver=vfio-pci")
	s.Await("gpu:2")
}

func TestManualsResetEndsWithTheCardInService(t *testing.T) {
	t.Parallel()
	recipe := rig.Documented(t, "runbooks.md", "nvidia-smi -r")
	h := rig.NewHost(t, "h100x8", quick, `exclude = ["0000:1a:00.0"]`).Schedule()
	s := h.Start()
	s.Await("gpu:7")
	h.Change("gpu 3 xid=119 recovery=1 uncorrected=2")
	h.LogXid(4, 3, 119)
	s.Await("gpu:6")
	run := func(reset string) {
		rig.Write(t, h.Path("bin/nvidia-smi"), "#!/bin/sh\n"+reset, 0o755)
		cmd := rig.Command(t, "sh", "-c", "PATH=$PWD/bin:"+filepath.Dir(rig.Binary)+":$PATH\n"+recipe)
		cmd.Dir, cmd.Env = h.Dir, h.Command().Env
		rig.Must(t, cmd)
	}
	run("echo gpu 3 recovery=0 >>host; exit 1")
	require.Equal(t, "failed", s.Await("gpu:6").Get("gpu.3.state"), "after a reset that has failed")
	run("echo gpu 3 uncorrected=0 >>host")
	s.Await("gpu:7", "gpu_status:ok")
}

func TestXidsThatFailNoCard(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "a100x2", quick).Schedule()
	s := h.Start()
	s.Await("gpu:2")
	h.Change("gpu 0 xid=13 xid=13 xid=31 xid=43 xid=45 xid=68")
	h.LogXid(4, 0, 13)
	rig.AwaitText(t, `"xids":{"13":2,"31":1,"43":1,"45":1,"68":1}`, func() string { return h.Run("show", "--format", "json") })
	require.Contains(t, h.Run("check"), "GPU OK")
	rig.AwaitText(t, "xid=68 count=1", func() string { return rig.Read(h.Path("log")) })

	h.Change("gpu 1 uncorrected=1 xid=94 recovery=5")
	line := rig.AwaitText(t, "WARNING - gpu 1: Xid 94", func() string { return h.Try("check").Stdout })
	require.Contains(t, line, "free=2")
	rig.AwaitText(t, "IMEX", func() string { return h.Try("check").Stdout })
	s.Await("gpu:2")
}

func TestUtilisationWhenTheSamplesStop(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "a100x2", `interval = "700ms"`, `window = "8s"`)
	h.Change("gpu 0 util=100 period_ms=4000 duty=30 ring_stops=1\ndriver trace=1")
	s := h.Start()
	for range 7 {
		util, err := strconv.ParseFloat(s.Await("gpu_status:ok").Get("gpu.0.util"), 64)
		require.NoError(t, err)
		require.InDelta(t, 30, util, 2)
		awaitReadings(t, h, 0)
	}
}

func TestBusyCardStaysWithheldWhenItsListFails(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "k10-old", quick)
	h.Change(fmt.Sprintf("gpu 0 compute=%d:100\ndriver trace=1", rig.Process(t, "miner").Pid))
	s := h.Start()
	s.Await("gpu:3", "gpu.0.state:busy")
	h.Change("gpu * unknown=RunningProcesses")
	awaitReadings(t, h, 3)
	require.True(t, s.Ask().Has("gpu:3", "gpu.0.state:busy"))
}

func TestJobsThatCannotBeExaminedWithholdEveryCard(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick).Schedule()
	s := h.Start()
	s.Await("gpu:2")
	require.NoError(t, os.Symlink("nowhere", h.Path("active_jobs/7.1")))
	s.Await("gpu:0", "gpu.0.state:drained")
	require.NoError(t, os.Remove(h.Path("active_jobs/7.1")))
	s.Await("gpu:2")
	require.NoError(t, os.Remove(h.Path("active_jobs")))
	s.Await("gpu:0")
}

func TestDesktop(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "desktop")
	for _, name := range []string{"plasmashell", "firefox", "X"} {
		h.Change(fmt.Sprintf("gpu 1 graphics=%d:233", rig.Process(t, name).Pid))
	}
	h.Change(fmt.Sprintf("gpu 1 compute=%d:176 graphics=%[1]d:176", rig.Process(t, "gnome-remote-desktop-daemon").Pid))
	h.Change(fmt.Sprintf("gpu 0 graphics=%d:1700", rig.Process(t, "Xorg").Pid))
	require.Contains(t, h.Run("check"), "2 free")
	h.Configure(`desktop_memory = "600M"`)
	require.Contains(t, h.Run("check"), "2 busy")
	h.Configure()
	h.Change(fmt.Sprintf("gpu 1 graphics=%d:9216", rig.Process(t, "blender").Pid))
	require.Contains(t, h.Run("show"), "(blender) belongs to no job")
}

func TestErrorsClearNoFault(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "h100x8", quick)
	h.Change("gpu 0 fabric=2\ngpu 1 sram_threshold=1\ngpu 2-3 used=30000\ndriver trace=1")
	s := h.Start()
	s.Await("gpu:4")
	h.Change("gpu 0 unknown=Fabric\ngpu 1 unknown=SramEcc\ngpu 2 unknown=MemoryInfo\ngpu 3 unknown=MemoryInfo_v2")
	require.NoError(t, syscall.Kill(s.Workers()[0], syscall.SIGKILL))
	rig.AwaitText(t, "nvmlInit", func() string { return strings.Replace(rig.Read(h.Path("host.calls")), "nvmlInit", "", 1) })
	awaitReadings(t, h, 3)
	require.Equal(t, "4", s.Await("gpu_status:degraded").Get("gpu"))
	h.Change("gpu * unknown= fabric=3 sram_threshold=0 used=0")
	s.Await("gpu:8")
}

func TestOneFailingListDoesNotWithholdAnEmptyCard(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"470.256.02", "580.65.06"} {
		h, miner := rig.NewHost(t, "a100x2", quick), rig.Process(t, "miner")
		h.Change(fmt.Sprintf("driver version=%s\ngpu * unknown=MPSCompute\ngpu 0 compute=%d:100", version, miner.Pid))
		s := h.Start()
		s.Await("gpu:1", "gpu.0.state:busy")
		require.NoError(t, miner.Kill())
		s.Await("gpu:2")
	}
}
