package sge

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func recorded(name string) string { return rig.Read("../../../testdata/ocs/" + name) }

func TestEveryRequestSetIsRead(t *testing.T) {
	for name, want := range map[string]string{
		"plain":        "[gpu=1]",
		"scope":        "[gpu=1 (-scope master) h_rt=600 (-scope slave)]",
		"scope-global": "[h_rt=600 gpu=1 (-scope master)]",
	} {
		got, err := ParseHardRequests(recorded("qstat-j-" + name + ".xml"))
		require.NoError(t, err)
		require.Equal(t, want, fmt.Sprint(got))
	}
}

func TestGrantsAreThoseOfOneTaskOnOneHost(t *testing.T) {
	for _, c := range []struct {
		job, task, host string
		amount          float64
		ids             Map
	}{
		{"array", "1", "node1", 1, nil}, {"array", "2", "node1", 0, nil}, {"array", "2", "node2.cell.test", 1, nil}, {"multihost", "1", "node2", 0, nil},
		{"rsmap-multihost", "1", "node1", 2, Map{ID(rig.UUID(0)), ID(rig.UUID(1))}},
		{"rsmap-multihost", "1", "node2", 2, Map{"GPU-22220000-1111-2222-3333-444444444444", "GPU-22220001-1111-2222-3333-444444444444"}},
	} {
		granted := ParseGranted(recorded("qstat-j-"+c.job+".xml"), c.task, c.host)
		require.True(t, granted.Listed)
		require.InDelta(t, c.amount, granted.Of("gpu").Amount, 0, c)
		require.Equal(t, c.ids, granted.Of("gpu").IDs, c)
	}
	require.False(t, ParseGranted(jobXML, "1", "node1").Listed, "Son of Grid Engine lists none")
	require.True(t, ParseGranted(recorded("qstat-j-multihost.xml"), "1", "node1").Master)
	require.Equal(t, Placement{Slots: 1}, ParseGranted(recorded("qstat-j-multihost.xml"), "1", "node2").Placement)
}

func TestAmountOnEachHostOfAParallelJob(t *testing.T) {
	gpu := func(scope Scope, consumable int, n float64) Resource {
		return Resource{Name: "gpu", Number: n, Consumable: consumable, Scope: scope}
	}
	for name, c := range map[string]struct {
		requests      []Resource
		first, others float64 // with three slots on each
	}{
		"for each host":        {[]Resource{gpu(GlobalScope, perHost, 2)}, 2, 2},
		"for the job":          {[]Resource{gpu(GlobalScope, perJob, 2)}, 2, 0},
		"the master's host":    {[]Resource{gpu(MasterScope, perHost, 2)}, 2, 0},
		"each slave":           {[]Resource{gpu(SlaveScope, perSlot, 1)}, 2, 3},
		"master and slaves":    {[]Resource{gpu(MasterScope, perSlot, 4), gpu(SlaveScope, perSlot, 1)}, 6, 3},
		"the master slot only": {[]Resource{gpu(MasterScope, perSlot, 1)}, 1, 0},
	} {
		for remote, want := range map[bool]float64{false: c.first, true: c.others} {
			got := 0.0
			for _, r := range OnHost(c.requests, 3, remote) {
				got += r.Amount(3, remote)
			}
			require.InDelta(t, want, got, 1e-9, name)
		}
	}
}

func TestMapOfARecordedHost(t *testing.T) {
	value := ParseComplexValues(ParseObject(recorded("qconf-se-rsmap.txt")).Get("complex_values")).Get("gpu")
	ids := ParseMap(value)
	require.Len(t, ids, 4)
	require.Equal(t, value, ids.String())
	require.True(t, ids[2].Names(0, rig.UUID(2)))
}

func TestFormsOfIDs(t *testing.T) {
	for value, want := range map[string]string{
		"3": "0 1 2", "0": "", "4(0-1 5 gpu7)": "0 1 5 gpu7", "2(gpu0[device=/dev/nvidia0,id=0] gpu1:0-3)": "gpu0 gpu1",
	} {
		require.Equal(t, want, strings.Join(ParseMap(value).Words(), " "))
	}
	for id, names := range map[ID]bool{"1": true, "gpu1": true, "GPU01": true, "gpu-A1010101": true, "11": false, "GPU-a1": false, "card1": false, "": false} {
		require.Equal(t, names, id.Names(1, rig.UUID(1)), id)
	}
}

