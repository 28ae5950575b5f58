package setup

import (
	"cmp"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/test/rig"
)

var applying = plan.Options{Apply: true}

func TestSitesLowerCapacityIsKept(t *testing.T) {
	c, at := newFakeCell(), plan.HostAt("gpu", "gpu")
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
	require.Contains(t, c.do(t, (*run).setUp, plan.Options{}), "* gpu: your gpu=9 in complex_values becomes 4\n")
}

func TestRememberedRankingLeavesTheSitesChanges(t *testing.T) {
	c, reservations := newFakeCell(), schedulerAt("max_reservation")
	c.values[reservations] = "0"
	c.do(t, (*run).setUp, plan.Options{Apply: true, Rank: "pack"})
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
	c.watch = func(*plan.Site) {
		require.True(t, c.values[plan.JSVAddress] == "" || c.values[plan.FileAt(sge.JSVLauncher)] != "", "a missing JSV fails every qsub")
		require.True(t, c.values[shepherdAt] == "" || c.values[plan.FileAt(sge.ShepherdLauncher)] != "")
	}
	for range 2 {
		c.do(t, (*run).setUp, plan.Options{Apply: true, Assign: plan.On, JSV: plan.On})
		delete(c.values, shepherdAt)
		delete(c.values, plan.JSVAddress)
		c.do(t, (*run).setUp, applying)
		require.NotEmpty(t, c.values[shepherdAt])
		require.NotEmpty(t, c.values[plan.JSVAddress])
		require.Contains(t, c.do(t, (*run).setUp, plan.Options{Apply: true, Assign: plan.Off, JSV: plan.Off}), "* gpu: jobs are no longer given their own cards")
		require.Equal(t, "# nothing to change\n", c.do(t, (*run).setUp, applying))
		require.Equal(t, before, c.values)
	}
}

func TestCronEntryGoesWithAssignment(t *testing.T) {
	q := newQmaster(t, "t4x2")
	entries := func() []string {
		paths, _ := filepath.Glob(q.cronDir() + "/*")
		return paths
	}
	q.do(Run, assigning)
	require.Len(t, entries(), 1)
	require.Regexp(t, `/gpusensor-[0-9a-f]{8}$`, entries()[0], "cron passes over a name with a dot")
	require.Contains(t, rig.Read(entries()[0]), "\n* * * * * root test ! -x "+q.common("gpusensor/manage")+" || ")
	q.do(Run, plan.Options{Apply: true, Assign: plan.Off})
	require.Empty(t, entries())
	require.NoFileExists(t, q.common("gpusensor/manage"))

	require.NoError(t, os.Remove(q.cronDir()))
	require.Contains(t, q.do(Run, assigning), "cannot be written, so put this line into a manager's crontab")
}

func TestHostThatIsDownOrNotChosenKeepsItsRule(t *testing.T) {
	q := newQmaster(t, "t4x2", "a100x2", "mixed", "no-gpu")
	q.do(Run, applying)
	rules := q.read("quota/gpusensor_free")
	require.Contains(t, rules, "limit hosts {a100x2,mixed,t4x2} to gpu=")
	require.NoError(t, os.Remove(q.root+"/qmaster/load/mixed"))
	q.do(Run, plan.Options{Apply: true, Hosts: []string{"t4x2", "mixed"}})
	require.Equal(t, rules, q.read("quota/gpusensor_free"))

	require.NoError(t, os.Remove(q.root+"/qmaster/host/mixed"))
	q.setValue("load/a100x2", "gpu_book_cards", "") // an earlier sensor
	q.do(Run, applying)
	require.Contains(t, q.read("quota/gpusensor_free"), "limit hosts {t4x2} to gpu=")
}

func TestAssignmentOfVersion01DoesNotSpreadToHostsThatWereLeftOut(t *testing.T) {
	hooked, left, fresh := &plan.Host{Name: "a", Conf: "a"}, &plan.Host{Name: "b", Load: sge.Object{{Name: "gpu_host", Value: "1"}}}, &plan.Host{Name: "c"}
	s := &plan.Site{Common: common, Hosts: []*plan.Host{hooked, left, fresh}, Values: plan.Values{plan.ConfAt("a", "prolog"): "root@" + common + "/gpusensor/prolog $host"}}
	c := (&plan.Planner{Site: s, Log: &plan.UndoLog{}}).Choose(s.Hosts)
	require.Equal(t, []bool{true, false, true}, []bool{c.Assigns(hooked), c.Assigns(left), c.Assigns(fresh)})
}

func TestFreshEditOfTheSettingsIsWaitedFor(t *testing.T) {
	q := newQmaster(t, "t4x2")
	q.do(Run, applying)
	for age, waits := range map[time.Duration]bool{time.Second: true, time.Hour: false} {
		out := q.do(func(o plan.Options, out io.Writer) error {
			edited := time.Now().Add(-age)
			return cmp.Or(os.Chtimes(q.common("gpusensor.toml"), edited, edited), Run(o, out))
		}, plan.Options{})
		require.Equal(t, waits, strings.Contains(out, "for the hosts to report by the settings that were just edited"), out)
	}
}
