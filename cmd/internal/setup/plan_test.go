package setup

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
)

const common = "/cell/common"

func schedulerAt(key string) plan.Address { return plan.Address{Kind: plan.KindScheduler, Key: key} }

// fakeCell has a host "gpu" with two T4, and a host "cpu".
type fakeCell struct {
	values            plan.Values
	log               *plan.UndoLog
	cards, consumable string
	clients           []string
	oldSensor         bool             // one that does not report the launchers
	watch             func(*plan.Site) // is called after each change
	kept              string           // load values of "gpu" that qmaster holds whatever the sensor does
}

func newFakeCell() *fakeCell {
	return &fakeCell{cards: "2", consumable: "gpu", clients: []string{"gpu", "cpu"}, log: &plan.UndoLog{}, watch: func(*plan.Site) {}, values: plan.Values{
		plan.ComplexAt("slots"):   "slots s INT <= YES YES 1 1000",
		plan.ConfAt("global", ""): "defined", plan.ConfAt("global", "load_sensor"): "none", plan.ConfAt("global", "load_report_time"): "00:00:40",
		schedulerAt("schedule_interval"): "0:0:15", schedulerAt("load_formula"): "np_load_avg",
	}}
}

func (c *fakeCell) read() (*plan.Site, error) {
	s := &plan.Site{Common: common, Values: maps.Clone(c.values), Confs: map[string]sge.Object{}, Clients: c.clients}
	s.Complexes.Header = strings.Fields("#name shortcut type relop requestable consumable default urgency")
	s.Cron = plan.Cron{Address: plan.Address{Kind: plan.KindCron, Object: "master", Key: "/cron.d/gpusensor"}, Writable: true}
	s.Hosts = []*plan.Host{{Name: "gpu", Conf: "gpu"}, {Name: "cpu", Conf: "cpu"}}
	var shepherds []string
	for _, a := range c.values.Addresses() {
		switch value := c.values[a]; {
		case a.Kind == plan.KindComplex:
			s.Complexes.Rows = s.Complexes.Rows.With(a.Key, value)
		case a.Kind == plan.KindHost:
			s.Find(a.Object).Fixed = s.Find(a.Object).Fixed.With(a.Key, value)
		case a.Kind == plan.KindFile && strings.HasPrefix(a.Key, sge.ShepherdLauncher) && !c.oldSensor:
			shepherds = append(shepherds, filepath.Base(a.Key))
		}
	}
	cards := strings.NewReplacer("N", c.cards, "COUNT", c.consumable).Replace("gpu_status=ok,gpu_host=1,gpu_total=N,COUNT=N,gpu.t4=N,gpu_capacity=COUNT=N;gpu.t4=N")
	for i, report := range []string{cards, "gpu_status=no_gpu,gpu_host=0"} {
		h := s.Hosts[i]
		if slices.Contains(plan.NameList(s.Parameter(h, "load_sensor")), s.SensorPath()) {
			h.Load = sge.ParseList(report, ",").With(loadvalue.ShepherdsName, strings.Join(shepherds, "+"))
		}
		h.Load = h.Load.With("load_avg", "0.1")
	}
	s.Hosts[0].Load = append(s.Hosts[0].Load, sge.ParseList(c.kept, ",")...)
	return s, nil
}

func (c *fakeCell) readHosts() ([]*plan.Host, error) {
	s, err := c.read()
	return s.Hosts, err
}

func (c *fakeCell) change(_ *plan.Site, changes plan.Values, k plan.Kind, apply bool) error {
	for a, value := range changes {
		if a.Kind == k && apply {
			c.values[a] = value
		}
	}
	maps.DeleteFunc(c.values, func(_ plan.Address, value string) bool { return value == "" })
	s, err := c.read()
	c.watch(s)
	return err
}

func (c *fakeCell) announce(*plan.Site, bool) error { return nil }

func (c *fakeCell) keep(r *plan.UndoLog) error {
	c.log = r
	if r == nil {
		c.log = &plan.UndoLog{}
	}
	return nil
}

// do runs setUp or undo, with all its waits, in no time.
func (c *fakeCell) do(t *testing.T, command func(*run) error, o plan.Options) string {
	out, err := c.try(t, command, o)
	require.NoError(t, err)
	return out
}

func (c *fakeCell) try(t *testing.T, command func(*run) error, o plan.Options) (printed string, err error) {
	var out strings.Builder
	synctest.Test(t, func(t *testing.T) {
		r := &run{Planner: plan.Planner{Options: o, Log: c.log, Names: loadvalue.Options{Consumable: c.consumable}, Binary: "/bin/gpusensor"}, cell: c, out: &out}
		require.NoError(t, r.reread())
		err = command(r)
	})
	return out.String(), err
}

var (
	assigning  = plan.Options{Apply: true, Assign: plan.On}
	shepherdAt = plan.ConfAt("gpu", plan.ShepherdKey)
)

