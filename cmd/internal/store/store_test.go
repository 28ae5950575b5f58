package store

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
	"gpusensor/sensor"
)

func loadLatches(t *testing.T, l *Latches, run Dir) map[string]sensor.Latch {
	t.Helper()
	latches, err := l.Load(run)
	require.NoError(t, err)
	return latches
}

func TestFormatVersion1Opens(t *testing.T) {
	stored := Dir{Path: rig.Copy(t, "../../../testdata/stored/v1")}
	drains, err := Drains(stored)
	require.NoError(t, err)
	require.Equal(t, map[string]sensor.Drain{"GPU-1": {By: "root", Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Reason: "fan"}}, drains)
	require.Equal(t, map[string]sensor.Latch{"GPU-1": {Reason: "Xid 79", AcceptedECC: 2}}, loadLatches(t, new(Latches), stored))
	require.Equal(t, "paused by root until 2126-01-02T03:04:05Z", Paused(stored).Driver.Reason)
}

func TestRecordsThatCannotBeTrustedKeepTheCardOut(t *testing.T) {
	for reason, spoil := range map[string]func(path string){
		"is damaged":             func(path string) { rig.Write(t, path, "", 0o644) },
		"from a newer gpusensor": func(path string) { rig.Write(t, path, `{"version":2,"data":[]}`, 0o644) },
		"written by other users": func(path string) { require.NoError(t, os.Chmod(path, 0o666)) },
	} {
		dir := Dir{Path: t.TempDir()}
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
	run := Dir{Path: t.TempDir()}
	var latches Latches
	latches.Set(card.Identity, sensor.Latch{Reason: "Xid 79"})
	require.NoError(t, latches.Save(run))
	require.Len(t, loadLatches(t, new(Latches), run), 1)
	path := run.Join(cardFile(latchDir, "GPU-1"))
	rig.Write(t, path, strings.Replace(rig.Read(path), Boot(), "an earlier boot", 1), 0o644)
	require.Empty(t, loadLatches(t, new(Latches), run))
}

func TestLatchOutlivesItsFileButNotAnUndrain(t *testing.T) {
	run := Dir{Path: t.TempDir() + "/run"}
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
