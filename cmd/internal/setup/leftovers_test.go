package setup

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/plan"
)

func TestUndoRunsTheSensorAgainOnlyWhereQmasterHasKeptAValue(t *testing.T) {
	c := newFakeCell()
	before := maps.Clone(c.values)
	c.do(t, (*run).setUp, assigning)
	c.kept = "gpu_util=9"
	unhooked := false
	c.watch = func(s *plan.Site) {
		gpu, cpu := s.Hosts[0].Status() != "", s.Hosts[1].Status() != ""
		require.False(t, unhooked && cpu)
		if unhooked && gpu {
			c.kept = ""
		}
		unhooked = unhooked || !gpu && !cpu
	}
	require.Contains(t, c.do(t, (*run).undo, plan.Options{Apply: true}), "qmaster has kept values from gpu, such as gpu_util: the sensor runs once more")
	require.Equal(t, before, c.values)
}

func TestUndoThatQmasterHoldsUpCanBeRunAgain(t *testing.T) {
	for kept, reruns := range map[string]int{"gpu_util=9": 2, "gpu_util=9,gpu_host=1": 0} { // the second host has just died
		c, sensors := newFakeCell(), plan.ConfAt("global", "load_sensor")
		want := maps.Clone(c.values)
		c.do(t, (*run).setUp, assigning)
		c.values[sensors] += ",/site/added-since"
		want[sensors] = "/site/added-since"

		c.kept = kept
		out, err := c.try(t, (*run).undo, plan.Options{Apply: true})
		require.ErrorContains(t, err, "while qmaster holds values from gpu, such as gpu_util.")
		require.Equal(t, reruns, strings.Count(out, "the sensor runs once more"))
		require.Equal(t, want[sensors], c.values[sensors])
		require.NotContains(t, c.values, plan.ConfAt("gpu", "load_sensor"))

		c.kept = ""
		c.do(t, (*run).undo, plan.Options{Apply: true})
		require.Equal(t, want, c.values)
	}
}

func TestDoctorDoesNotBelieveALeftoverOfTheLauncher(t *testing.T) {
	q := newQmaster(t, "t4x2")
	q.do(Run, plan.Options{Apply: true})
	q.setValue("load/t4x2", "gpu_launcher", "cannot_start")
	require.Contains(t, q.doctor(), "no problem found")
}
