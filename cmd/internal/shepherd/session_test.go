package shepherd

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/sensor"
)

func TestRanksDivideTheCards(t *testing.T) {
	s := Session{spool.Grant{Grant: sensor.Grant{Devices: []string{"a", "b", "c", "d"}}, Places: make([]spool.Place, 4), Fenced: true}, "index"}
	for _, names := range localRanks {
		t.Setenv(names[0], "")
	}
	_, err := s.RankVariables()
	require.ErrorContains(t, err, "needs a launcher")
	for rank, want := range map[[2]string]string{{"0", "1"}: "0,1,2,3", {"1", "2"}: "2,3", {"2", "3"}: "2,3", {"3", "4"}: "3", {"1", "8"}: "0", {"7", "8"}: "3"} {
		t.Setenv("MPI_LOCALRANKID", rank[0])
		t.Setenv("MPI_LOCALNRANKS", rank[1])
		variables, err := s.RankVariables()
		require.NoError(t, err)
		require.Subset(t, variables, []string{"CUDA_VISIBLE_DEVICES=" + want, "APPTAINERENV_CUDA_VISIBLE_DEVICES=" + want, "SINGULARITYENV_CUDA_VISIBLE_DEVICES=" + want})
	}
	variables, err := new(Session).RankVariables()
	require.NoError(t, err)
	require.Contains(t, variables, "CUDA_VISIBLE_DEVICES=")

	for _, variable := range [][2]string{{"MPI_LOCALRANKID", "1"}, {"MPI_LOCALNRANKS", "2"}, {"LOCAL_RANK", "0"}, {"LOCAL_WORLD_SIZE", "2"}, {"TORCHELASTIC_RUN_ID", "x"}} {
		t.Setenv(variable[0], variable[1])
	}
	variables, err = s.RankVariables()
	require.NoError(t, err)
	require.Contains(t, variables, "CUDA_VISIBLE_DEVICES=2", "torchrun divides its rank's part")

	t.Setenv("MPI_LOCALRANKID", "8")
	_, err = s.RankVariables()
	require.ErrorContains(t, err, "is no rank")
}