func TestAssignAndUndo(t *testing.T) {
	c := newFakeCell()
	before := maps.Clone(c.values)
	c.do(t, (*run).setUp, plan.Options{Assign: plan.On})
	require.Equal(t, before, c.values, "a plan changes nothing")

	c.do(t, (*run).setUp, assigning)
	require.Equal(t, common+"/gpusensor/sge_shepherd", c.values[shepherdAt])
	require.Equal(t, "00:00:05", c.values[plan.ConfAt("gpu", "load_report_time")])
	require.Equal(t, "2", c.values[plan.HostAt("gpu", "gpu.t4")])
	require.NotContains(t, c.values, plan.ConfAt("cpu", ""))
	require.Equal(t, "# nothing to change\n", c.do(t, (*run).setUp, assigning))

	c.values[schedulerAt("schedule_interval")] = "0:0:2"
	c.do(t, (*run).setUp, plan.Options{Apply: true})
	require.Equal(t, "00:00:01", c.values[plan.ConfAt("gpu", "load_report_time")])
	c.values[schedulerAt("schedule_interval")] = "0:0:15"

	c.do(t, (*run).undo, plan.Options{Apply: true})
	require.Equal(t, before, c.values)
}

func TestSitesShepherdIsChainedAndFollowed(t *testing.T) {
	c, sites := newFakeCell(), plan.ConfAt("global", plan.ShepherdKey)
	c.values[sites] = "/site/it's-a-wrapper"
	before := maps.Clone(c.values)
	launcher := func() string { return c.values[plan.FileAt(strings.TrimPrefix(c.values[shepherdAt], common+"/"))] }
	c.watch = func(*plan.Site) {
		require.True(t, c.values[shepherdAt] == "" || launcher() != "", "a missing shepherd_cmd puts the queues in error")
	}
	c.do(t, (*run).setUp, assigning)
	require.Contains(t, launcher(), "\nnext='/site/it'\\''s-a-wrapper'\n")
	require.Equal(t, "# nothing to change\n", c.do(t, (*run).setUp, assigning))

	c.values[sites] = "/site/another"
	c.do(t, (*run).setUp, plan.Options{Apply: true})
	require.Contains(t, launcher(), "\nnext=/site/another\n")

	c.values[sites] = before[sites]
	c.do(t, (*run).undo, plan.Options{Apply: true})
	require.Equal(t, before, c.values)
}

func TestHostMovesFromThePrologWithoutAGap(t *testing.T) {
	c, prologAt := newFakeCell(), plan.ConfAt("gpu", "prolog")
	c.values[plan.ConfAt("gpu", "")], c.values[prologAt] = "defined", "root@/site/prolog $job_id"
	before := maps.Clone(c.values)
	released := plan.Values{prologAt: "root@" + common + "/gpusensor/prolog $host /site/prolog $job_id", plan.FileAt(sge.PrologLauncher): "#!/bin/bash"}
	c.log.Note(released, c.values)
	maps.Copy(c.values, released)
	c.watch = func(s *plan.Site) {
		require.True(t, s.HasShepherd(s.Hosts[0]) || s.HasProlog(s.Hosts[0]) && s.Values[plan.FileAt(sge.PrologLauncher)] != "")
	}

	c.oldSensor = true
	require.Contains(t, c.do(t, (*run).setUp, plan.Options{Apply: true}), "gpu keeps its present shepherd_cmd")
	require.Equal(t, released[prologAt], c.values[prologAt])

	c.oldSensor = false
	c.do(t, (*run).setUp, plan.Options{Apply: true})
	require.Equal(t, before[prologAt], c.values[prologAt])
	require.NotContains(t, c.values, plan.FileAt(sge.PrologLauncher))

	c.watch = func(*plan.Site) {}
	c.do(t, (*run).undo, plan.Options{Apply: true})
	require.Equal(t, before, c.values)
}

func TestUndoTakesAwayAnyValueOfAComplexThatGoes(t *testing.T) {
	c := newFakeCell()
	before := maps.Clone(c.values)
	c.do(t, (*run).setUp, applying)
	c.values[plan.HostAt("gpu", "gpu")], c.values[plan.HostAt("cpu", "gpu_mem")] = "4", "1G"
	c.do(t, (*run).setUp, applying)
	delete(c.values, plan.ComplexAt("gpu")) // as after an undo that failed
	delete(c.values, plan.HostAt("gpu", "gpu"))
	c.do(t, (*run).undo, applying)
	require.Equal(t, before, c.values)
}

func TestUndoKeepsACapacityOfTheSitesOwnComplex(t *testing.T) {
	c, at := newFakeCell(), plan.HostAt("gpu", "gpu")
	c.values[plan.ComplexAt("gpu")] = "gpu g INT <= YES JOB 0 0"
	c.do(t, (*run).setUp, assigning)
	c.values[at] = "1"
	require.Contains(t, c.do(t, (*run).undo, plan.Options{Apply: true}), "kept, as it has been changed since: gpu gpu 1")
	require.Equal(t, "1", c.values[at])
}
