package sensor

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func holding(grants ...Grant) (c Claims) {
	for i, g := range grants {
		c.Jobs = append(c.Jobs, granted(fmt.Sprint(i, ".1"), uint32(100+i), g))
	}
	return c
}

func cardsOf(booked map[string]int, uuids ...string) Grant {
	return Grant{Devices: uuids, Booked: booked}
}

// withInstances gives a card instances of 16 GiB, whose UUIDs are "CARD/0" and so on.
func withInstances(r Reading, card int, profiles ...string) Reading {
	d := &r.Devices[card]
	d.MIG = true
	for i, profile := range profiles {
		d.Instances = append(d.Instances, Instance{UUID: fmt.Sprint(card, "/", i), Profile: profile, Usage: Usage{Memory: &Memory{Total: 16 * gib, Free: 16 * gib}}})
	}
	return r
}

func TestOfferDipsOnlyWhenTheBooksAreWrong(t *testing.T) {
	o := Decide(reading("t4", "t4"), holding(cardsOf(nil, "0", "1")), policy, nil).Offer
	require.Equal(t, []int{2, 2}, []int{o.Cards, o.ByModel["t4"]})
	require.Equal(t, []string{"t4"}, o.Models)

	drained := holding(cardsOf(nil, "0"))
	drained.Drains = map[string]Drain{"2": {}}
	o = Decide(reading("t4", "t4", "t4"), drained, policy, nil).Offer
	require.Equal(t, []int{1, 2}, []int{o.Cards, o.ByModel["t4"]})

	mixed := reading("a100", "a100", "t4")
	o = Decide(mixed, holding(cardsOf(nil, "0", "1")), policy, nil).Offer
	require.Equal(t, map[string]int{"a100": 0, "t4": 1}, o.ByModel)
	require.Equal(t, 3, o.Cards)
	require.InDelta(t, 15*gib, *o.Memory, 0)
	for booked, want := range map[int]int{1: 0, 2: 2} {
		o = Decide(mixed, holding(cardsOf(map[string]int{"a100": booked}, "0", "1")), policy, nil).Offer
		require.Equal(t, want, o.ByModel["a100"], "with %d of the two booked by model", booked)
	}

	o = Decide(reading("a100", "big"), holding(cardsOf(nil, "1")), policy, nil).Offer
	require.InDelta(t, 40*gib, *o.Memory, 0, "one model in two sizes is a mixed host")
}

func TestEachCountDipsForTheOthersCards(t *testing.T) {
	for count, want := range map[Count][]int{MainCount: {3, 2}, SlotCount: {2, 3}, Inexact: {2, 2}} {
		o := Decide(reading("t4", "t4", "t4"), holding(Grant{Devices: []string{"0"}, Count: count}), policy, nil).Offer
		require.Equal(t, want, []int{o.Cards, o.PerSlot}, count)
	}
}

func TestInstancesAreCountedByProfile(t *testing.T) {
	r := withInstances(reading("big"), 0, "1g.18gb", "1g.18gb", "1g.18gb")
	s := Decide(r, holding(cardsOf(map[string]int{"1g.18gb": 1}, "0/0")), policy, nil)
	require.Equal(t, map[string]int{"1g.18gb": 3}, s.Offer.ByProfile)
	require.Equal(t, uint64(18e9), s.Offer.ShareBytes)
	require.Equal(t, map[string]int{"1g.18gb": 2}, Decide(r, holding(cardsOf(nil, "0/0")), policy, nil).Offer.ByProfile, "one was taken as a slice")
	require.Equal(t, map[string]int{"1g.18gb": 0}, Decide(Reading{Driver: Driver{Status: Hung}}, Claims{}, policy, s).Offer.ByProfile)
}

