package htcondor

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/sensor"
)

func TestSharedName(t *testing.T) {
	for want, names := range map[string][]string{
		"Tesla K10":        {"Tesla K10.G1.8GB", "Tesla K10.G2.8GB"},
		"Tesla K40":        {"Tesla K40c", "Tesla K40m"},
		"NVIDIA A100":      {"NVIDIA A100-SXM4-40GB", "NVIDIA A100 80GB PCIe"},
		"NVIDIA A100-SXM4": {"NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-80GB"},
		"Tesla T4":         {"Tesla T4", "Tesla T4"},
	} {
		require.Equal(t, want, sharedName(names))
	}
}

func TestLostCardIsListedUnderAnIDOfItsOwn(t *testing.T) {
	card := func(index int, uuid, lost string) sensor.Card {
		return sensor.Card{Device: sensor.Device{Index: index, Identity: sensor.Identity{UUID: uuid}, Lost: lost}}
	}
	now := &sensor.Snapshot{Cards: []sensor.Card{card(0, "GPU-b", ""), card(1, "GPU-a", "gone")}}
	ids := map[string]string{}
	for _, d := range devicesOf(takeStock(now, inventory{Cards: []sensor.Card{card(0, "GPU-a", ""), card(1, "GPU-b", "")}}).Cards) {
		ids[d.uuid()] = d.id(byIndex, "CUDA")
	}
	require.Equal(t, map[string]string{"GPU-b": "CUDA0", "GPU-a": "CUDA1"}, ids)
}

func TestGPUJobsWaitWhileTheOfflineListCannotBeSet(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	var o offlineList
	dir := t.TempDir()
	ready, err := o.sync(safefs.Dir{Path: dir}, nil)
	require.True(t, ready)
	require.NoError(t, err, "a healthy host needs no reconfig")

	for range 2 {
		ready, err = o.sync(safefs.Dir{Path: dir}, []string{"GPU-1", "GPU-2"})
		require.False(t, ready)
		require.ErrorContains(t, err, "condor_reconfig")
	}
	require.Equal(t, "GPUSENSOR_OFFLINE = GPU-1, GPU-2\n", rig.Read(dir+"/"+offlineFile))
}
