package report

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/test/rig"
)

// stock gives n1 some cards from an hour on, on the buses that event names.
func (s *site) stock(at float64, earlier bool, models ...string) {
	i := records.Inventory{Version: records.Version, Time: hour(at), Host: "n1", Earlier: earlier}
	for card, model := range models {
		i.Cards = append(i.Cards, records.Card{BusID: string(rune('a' + card)), Model: model})
	}
	rig.Append(s.t, s.folder.Path+"/n1/"+records.MonthFile(i.Time, records.CardsSuffix), string(records.Encode(i)))
}

func (s *site) deliver(at, next float64) {
	rig.Write(s.t, s.folder.Path+"/n1/"+records.DeliveredFile, string(records.Encode(records.Delivered{Version: records.Version, Time: hour(at), Next: hour(next)})), 0o644)
}

func TestCardCountsWhileItsHostHasIt(t *testing.T) {
	type hours struct {
		cards              int
		held, failed, free float64
	}
	for name, c := range map[string]struct {
		history func(*site)
		want    map[string]hours
	}{
		"a new host":                   {func(s *site) { s.stock(60, false, "a100", "a100") }, map[string]hours{"a100": {2, 10, 0, 70}}},
		"one more card":                {func(s *site) { s.stock(-9, false, "a100"); s.stock(80, false, "a100", "a100") }, map[string]hours{"a100": {2, 10, 0, 110}}},
		"another model":                {func(s *site) { s.stock(-9, false, "a100"); s.stock(75, false, "h100") }, map[string]hours{"a100": {1, 10, 0, 65}, "h100": {1, 0, 0, 25}}},
		"bought after the period":      {func(s *site) { s.stock(-9, false, "a100"); s.stock(100, false, "a100", "h100") }, map[string]hours{"a100": {1, 10, 0, 90}}},
		"down for a while":             {func(s *site) { s.stock(-9, false, "a100"); s.stock(10, false); s.stock(40, false, "a100") }, map[string]hours{"a100": {1, 10, 0, 60}}},
		"retired":                      {func(s *site) { s.stock(-9, false, "a100"); s.deliver(80, 81) }, map[string]hours{"a100": {1, 10, 0, 70}}},
		"not yet overdue":              {func(s *site) { s.stock(-9, false, "a100"); s.deliver(80, 101) }, map[string]hours{"a100": {1, 10, 0, 90}}},
		"upgraded":                     {func(s *site) { s.stock(90, true, "a100", "t4") }, map[string]hours{"a100": {1, 10, 0, 90}, "t4": {1, 0, 0, 100}}},
		"upgraded with no state":       {func(s *site) { s.stock(90, false, "a100", "t4") }, map[string]hours{"a100": {1, 10, 0, 90}, "t4": {1, 0, 0, 100}}},
		"upgraded with fewer":          {func(s *site) { s.add(job("2.1", 1, 0, 0, 10)); s.stock(90, true, "a100") }, map[string]hours{"a100": {2, 20, 0, 170}}},
		"taken out before the upgrade": {func(s *site) { s.event(1, -900, records.Failed); s.stock(90, true, "a100") }, map[string]hours{"a100": {1, 10, 0, 90}}},
		"failed and taken out": {func(s *site) {
			s.stock(-9, false, "a100", "a100")
			s.event(1, 20, records.Failed)
			s.stock(25, false, "a100")
		}, map[string]hours{"a100": {2, 10, 5, 110}}},
		"new with no driver yet": {func(s *site) {
			s.stock(20, false, "")
			s.event(0, 20, records.Failed)
			s.event(0, 50, records.Back)
			s.stock(50, false, "a100")
		}, map[string]hours{"a100": {1, 10, 30, 40}}},
	} {
		s, got := newSite(t), map[string]hours{}
		s.add(job("1.1", 0, 60, 60, 70))
		s.cell = Cell{Read: true, Cards: []Card{{"n1.example.org", "h100", 0}}}
		c.history(s)
		for _, m := range s.report().Models {
			got[m.Model] = hours{m.Cards, m.GPUHours, m.FailedHours, m.FreeHours}
		}
		require.Equal(t, c.want, got, name)
	}
}

func TestChartIsOfTheCardsThatThereWere(t *testing.T) {
	s := newSite(t)
	s.stock(10, false, "a100")
	s.stock(50, false, "a100", "a100")
	s.add(job("1.1", 0, 10, 10, 100))
	m := s.report().Models[0]
	require.Equal(t, []float64{0, 100, 50, 64.29}, []float64{m.Course[9], m.Course[10], m.Course[50], m.Occupancy})
}

func TestPrunedMonthsHaveNoCards(t *testing.T) {
	s := newSite(t)
	s.stock(0.01, false, "a100")
	s.add(job("1.1", 0, 0, 0, 90))
	r, err := Make(&s.folder, s.cell, march.AddDate(0, -2, 0), hour(100), hour(100))
	require.NoError(t, err)
	require.InDelta(t, 90, r.Models[0].Occupancy, 1e-9)
}
