package manage

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/sge"
)

func TestOneRunOfSetupServesAllHostsThatAreDue(t *testing.T) {
	var runs [][]string
	c := &cell{due: []*cluster.Host{{HostStatus: sge.HostStatus{Name: "a"}}, {HostStatus: sge.HostStatus{Name: "b"}}}}
	c.setup = func(_ *sge.Cell, hosts []string) (bool, error) {
		runs = append(runs, hosts)
		return len(runs) == 1, nil
	}
	for _, want := range []error{nil, errNoChange} {
		actions := newPlan(c).Actions
		require.Len(t, actions, 2)
		for _, a := range actions {
			require.Equal(t, want, a.change.carryOut(nil, nil))
		}
	}
	require.Equal(t, [][]string{{"a", "b"}, {"a", "b"}}, runs)
}
