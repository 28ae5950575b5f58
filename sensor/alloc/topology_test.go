package alloc

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/sensor"
	"gpusensor/sensor/sensortest"
)

func TestCardsAreChosenTogether(t *testing.T) {
	type pairs map[[2]int]sensor.Nearness
	bridged := pairs{{0, 2}: sensor.NVLink, {1, 3}: sensor.NVLink, {0, 1}: sensor.OneSwitch, {2, 3}: sensor.OneSwitch}
	for name, c := range map[string]struct {
		joined  pairs
		cards   int // on NUMA nodes of four
		taken   []string
		request Need
		want    []string
	}{
		"NVLink before PCIe":         {bridged, 4, nil, Need{Cards: 2}, []string{"0", "2"}},
		"the pair that is left":      {bridged, 4, []string{"0"}, Need{Cards: 2}, []string{"1", "3"}},
		"one card spares a pair":     {bridged, 4, []string{"0"}, Need{Cards: 1}, []string{"2"}},
		"so does a slice":            {bridged, 4, []string{"0"}, Need{ShareBytes: sensortest.GiB}, []string{"2"}},
		"the nearest on PCIe":        {pairs{{0, 1}: sensor.OneHostBridge, {1, 3}: sensor.OneSwitch}, 4, nil, Need{Cards: 2}, []string{"1", "3"}},
		"PCIe before the NUMA node":  {pairs{{3, 4}: sensor.OneHostBridge}, 8, nil, Need{Cards: 2}, []string{"3", "4"}},
		"two pairs on one NUMA node": {pairs{{0, 1}: sensor.NVLink, {4, 6}: sensor.NVLink, {5, 7}: sensor.NVLink}, 8, nil, Need{Cards: 4}, []string{"4", "5", "6", "7"}},
	} {
		r, sharing := sensortest.Reading(slices.Repeat([]string{"a100"}, c.cards)...), sensortest.Policy
		sharing.Share = true
		for i := range r.Devices {
			for j := range r.Devices {
				r.Devices[i].Nearness = append(r.Devices[i].Nearness, c.joined[[2]int{min(i, j), max(i, j)}])
			}
		}
		g, err := Choose(sensor.Decide(r, sensortest.Holding(sensortest.CardsOf(nil, c.taken...)), sharing, nil), c.request)
		require.NoError(t, err, name)
		require.Equal(t, c.want, g.Devices, name)
	}
}
