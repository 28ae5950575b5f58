package meter

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/test/rig"
)

func TestFiguresFollowTheShepherdsUsageOnce(t *testing.T) {
	a, err := newAccountant()
	require.NoError(t, err)
	defer a.events.Close()
	var accounts []account
	for _, name := range []string{"1.1", "2.1"} {
		task := spool.Task{Spool: safefs.Dir{Path: t.TempDir()}, Name: name}
		rig.Write(t, task.Path()+"/usage", "", 0o644)
		accounts = append(accounts, account{task: task, seen: time.Now(), figures: records.Figures{GPUSeconds: 12, PeakBytes: new(uint64(7))}})
	}
	a.expect(accounts)

	// Events come in order, so the second job's figures show that all of the first one's have been handled.
	for _, due := range accounts {
		rig.Append(t, due.task.Path()+"/usage", "exit_status=0\n")
		rig.AwaitText(t, "gpu_seconds", func() string { return rig.Read(due.task.Path() + "/usage") })
	}
	require.Equal(t, "exit_status=0\ngpu_seconds=12.000\ngpu_peak_memory_bytes=7\n", rig.Read(accounts[0].task.Path()+"/usage"))
}

func TestTimeSinceTheLastReadingCounts(t *testing.T) {
	lines := account{seen: time.Now().Add(-time.Hour), cards: 2, figures: records.Figures{GPUSeconds: 100_000}}.lines()
	require.True(t, strings.HasPrefix(lines, "gpu_seconds=107"), lines)
}
