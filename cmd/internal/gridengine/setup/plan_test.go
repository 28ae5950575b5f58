package setup

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
)

const common = "/cell/common"

// fakeCell has a host "gpu" with two T4, and a host "cpu".
type fakeCell struct {
	values            values
	record            *record
	cards, consumable string
	clients           []string
	oldSensor         bool        // one that does not report the launchers
	watch             func(*site) // is called after each change
	kept              string      // load values of "gpu" that qmaster holds whatever the sensor does
}

func newFakeCell() *fakeCell {
	return &fakeCell{cards: "2", consumable: "gpu", clients: []string{"gpu", "cpu"}, record: &record{}, watch: func(*site) {}, values: values{
		{kindComplex, "", "slots"}: "slots s INT <= YES YES 1 1000",
		{kindConf, global, ""}:     "defined", {kindConf, global, "load_sensor"}: "none", {kindConf, global, reportKey}: "00:00:40",
		{kindScheduler, "", "schedule_interval"}: "0:0:15", schedulerAt("load_formula"): "np_load_avg",
	}}
}

func (c *fakeCell) read() (*site, error) {
	s := &site{common: common, values: maps.Clone(c.values), confs: map[string]gridengine.Object{}, clients: c.clients}
	s.complexes.Header = strings.Fields("#name shortcut type relop requestable consumable default urgency")
	s.hosts = []*host{{name: "gpu", conf: "gpu"}, {name: "cpu", conf: "cpu"}}
	var shepherds []string
	for _, a := range c.values.addresses() {
		switch value := c.values[a]; {
		case a.Kind == kindComplex:
			s.complexes.Rows = s.complexes.Rows.With(a.Key, value)
		case a.Kind == kindHost:
			s.find(a.Object).fixed = s.find(a.Object).fixed.With(a.Key, value)
		case a.Kind == kindFile && strings.HasPrefix(a.Key, gridengine.ShepherdLauncher) && !c.oldSensor:
			shepherds = append(shepherds, filepath.Base(a.Key))
		}
	}
	cards := strings.NewReplacer("N", c.cards, "COUNT", c.consumable).Replace("gpu_status=ok,gpu_host=1,gpu_total=N,COUNT=N,gpu.t4=N,gpu_capacity=COUNT=N;gpu.t4=N")
	for i, report := range []string{cards, "gpu_status=no_gpu,gpu_host=0"} {
		h := s.hosts[i]
		if slices.Contains(nameList(s.parameter(h, "load_sensor")), s.sensorPath()) {
			h.load = gridengine.ParseList(report, ",").With(format.ShepherdsName, strings.Join(shepherds, "+"))
		}
		h.load = h.load.With("load_avg", "0.1")
	}
	s.hosts[0].load = append(s.hosts[0].load, gridengine.ParseList(c.kept, ",")...)
	return s, nil
}

func (c *fakeCell) readHosts() ([]*host, error) {
	s, err := c.read()
	return s.hosts, err
}

func (c *fakeCell) change(_ *site, changes values, k kind, apply bool) error {
	for a, value := range changes {
		if a.Kind == k && apply {
			c.values[a] = value
		}
	}
	maps.DeleteFunc(c.values, func(_ address, value string) bool { return value == "" })
	s, err := c.read()
	c.watch(s)
	return err
}

func (c *fakeCell) announce(*site, bool) error { return nil }

func (c *fakeCell) keep(r *record) error {
	c.record = r
	if r == nil {
		c.record = &record{}
	}
	return nil
}

// do runs setUp or undo, with all its waits, in no time.
func (c *fakeCell) do(t *testing.T, command func(*run) error, o Options) string {
	out, err := c.try(t, command, o)
	require.NoError(t, err)
	return out
}

func (c *fakeCell) try(t *testing.T, command func(*run) error, o Options) (printed string, err error) {
	var out strings.Builder
	synctest.Test(t, func(t *testing.T) {
		r := &run{planner: planner{Options: o, record: c.record, names: format.Options{Consumable: c.consumable}, binary: "/bin/gpusensor"}, cell: c, out: &out}
		require.NoError(t, r.reread())
		err = command(r)
	})
	return out.String(), err
}

var (
	assigning  = Options{Apply: true, Assign: On}
	shepherdAt = address{kindConf, "gpu", shepherdKey}
)