func TestFreeCardIsOfferedOneWayInEachReport(t *testing.T) {
	sharing := policy
	sharing.Share = true
	type offered struct {
		cards int
		part  float64
		gib   uint64
	}
	slice, quarter := Grant{Devices: []string{"0"}, ShareBytes: 30 * gib}, Grant{Devices: []string{"0"}, ShareBytes: 10 * gib, Part: 0.25}
	for name, c := range map[string]struct {
		claims              Claims
		whole, shares, kept offered
	}{
		"idle":      {Claims{}, offered{2, 0, 0}, offered{1, 0, 40}, offered{2, 0, 0}},
		"a slice":   {holding(slice), offered{1, 0, 10}, offered{0, 0, 40}, offered{}},
		"a quarter": {holding(quarter), offered{1, 0.75, 0}, offered{0, 0, 40}, offered{}},
		"none free": {holding(quarter, cardsOf(nil, "1")), offered{0, 0.75, 0}, offered{0, 0, 30}, offered{}},
	} {
		under := func(terms Terms) offered {
			o := Decide(reading("a100", "a100"), c.claims, sharing, nil).Offering(terms).Offer
			return offered{o.Cards, o.Part, o.ShareBytes / gib}
		}
		require.Equal(t, []offered{c.whole, c.shares, c.kept},
			[]offered{under(Terms{Turn: WholeTurn}), under(Terms{Turn: ShareTurn}), under(Terms{Turn: ShareTurn, Waiting: "7", KeepFor: &Request{Cards: 2}})}, name)
		require.Equal(t, offered{cards: c.whole.cards}, under(Terms{Turn: WholeTurn, Waiting: "7"}), name)
	}
}

func TestSharesTurnTakesInTheSmallerCards(t *testing.T) {
	sharing := policy
	sharing.Share = true
	o := Decide(reading("t4", "a100", "a100"), Claims{}, sharing, nil).Offering(Terms{Turn: ShareTurn}).Offer
	require.EqualValues(t, 40*gib, o.ShareBytes)
	require.Equal(t, 1, o.Cards)
	require.Equal(t, map[string]int{"t4": 0, "a100": 1}, o.ByModel)
}

func TestRefusalNarrowsByTheLeast(t *testing.T) {
	large := Figures{Memory: new(40e9)}
	after := func(claims Claims, refused Request) Offer {
		return Decide(reading("t4", "t4", "a100", "l40s"), claims, policy, nil).Offering(Terms{Refused: []Request{refused}}).Offer
	}
	require.False(t, after(Claims{}, Request{Cards: 1, Least: large}).Cautious, "it could be met now")
	require.False(t, after(holding(cardsOf(nil, "2", "3")), Request{Cards: 1, Least: large}).Cautious, "the report no longer matches it")

	o := after(Claims{}, Request{Cards: 3, Least: large})
	require.Equal(t, 2, o.Cards)
	require.InDelta(t, 45*gib, *o.Memory, 0, "a count goes before a figure")

	o = after(Claims{}, Request{Cards: 1, Least: Figures{Capability: new(8.9), Bandwidth: new(1000.0)}})
	require.Equal(t, 4, o.Cards)
	require.InDelta(t, 8.0, *o.Capability, 0)
	require.InDelta(t, 45*gib, *o.Memory, 0, "one figure is enough")

	o = after(Claims{}, Request{Cards: 1, Booked: map[string]int{"a100": 1}, Least: Figures{Capability: new(8.9)}})
	require.Equal(t, 1, o.ByModel["a100"], "a count of 0 would stop every job")
	require.InDelta(t, 8.0, *o.Capability, 0)
}

func TestTroubleWithdrawsTheOfferButChangesNoState(t *testing.T) {
	s := Decide(reading("t4"), Claims{}, policy, nil).Offering(Terms{Trouble: "qstat is denied"})
	require.Equal(t, []int{0, 0}, []int{s.Offer.Cards, s.Offer.ByModel["t4"]})
	require.Equal(t, []State{Free}, states(s))
	require.Contains(t, s.Warning, "qstat is denied")
}

// This is what keeps a refused job from bouncing.
func TestRefusedRequestNeverMatchesTheNextReport(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		r, p := drawHost(t), policy
		p.Share = rapid.Bool().Draw(t, "share")
		var claims Claims
		var refused []Request
		for range 12 {
			s, request := Decide(r, claims, p, nil), drawRequest(t)
			if g, err := s.Choose(request); err == nil {
				claims.Jobs = append(claims.Jobs, granted("j", 0, g))
				continue
			}
			refused = append(refused, request)
			for _, turn := range []Turn{WholeTurn, ShareTurn} {
				o := s.Offering(Terms{Turn: turn, Refused: refused}).Offer
				for _, again := range refused {
					require.False(t, o.matches(again), "%+v matches %+v", o, again)
				}
			}
		}
	})
}
