package alloc

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"gpusensor/sensor"
	"gpusensor/sensor/sensortest"
)

func TestRefusalNarrowsByTheLeast(t *testing.T) {
	large := sensor.Figures{Memory: new(40e9)}
	after := func(claims sensor.Claims, refused Need) sensor.Offer {
		return Restrict(sensor.Decide(sensortest.Reading("t4", "t4", "a100", "l40s"), claims, sensortest.Policy, nil), Restrictions{Refused: []Need{refused}}).Offer
	}
	require.False(t, after(sensor.Claims{}, Need{Cards: 1, Least: large}).Narrowed, "it could be met now")
	require.False(t, after(sensortest.Holding(sensortest.CardsOf(nil, "2", "3")), Need{Cards: 1, Least: large}).Narrowed, "the report no longer matches it")

	o := after(sensor.Claims{}, Need{Cards: 3, Least: large})
	require.Equal(t, 2, o.Cards)
	require.InDelta(t, 45*sensortest.GiB, *o.Memory, 0, "a count goes before a figure")

	o = after(sensor.Claims{}, Need{Cards: 1, Least: sensor.Figures{Capability: new(8.9), Bandwidth: new(1000.0)}})
	require.Equal(t, 4, o.Cards)
	require.InDelta(t, 8.0, *o.Capability, 0)
	require.InDelta(t, 45*sensortest.GiB, *o.Memory, 0, "one figure is enough")

	o = after(sensor.Claims{}, Need{Cards: 1, Booked: map[string]int{"a100": 1}, Least: sensor.Figures{Capability: new(8.9)}})
	require.Equal(t, 1, o.ByModel["a100"], "a count of 0 would stop every job")
	require.InDelta(t, 8.0, *o.Capability, 0)
}

func TestTroubleWithdrawsTheOfferButChangesNoState(t *testing.T) {
	s := Restrict(sensor.Decide(sensortest.Reading("t4"), sensor.Claims{}, sensortest.Policy, nil), Restrictions{Trouble: "qstat is denied"})
	require.Equal(t, []int{0, 0}, []int{s.Offer.Cards, s.Offer.ByModel["t4"]})
	require.Equal(t, sensor.Free, s.Cards[0].State)
	require.Contains(t, s.Warning, "qstat is denied")
}

func TestKeepStopsSharesAndWithholdsCardsUntilThereAreEnough(t *testing.T) {
	share := sensor.Grant{Devices: []string{"0"}, ShareBytes: sensortest.GiB}
	r := sensortest.WithInstances(sensortest.Reading("t4", "t4", "big"), 2, "1g.18gb")
	kept := func(claims sensor.Claims) sensor.Offer {
		s, keep := sensor.Decide(r, claims, sensortest.Sharing, nil), Keep{Job: "7", Cards: 2, Among: []int{0, 1}}
		return Restrict(s, Restrictions{Keep: &keep, KeptOnOffer: keep.Met(s)}).Offer
	}
	o := kept(sensortest.Holding(share))
	require.Equal(t, "7", o.KeptFor)
	require.Zero(t, o.Cards)
	require.Equal(t, uint64(18e9), o.ShareBytes, "an instance is of no use to the job")
	require.Zero(t, kept(sensortest.Holding(share, sensortest.CardsOf(nil, "2/0"))).ShareTotal)
	require.Equal(t, 2, kept(sensor.Claims{}).Cards)
}

// This is what keeps a refused job from bouncing.
func TestRefusedRequestNeverMatchesTheNextReport(t *testing.T) {
	sensortest.Seeded(t, func(t *rapid.T) {
		r, p := drawHost(t), sensortest.Policy
		p.Share = rapid.Bool().Draw(t, "share")
		var claims sensor.Claims
		var refused []Need
		for range 12 {
			s, request := sensor.Decide(r, claims, p, nil), drawRequest(t)
			if g, err := Choose(s, request); err == nil {
				claims.Jobs = append(claims.Jobs, sensortest.Granted("j", 0, g))
				continue
			}
			refused = append(refused, request)
			o := Restrict(s, Restrictions{Refused: refused}).Offer
			for _, again := range refused {
				require.False(t, matches(&o, again), "%+v matches %+v", o, again)
			}
		}
	})
}
