package setup

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
	"gpusensor/cmd/internal/store"
)

func TestRecordOfFormatVersion1Opens(t *testing.T) {
	r, err := store.Load[record](store.Dir{Path: rig.Copy(t, "../../../../testdata/stored/v1")}, "setup.json")
	require.NoError(t, err)
	require.Equal(t, "/etc/site.toml", r.Settings)
	current, want := values{}, values{}
	for _, e := range r.Entries {
		current[e.address] = e.Set[0]
	}
	r.restore(want, current, func(address) bool { return true })
	require.Equal(t, values{
		{kindFile, "", "gpusensor/sensor"}: "", {kindComplex, "", "gpu"}: "", {kindHost, "n1", "gpu"}: "1", {kindConf, "n1", ""}: "",
		{kindConf, global, "load_sensor"}: "none", {kindQueue, "q@n1", "prolog"}: "", schedulerAt("load_formula"): "np_load_avg",
	}, want)
}

func TestRecordWithChoicesOpens(t *testing.T) {
	r, err := store.Load[record](store.Dir{Path: rig.Copy(t, "../../../../testdata/stored/cell-v1")}, "setup.json")
	require.NoError(t, err)
	require.Equal(t, choices{Assign: new(true), Unassigned: []string{"node2.cell.test"}, Rank: "pack", JSV: true}, r.choices)
	require.Equal(t, "np_load_avg", r.find(schedulerAt("load_formula")).Before)
	require.True(t, r.added(jsvAddress))
}

func TestRecordKeepsTheSitesLatestValue(t *testing.T) {
	var r record
	at := address{kindHost, "n1", "gpu"}
	before := func(current string) values {
		want := values{}
		r.restore(want, values{at: current}, func(address) bool { return true })
		return want
	}
	r.note(values{at: "2"}, values{at: "1"})
	r.note(values{at: "4"}, values{at: "2"})
	require.Equal(t, values{at: "1"}, before("4"))
	require.Equal(t, values{at: "1"}, before("2"), "the second run was interrupted")
	require.Empty(t, before("3"), "the site has changed it")
	r.note(values{at: "4"}, values{at: "3"})
	require.Equal(t, values{at: "3"}, before("4"))
}