func TestAssignAndUndo(t *testing.T) {
	c := newFakeCell()
	before := maps.Clone(c.values)
	c.do(t, (*run).setUp, Options{Assign: On})
	require.Equal(t, before, c.values, "a plan changes nothing")

	c.do(t, (*run).setUp, assigning)
	require.Equal(t, common+"/gpusensor/sge_shepherd", c.values[shepherdAt])
	require.Equal(t, "00:00:05", c.values[address{kindConf, "gpu", reportKey}])
	require.Equal(t, "2", c.values[address{kindHost, "gpu", "gpu.t4"}])
	require.NotContains(t, c.values, address{kindConf, "cpu", ""})
	require.Equal(t, "# nothing to change\n", c.do(t, (*run).setUp, assigning))

	c.values[address{kindScheduler, "", "schedule_interval"}] = "0:0:2"
	c.do(t, (*run).setUp, Options{Apply: true})
	require.Equal(t, "00:00:01", c.values[address{kindConf, "gpu", reportKey}])
	c.values[address{kindScheduler, "", "schedule_interval"}] = "0:0:15"

	c.do(t, (*run).undo, Options{Apply: true})
	require.Equal(t, before, c.values)
}

func TestSitesShepherdIsChainedAndFollowed(t *testing.T) {
	c, sites := newFakeCell(), address{kindConf, global, shepherdKey}
	c.values[sites] = "/site/it's-a-wrapper"
	before := maps.Clone(c.values)
	launcher := func() string { return c.values[fileAt(strings.TrimPrefix(c.values[shepherdAt], common+"/"))] }
	c.watch = func(*site) {
		require.True(t, c.values[shepherdAt] == "" || launcher() != "", "a missing shepherd_cmd puts the queues in error")
	}
	c.do(t, (*run).setUp, assigning)
	require.Contains(t, launcher(), "\nnext='/site/it'\\''s-a-wrapper'\n")
	require.Equal(t, "# nothing to change\n", c.do(t, (*run).setUp, assigning))

	c.values[sites] = "/site/another"
	c.do(t, (*run).setUp, Options{Apply: true})
	require.Contains(t, launcher(), "\nnext=/site/another\n")

	c.values[sites] = before[sites]
	c.do(t, (*run).undo, Options{Apply: true})
	require.Equal(t, before, c.values)
}

func TestHostMovesFromThePrologWithoutAGap(t *testing.T) {
	c, prologAt := newFakeCell(), address{kindConf, "gpu", "prolog"}
	c.values[address{kindConf, "gpu", ""}], c.values[prologAt] = "defined", "root@/site/prolog $job_id"
	before := maps.Clone(c.values)
	released := values{prologAt: "root@" + common + "/gpusensor/prolog $host /site/prolog $job_id", fileAt(gridengine.PrologLauncher): "#!/bin/bash"}
	c.record.note(released, c.values)
	maps.Copy(c.values, released)
	c.watch = func(s *site) {
		require.True(t, s.hasShepherd(s.hosts[0]) || s.hasProlog(s.hosts[0]) && s.values[fileAt(gridengine.PrologLauncher)] != "")
	}

	c.oldSensor = true
	require.Contains(t, c.do(t, (*run).setUp, Options{Apply: true}), "gpu keeps its present hooks")
	require.Equal(t, released[prologAt], c.values[prologAt])

	c.oldSensor = false
	c.do(t, (*run).setUp, Options{Apply: true})
	require.Equal(t, before[prologAt], c.values[prologAt])
	require.NotContains(t, c.values, fileAt(gridengine.PrologLauncher))

	c.watch = func(*site) {}
	c.do(t, (*run).undo, Options{Apply: true})
	require.Equal(t, before, c.values)
}

func TestUndoKeepsACapacityOfTheSitesOwnComplex(t *testing.T) {
	c, at := newFakeCell(), address{kindHost, "gpu", "gpu"}
	c.values[address{kindComplex, "", "gpu"}] = "gpu g INT <= YES JOB 0 0"
	c.do(t, (*run).setUp, assigning)
	c.values[at] = "1"
	require.Contains(t, c.do(t, (*run).undo, Options{Apply: true}), "kept, as it has been changed since: gpu gpu 1")
	require.Equal(t, "1", c.values[at])
}
