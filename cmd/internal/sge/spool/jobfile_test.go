package spool

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/test/rig"
)

// jobFile returns what Son of Grid Engine's execd stored for qsub -pe mpi 5 -masterq all.q@node1.
func jobFile(host string) []byte { return []byte(rig.Read("../../../../testdata/soge/job-on-" + host)) }

func TestPlacementInARecordedJobFile(t *testing.T) {
	for host, want := range map[string]sge.Placement{"node1": {Slots: 3, Master: true}, "node2": {Slots: 2}} {
		file := jobFile(host)
		got, err := parsePlacement(file, host)
		require.NoError(t, err)
		require.Equal(t, want, got)
		_, err = parsePlacement(file[:len(file)-1], host)
		require.ErrorContains(t, err, "layout")
	}
}

func TestTasksThatHaveBegunAddNoSlots(t *testing.T) {
	got, err := parsePlacement([]byte(rig.Read("../../../../testdata/soge/job-with-a-task-on-node2")), "node2")
	require.NoError(t, err)
	require.Equal(t, sge.Placement{Slots: 2}, got)
}

func FuzzJobFile(f *testing.F) {
	f.Add(jobFile("node2"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if got, err := parsePlacement(file, "node2"); err != nil {
			require.Zero(t, got)
		}
	})
}
