package state

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/sensor"
)

func loadLatches(t *testing.T, l *Latches, run safefs.Dir) map[string]sensor.Latch {
	t.Helper()
	latches, err := l.Load(run)
	require.NoError(t, err)
	return latches
}

func TestFormatVersion1Opens(t *testing.T) {
	stored := safefs.Dir{Path: rig.Copy(t, "../../../testdata/stored/v1")}
	drains, err := Drains(stored)
	require.NoError(t, err)
	require.Equal(t, map[string]sensor.Drain{"GPU-1": {By: "root", Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Reason: "fan"}}, drains)
	require.Equal(t, map[string]sensor.Latch{"GPU-1": {Reason: "Xid 79", AcceptedECC: 2}}, loadLatches(t, new(Latches), stored))
	require.Equal(t, "paused by root until 2126-01-02T03:04:05Z", Paused(stored).Driver.Reason)
}

func TestRunDirOfASensorWithJobsOpens(t *testing.T) {
	run := safefs.Dir{Path: rig.Copy(t, "../../../testdata/stored/cell-v1")}
	require.Equal(t, []Holding{{
		Job: "1.1", Grant: sensor.Grant{Devices: []string{rig.UUID(0)}, Booked: map[string]int{"t4": 1}},
		Info: sensor.JobInfo{Owner: "user1", Name: "train"}, Shepherd: 509, Groups: []uint32{20100}, Since: 89108,
	}}, Latest(run).Holdings)
	latch := loadLatches(t, new(Latches), run)[rig.UUID(1)]
	require.Equal(t, sensor.Latch{Reason: "Xid 79 at 2026-12-26T19:33:04Z", Since: time.Date(2026, 12, 26, 19, 47, 56, 36342148, time.UTC), NextRecord: 1}, latch)
}

func TestRecordsThatCannotBeTrustedKeepTheCardOut(t *testing.T) {
	for reason, spoil := range map[string]func(path string){
		"is damaged":             func(path string) { rig.Write(t, path, "", 0o644) },
		"from a newer gpusensor": func(path string) { rig.Write(t, path, `{"version":2,"data":[]}`, 0o644) },
		"written by other users": func(path string) { require.NoError(t, os.Chmod(path, 0o666)) },
	} {
		dir := safefs.Dir{Path: t.TempDir()}
		require.NoError(t, SaveDrain(dir, "GPU/../1", sensor.Drain{}))
		spoil(dir.Join(cardFile(drainDir, "GPU/../1")))
		rig.Write(t, dir.Join("drains/.gpusensor-1.tmp"), "left by a kill", 0o600)
		drains, err := Drains(dir)
		require.NoError(t, err)
		require.Len(t, drains, 1)
		require.Contains(t, drains["GPU/../1"].Reason, reason)
	}
}

var card = sensor.Card{Device: sensor.Device{Identity: sensor.Identity{UUID: "GPU-1"}}}

func TestLatchEndsWithARebootEvenOnDisk(t *testing.T) {
	run := safefs.Dir{Path: t.TempDir()}
	var latches Latches
	latches.Set(card.Identity, sensor.Latch{Reason: "Xid 79"})
	require.NoError(t, latches.Save(run))
	require.Len(t, loadLatches(t, new(Latches), run), 1)
	path := run.Join(cardFile(latchDir, "GPU-1"))
	rig.Write(t, path, strings.Replace(rig.Read(path), Boot(), "an earlier boot", 1), 0o644)
	require.Empty(t, loadLatches(t, new(Latches), run))
}

func TestLatchOutlivesItsFileButNotAnUndrain(t *testing.T) {
	run := safefs.Dir{Path: t.TempDir() + "/run"}
	var sensors, commands Latches
	sensors.Set(card.Identity, sensor.Latch{Reason: "Xid 79", NextRecord: 8})
	require.NoError(t, sensors.Save(run))

	require.NoError(t, os.RemoveAll(run.Path))
	rig.Write(t, run.Path, "no directory", 0o644)
	require.Equal(t, "Xid 79", loadLatches(t, &sensors, run)["GPU-1"].Reason)
	require.ErrorContains(t, sensors.Save(run), "not a directory")
	require.NoError(t, os.Remove(run.Path))
	require.NoError(t, sensors.Save(run))

	loadLatches(t, &commands, run)
	require.Equal(t, "Xid 79", commands.Clear(&card))
	require.NoError(t, commands.Save(run))
	require.Equal(t, sensor.Latch{NextRecord: 8}, loadLatches(t, &sensors, run)["GPU-1"])
}

func TestPauseWaitsForWhoeverHoldsTheDriver(t *testing.T) {
	run := safefs.Dir{Path: t.TempDir() + "/run"}
	require.NoError(t, SavePause(run, Pause{By: "root", Until: time.Now().Add(time.Hour)}))
	require.Equal(t, sensor.Paused, Paused(run).Driver.Status)

	var hold Hold
	require.True(t, hold.Renew(run))
	require.False(t, hold.Renew(run))
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorContains(t, AwaitRelease(expired, run), "is locked")
	hold.Renew(safefs.Dir{Path: t.TempDir()})
	require.NoError(t, AwaitRelease(expired, run))

	dir, err := os.Open(run.Path) // as any user can
	require.NoError(t, err)
	defer dir.Close()
	require.NoError(t, syscall.Flock(int(dir.Fd()), syscall.LOCK_EX))
	require.NoError(t, AwaitRelease(expired, run))
	require.Error(t, AwaitUsers(expired, run))

	require.NoError(t, RemovePause(run))
	require.Nil(t, Paused(run))
}

func TestSnapshotIsLiveOnlyWhileItsSensorIs(t *testing.T) {
	run := safefs.Dir{Path: t.TempDir()}
	require.False(t, Latest(run).Live())
	soon := time.Now().Add(time.Hour)
	for _, c := range []struct {
		published Published
		live      bool
	}{{Published{PID: os.Getpid(), Expires: soon}, true}, {Published{PID: os.Getpid()}, false}, {Published{PID: 4194305, Expires: soon}, false}} {
		require.NoError(t, Publish(run, c.published))
		require.Equal(t, c.live, Latest(run).Live())
	}
}

func TestCopyWithNoOrdersIsStillACopy(t *testing.T) {
	state := safefs.Dir{Path: t.TempDir()}
	_, found := LoadOrders(state)
	require.False(t, found)
	require.NoError(t, SaveOrders(state, nil))
	_, found = LoadOrders(state)
	require.True(t, found)
}