func TestRecordedHostStatus(t *testing.T) {
	hosts, err := ParseHostStatus(recorded("qhost-F.xml"))
	require.NoError(t, err)
	require.Equal(t, "node1.cell.test", hosts[1].Name)
	require.False(t, hosts[1].Unheard)
	require.Equal(t, "ok", hosts[1].Values.Get("gpu_status"))
}

func TestCopyOfFormatVersion1StandsInForQconf(t *testing.T) {
	cell := Cell{Common: rig.Copy(t, "../../../testdata/stored/cell-v1"), Timeout: rig.Deadline}
	rig.Write(t, cell.Common+"/qconf", "#!/bin/sh\necho 'denied: host is not an admin host' >&2; exit 1\n", 0o755)
	rig.Write(t, cell.Common+"/bootstrap", "binary_path "+cell.Common, 0o644)
	t.Setenv("PATH", cell.Common)
	complexes, err := cell.Complexes()
	require.NoError(t, err)
	require.Equal(t, "gpu gpu INT <= YES JOB 0 0", complexes.Rows.Get("gpu"))
	_, scheduler, err := cell.Configuration()
	require.NoError(t, err)
	require.Equal(t, "32", scheduler.Get("max_reservation"))
	require.Equal(t, "$pe_slots", cell.AllocationRule("smp"))
}

func FuzzMap(f *testing.F) {
	f.Add("4(0-1 gpu2[a=b,c] GPU-a0000000:0-3)")
	f.Add("99999")
	f.Fuzz(func(t *testing.T, value string) {
		for _, id := range ParseMap(value) {
			require.True(t, id.For(3, rig.UUID(3)).Names(3, rig.UUID(3)), "a stand-in's id leads back to its card")
		}
	})
}

func FuzzGranted(f *testing.F) {
	f.Add("<JB_ja_tasks><t><JAT_task_number>1</JAT_task_number><JAT_granted_resources_list><element><GRU_host>node1</GRU_host></element>")
	f.Fuzz(func(t *testing.T, text string) {
		for _, b := range ParseGranted(text, "1", "node1").Bookings {
			require.True(t, SameHost(b.Host, "node1"))
		}
	})
}

func TestRootRunsOnlyTheCellsOwnTrustedCommands(t *testing.T) {
	root := rig.TempDir(t)
	cell, own := Cell{Common: root + "/default/common"}, root+"/bin/lx-"+runtime.GOARCH+"/qconf"
	rig.Write(t, cell.Common+"/bootstrap", "binary_path /nowhere\n", 0o644)
	for _, path := range []string{own, root + "/bin/sol-" + runtime.GOARCH + "/qconf", root + "/bin/lx-vax/qconf", root + "/planted/qconf"} {
		rig.Write(t, path, "", 0o755)
	}
	t.Setenv("PATH", root+"/planted")
	path, err := cell.Locate("qconf")
	require.NoError(t, err)
	if os.Geteuid() != 0 {
		require.Equal(t, root+"/planted/qconf", path)
		return
	}
	require.Equal(t, own, path)
	require.NoError(t, os.Chown(own, 2001, 0))
	_, err = cell.Locate("qconf")
	require.ErrorContains(t, err, own+" belongs to another user")
}

func TestCommandThatNeverStopsPrintingIsEnded(t *testing.T) {
	cell := Cell{Common: rig.TempDir(t), Timeout: rig.Deadline, OutputLimit: 1 << 20}
	rig.Write(t, cell.Common+"/bootstrap", "binary_path "+cell.Common, 0o644)
	rig.Write(t, cell.Common+"/qhost", "#!/bin/sh\nexec /usr/bin/yes\n", 0o755)
	t.Setenv("PATH", cell.Common)
	_, err := cell.Run("qhost", "-F")
	require.EqualError(t, err, "qhost -F printed more than the limit of 1 MiB")
}
