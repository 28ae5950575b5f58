package sensor_test

import (
	"testing"

	"gpusensor/sensor"
	"gpusensor/sensor/sensortest"

	"github.com/stretchr/testify/require"
)

func TestOfferDipsOnlyWhenTheBooksAreWrong(t *testing.T) {
	o := sensor.Decide(sensortest.Reading("t4", "t4"), sensortest.Holding(sensortest.CardsOf(nil, "0", "1")), sensortest.Policy, nil).Offer
	require.Equal(t, []int{2, 2}, []int{o.Cards, o.ByModel["t4"]})
	require.Equal(t, []string{"t4"}, o.Models)

	drained := sensortest.Holding(sensortest.CardsOf(nil, "0"))
	drained.Drains = map[string]sensor.Drain{"2": {}}
	o = sensor.Decide(sensortest.Reading("t4", "t4", "t4"), drained, sensortest.Policy, nil).Offer
	require.Equal(t, []int{1, 2}, []int{o.Cards, o.ByModel["t4"]})

	mixed := sensortest.Reading("a100", "a100", "t4")
	o = sensor.Decide(mixed, sensortest.Holding(sensortest.CardsOf(nil, "0", "1")), sensortest.Policy, nil).Offer
	require.Equal(t, map[string]int{"a100": 0, "t4": 1}, o.ByModel)
	require.Equal(t, 3, o.Cards)
	require.InDelta(t, 15*sensortest.GiB, *o.Memory, 0)
	for booked, want := range map[int]int{1: 0, 2: 2} {
		o = sensor.Decide(mixed, sensortest.Holding(sensortest.CardsOf(map[string]int{"a100": booked}, "0", "1")), sensortest.Policy, nil).Offer
		require.Equal(t, want, o.ByModel["a100"], "with %d of the two booked by model", booked)
	}

	o = sensor.Decide(sensortest.Reading("a100", "big"), sensortest.Holding(sensortest.CardsOf(nil, "1")), sensortest.Policy, nil).Offer
	require.InDelta(t, 40*sensortest.GiB, *o.Memory, 0, "one model in two sizes is a mixed host")
}

func TestInstancesAreCountedByProfile(t *testing.T) {
	r := sensortest.WithInstances(sensortest.Reading("big"), 0, "1g.18gb", "1g.18gb", "1g.18gb")
	s := sensor.Decide(r, sensortest.Holding(sensortest.CardsOf(map[string]int{"1g.18gb": 1}, "0/0")), sensortest.Policy, nil)
	require.Equal(t, map[string]int{"1g.18gb": 3}, s.Offer.ByProfile)
	require.Equal(t, uint64(18e9), s.Offer.ShareBytes)
	require.Equal(t, map[string]int{"1g.18gb": 3}, sensor.Decide(r, sensortest.Holding(sensortest.CardsOf(nil, "0/0")), sensortest.Policy, nil).Offer.ByProfile, "the quota allows for one that was taken by size")
	require.Equal(t, map[string]int{"1g.18gb": 0}, sensor.Decide(sensor.Reading{Driver: sensor.Driver{Status: sensor.Hung}}, sensor.Claims{}, sensortest.Policy, s).Offer.ByProfile)
}

func TestSharingHostOffersItsCapacity(t *testing.T) {
	quarter := sensor.Grant{Devices: []string{"0"}, ShareBytes: 10 * sensortest.GiB, Part: 0.25}
	for name, c := range map[string]struct {
		claims  sensor.Claims
		largest uint64
		part    float64
	}{
		"idle":      {sensor.Claims{}, 40, 0},
		"a quarter": {sensortest.Holding(quarter), 40, 0.75},
		"none free": {sensortest.Holding(quarter, sensortest.CardsOf(nil, "1")), 30, 0.75},
		"all whole": {sensortest.Holding(sensortest.CardsOf(nil, "0", "1")), 0, 0},
	} {
		o := sensor.Decide(sensortest.Reading("a100", "a100"), c.claims, sensortest.Sharing, nil).Offer
		require.Equal(t, []uint64{2, 80 * sensortest.GiB, c.largest * sensortest.GiB}, []uint64{uint64(o.Cards), o.ShareTotal, o.ShareBytes}, name)
		require.InDelta(t, c.part, o.Part, 0, name)
	}
}
