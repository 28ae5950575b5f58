package state

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
	"gpusensor/sensor"
)

const storedV1 = "../../../testdata/stored/v1"

func TestFormatVersion1Opens(t *testing.T) {
	drains, err := Drains(storedV1)
	require.NoError(t, err)
	require.Equal(t, map[string]sensor.Drain{"GPU-1": {By: "root", Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Reason: "fan"}}, drains)
	require.Equal(t, map[string]sensor.Latch{"GPU-1": {Reason: "Xid 79", AcceptedECC: 2}}, Latches(storedV1))
	require.Equal(t, "paused by root until 2126-01-02T03:04:05Z", Paused(storedV1).Driver.Reason)
}

func TestRecordsThatCannotBeTrustedKeepTheCardOut(t *testing.T) {
	for reason, spoil := range map[string]func(path string){
		"is damaged":             func(path string) { rig.Write(t, path, "", 0o644) },
		"from a newer gpusensor": func(path string) { rig.Write(t, path, `{"version":2,"data":[]}`, 0o644) },
		"written by other users": func(path string) { require.NoError(t, os.Chmod(path, 0o666)) },
	} {
		dir := t.TempDir()
		require.NoError(t, SaveDrain(dir, "GPU/../1", sensor.Drain{}))
		spoil(cardFile(drainDir(dir), "GPU/../1"))
		rig.Write(t, filepath.Join(drainDir(dir), ".gpusensor-1.tmp"), "left by a kill", 0o600)
		drains, err := Drains(dir)
		require.NoError(t, err)
		require.Len(t, drains, 1)
		require.Contains(t, drains["GPU/../1"].Reason, reason)
	}
}

func TestLatchEndsWithARebootEvenOnDisk(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, SaveLatch(dir, "GPU-1", sensor.Latch{Reason: "Xid 79"}))
	require.Len(t, Latches(dir), 1)
	path := cardFile(latchDir(dir), "GPU-1")
	rig.Write(t, path, strings.Replace(rig.Read(path), bootID(), "an earlier boot", 1), 0o644)
	require.Empty(t, Latches(dir))
}
