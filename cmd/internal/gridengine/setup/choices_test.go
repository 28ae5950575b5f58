package setup

import (
	"cmp"
	"io"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/gridengine"
)

var applying = Options{Apply: true}

func TestSitesLowerCapacityIsKept(t *testing.T) {
	c, at := newFakeCell(), address{kindHost, "gpu", "gpu"}
	capacityWith := func(cards string) string {
		c.cards = cards
		c.do(t, (*run).setUp, applying)
		return c.values[at]
	}
	require.Equal(t, []string{"4", "3", "4"}, []string{capacityWith("4"), capacityWith("3"), capacityWith("4")})
	c.values[at] = "3" // which setup itself has set before
	require.Contains(t, c.do(t, (*run).setUp, applying), "gpu keeps your capacity gpu=3, though its cards come to 4")
	require.Equal(t, []string{"2", "3", "3"}, []string{capacityWith("2"), capacityWith("4"), capacityWith("4")})

	c.values[at] = "9"
	require.Contains(t, c.do(t, (*run).setUp, Options{}), "* gpu: your gpu=9 in complex_values becomes 4\n")
}

func TestRememberedRankingLeavesTheSitesChanges(t *testing.T) {
	c, reservations := newFakeCell(), address{kindScheduler, "", "max_reservation"}
	c.values[reservations] = "0"
	c.do(t, (*run).setUp, Options{Apply: true, Rank: "pack"})
	c.values[reservations] = "0"
	c.do(t, (*run).setUp, applying)
	require.Equal(t, "0", c.values[reservations])

	c.consumable = "ngpus"
	c.do(t, (*run).setUp, applying)
	require.Equal(t, "gpu_host*5000+ngpus*100+np_load_avg", c.values[schedulerAt("load_formula")])
	c.values[schedulerAt("load_formula")] = "load_avg"
	require.Equal(t, "# nothing to change\n", c.do(t, (*run).setUp, applying))
}

func TestAssignmentAndJSVCanBeTurnedOffAndOn(t *testing.T) {
	c := newFakeCell()
	c.do(t, (*run).setUp, applying)
	before := maps.Clone(c.values)
	c.watch = func(*site) {
		require.True(t, c.values[jsvAddress] == "" || c.values[fileAt(gridengine.JSVLauncher)] != "", "a missing JSV fails every qsub")
		require.True(t, c.values[shepherdAt] == "" || c.values[fileAt(gridengine.ShepherdLauncher)] != "")
	}
	for range 2 {
		c.do(t, (*run).setUp, Options{Apply: true, Assign: On, JSV: On})
		delete(c.values, shepherdAt)
		delete(c.values, jsvAddress)
		c.do(t, (*run).setUp, applying)
		require.NotEmpty(t, c.values[shepherdAt])
		require.NotEmpty(t, c.values[jsvAddress])
		require.Contains(t, c.do(t, (*run).setUp, Options{Apply: true, Assign: Off, JSV: Off}), "* gpu: jobs are no longer given their own cards")
		require.Equal(t, "# nothing to change\n", c.do(t, (*run).setUp, applying))
		require.Equal(t, before, c.values)
	}
}

func TestAssignmentOfVersion01DoesNotSpreadToHostsThatWereLeftOut(t *testing.T) {
	hooked, left, fresh := &host{name: "a", conf: "a"}, &host{name: "b", load: gridengine.Object{{Name: "gpu_host", Value: "1"}}}, &host{name: "c"}
	s := &site{common: common, hosts: []*host{hooked, left, fresh}, values: values{{kindConf, "a", "prolog"}: "root@" + common + "/gpusensor/prolog $host"}}
	c := (&planner{site: s, record: &record{}}).choose(s.hosts)
	require.Equal(t, []bool{true, false, true}, []bool{c.assigns(hooked), c.assigns(left), c.assigns(fresh)})
}

func TestFreshEditOfTheSettingsIsWaitedFor(t *testing.T) {
	q := newQmaster(t, "t4x2")
	q.do(Run, applying)
	for age, waits := range map[time.Duration]bool{time.Second: true, time.Hour: false} {
		out := q.do(func(o Options, out io.Writer) error {
			edited := time.Now().Add(-age)
			return cmp.Or(os.Chtimes(q.common("gpusensor.toml"), edited, edited), Run(o, out))
		}, Options{})
		require.Equal(t, waits, strings.Contains(out, "for the hosts to report by the settings that were just edited"), out)
	}
}
