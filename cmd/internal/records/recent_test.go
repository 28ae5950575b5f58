package records

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/config"
	"gpusensor/sensor"
)

func TestRecentUseDecaysAndGoesByRates(t *testing.T) {
	const week = 7 * 24 * time.Hour
	f, now := Folder{Path: t.TempDir()}, time.Date(2026, 3, 20, 0, 0, 0, 0, time.UTC)
	line := func(owner, model string, ago, length time.Duration) []byte {
		return Encode(Record{
			Version: Version, Job: "1.1", JobInfo: sensor.JobInfo{Owner: owner}, Start: now.Add(-ago - length), End: now.Add(-ago),
			GPUs: []Use{{Model: model, Figures: Figures{GPUSeconds: length.Seconds()}}},
		})
	}
	require.NoError(t, os.Mkdir(f.Path+"/n1", 0o755))
	require.NoError(t, os.WriteFile(f.Path+"/n1/2026-03.jsonl", append(line("earlier", "t4", week, time.Hour), line("long", "v100", 0, week)...), 0o644))
	require.NoError(t, os.WriteFile(f.Path+"/n1/"+RunningFile, line("running", "h100", 0, time.Hour), 0o644))

	hours, err := f.RecentUse(now, week)
	require.NoError(t, err)
	require.InDeltaMapValues(t, map[string]float64{"earlier": 0.5, "long": 121.19, "running": 1}, hours, 0.01)
	f.Rates = map[string]config.Price{"t4": 1, "h100": 3}
	hours, err = f.RecentUse(now, week)
	require.NoError(t, err)
	require.InDeltaMapValues(t, map[string]float64{"earlier": 0.25, "long": 121.19, "running": 1.5}, hours, 0.01)
}
