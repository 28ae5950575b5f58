package sensor

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCardsAreChosenTogether(t *testing.T) {
	type pairs map[[2]int]Nearness
	bridged := pairs{{0, 2}: NVLink, {1, 3}: NVLink, {0, 1}: OneSwitch, {2, 3}: OneSwitch}
	for name, c := range map[string]struct {
		joined  pairs
		cards   int // on NUMA nodes of four
		taken   []string
		request Request
		want    []string
	}{
		"NVLink before PCIe":         {bridged, 4, nil, Request{Cards: 2}, []string{"0", "2"}},
		"the pair that is left":      {bridged, 4, []string{"0"}, Request{Cards: 2}, []string{"1", "3"}},
		"one card spares a pair":     {bridged, 4, []string{"0"}, Request{Cards: 1}, []string{"2"}},
		"so does a slice":            {bridged, 4, []string{"0"}, Request{ShareBytes: gib}, []string{"2"}},
		"the nearest on PCIe":        {pairs{{0, 1}: OneHostBridge, {1, 3}: OneSwitch}, 4, nil, Request{Cards: 2}, []string{"1", "3"}},
		"PCIe before the NUMA node":  {pairs{{3, 4}: OneHostBridge}, 8, nil, Request{Cards: 2}, []string{"3", "4"}},
		"two pairs on one NUMA node": {pairs{{0, 1}: NVLink, {4, 6}: NVLink, {5, 7}: NVLink}, 8, nil, Request{Cards: 4}, []string{"4", "5", "6", "7"}},
	} {
		r, sharing := reading(slices.Repeat([]string{"a100"}, c.cards)...), policy
		sharing.Share = true
		for i := range r.Devices {
			for j := range r.Devices {
				r.Devices[i].Nearness = append(r.Devices[i].Nearness, c.joined[[2]int{min(i, j), max(i, j)}])
			}
		}
		g, err := Decide(r, holding(cardsOf(nil, c.taken...)), sharing, nil).Choose(c.request)
		require.NoError(t, err, name)
		require.Equal(t, c.want, g.Devices, name)
	}
}
