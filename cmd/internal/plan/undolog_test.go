package plan

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/test/rig"
)

func TestRecordOfFormatVersion1Opens(t *testing.T) {
	r, err := state.Load[UndoLog](safefs.Dir{Path: rig.Copy(t, "../../../testdata/stored/v1")}, "setup.json")
	require.NoError(t, err)
	require.Equal(t, "/etc/site.toml", r.Settings)
	current, want := Values{}, Values{}
	for _, e := range r.Entries {
		current[e.Address] = e.Set[0]
	}
	r.restore(want, current, func(Address) bool { return true })
	require.Equal(t, Values{
		{KindFile, "", "gpusensor/sensor"}: "", {KindComplex, "", "gpu"}: "", {KindHost, "n1", "gpu"}: "1", {KindConf, "n1", ""}: "",
		{KindConf, global, "load_sensor"}: "none", {KindQueue, "q@n1", "prolog"}: "", schedulerAt("load_formula"): "np_load_avg",
	}, want)
}

func TestRecordWithChoicesOpens(t *testing.T) {
	r, err := state.Load[UndoLog](safefs.Dir{Path: rig.Copy(t, "../../../testdata/stored/cell-v1")}, "setup.json")
	require.NoError(t, err)
	require.Equal(t, Choices{Assign: new(true), Unassigned: []string{"node2.cell.test"}, Rank: "pack", JSV: true}, r.Choices)
	require.Equal(t, "np_load_avg", r.find(schedulerAt("load_formula")).Before)
	require.NotEmpty(t, r.find(JSVAddress).Set)
}

func TestRecordKeepsTheSitesLatestValue(t *testing.T) {
	var r UndoLog
	at := HostAt("n1", "gpu")
	before := func(current string) Values {
		want := Values{}
		r.restore(want, Values{at: current}, func(Address) bool { return true })
		return want
	}
	r.Note(Values{at: "2"}, Values{at: "1"})
	r.Note(Values{at: "4"}, Values{at: "2"})
	require.Equal(t, Values{at: "1"}, before("4"))
	require.Equal(t, Values{at: "1"}, before("2"), "the second run was interrupted")
	require.Empty(t, before("3"), "the site has changed it")
	r.Note(Values{at: "4"}, Values{at: "3"})
	require.Equal(t, Values{at: "3"}, before("4"))
}
