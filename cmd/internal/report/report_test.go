package report

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/sensor"
)

const gib = sensor.Gibibyte

var march = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func hour(n float64) time.Time { return march.Add(time.Duration(n * float64(time.Hour))) }

// site has a period of a hundred hours.
type site struct {
	t      *testing.T
	folder records.Folder
	cell   Cell
}

func newSite(t *testing.T) *site { return &site{t: t, folder: records.Folder{Path: rig.TempDir(t)}} }

func job(id string, card int, submitted, start, end float64) records.Record {
	return records.Record{
		Version: records.Version, Job: id, Host: "n1", JobInfo: sensor.JobInfo{Owner: "ann", Submitted: hour(submitted)}, Start: hour(start), End: hour(end),
		GPUs: []records.Use{{Index: card, Model: "a100", Granted: true, Readings: 9, MemoryBytes: new(uint64(80 * gib)), Figures: records.Figures{GPUSeconds: (end - start) * 3600}}},
	}
}

func (s *site) add(all ...records.Record) {
	for _, r := range all {
		rig.Append(s.t, s.folder.Path+"/"+r.Host+"/"+records.MonthFile(r.End, records.JobsSuffix), string(records.Encode(r)))
	}
}

func (s *site) event(card int, at float64, change records.Change) {
	e := records.Event{Version: records.Version, Time: hour(at), Host: "n1", Index: card, BusID: string(rune('a' + card)), Model: "a100", Change: change, Reason: "<b>why</b>"}
	rig.Append(s.t, s.folder.Path+"/n1/"+records.MonthFile(e.Time, records.EventsSuffix), string(records.Encode(e)))
}

func (s *site) report() Report {
	r, err := Make(&s.folder, s.cell, march, hour(1000), hour(100))
	require.NoError(s.t, err)
	return r
}

func (s *site) page() string {
	var page strings.Builder
	require.NoError(s.t, s.report().WriteHTML(&page))
	return page.String()
}

func TestHoursAddUpToTheCards(t *testing.T) {
	s := newSite(t)
	idle, share := job("1.1", 0, -50, -50, 50), job("2.1", 1, 0, 0, 40)
	idle.GPUs[0].IdleSeconds, share.GPUs[0].GPUSeconds = new(20*3600.0), 10*3600
	s.add(idle, share)
	s.event(0, 40, records.Drained) // ten hours before its job ends
	s.event(2, -900, records.Failed)
	s.event(2, 5, records.Back)
	s.event(2, 10, records.Failed)
	s.event(2, 12, records.Back)
	s.event(2, 97, records.Failed)
	r := s.report()
	m := r.Models[0]
	require.Equal(t, []float64{3, 2, 60, 20}, []float64{float64(m.Cards), float64(m.Jobs), m.GPUHours, m.Occupancy})
	require.Equal(t, []float64{50, 10, 10, 50, 180}, []float64{m.UsedHours, m.IdleHours, m.FailedHours, m.DrainedHours, m.FreeHours})
	require.Equal(t, []float64{41.67, 33.33, 0}, []float64{m.Course[0], m.Course[45], m.Course[99]})
	require.Equal(t, []User{{"ann", 60, 10}}, r.Wasters)
	require.Equal(t, []float64{2, 2, 10}, []float64{float64(r.Failing[0].Index), float64(r.Failing[0].Failures), r.Failing[0].Hours})

	s.cell = Cell{Read: true, Cards: []Card{{"n1.example.org", "a100", 0}, {"n1.example.org", "a100", 0}, {"n1.example.org", "a100", 0}, {"n2", "a100", 0}, {"n3", "t4", 0}}}
	r = s.report()
	require.Equal(t, []float64{15, 100}, []float64{r.Models[0].Occupancy, r.Models[1].FreeHours})
}

func TestWaitBeginsWhenAJobCouldFirstHaveRun(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*site, *records.Record)
		hours  []float64 // the one wait, if it counts
	}{
		"plain":                 {func(*site, *records.Record) {}, []float64{10}},
		"dated ahead":           {func(_ *site, r *records.Record) { r.NotBefore = hour(18) }, []float64{2}},
		"from an older version": {func(_ *site, r *records.Record) { r.Submitted = time.Time{} }, nil},
		"a later task of -tc":   {func(_ *site, r *records.Record) { r.Job, r.Throttled = "1.9", true }, nil},
		"before the period":     {func(_ *site, r *records.Record) { r.Submitted, r.Start = hour(-9), hour(-1) }, nil},
		"past its end":          {func(_ *site, r *records.Record) { r.Start, r.End = hour(110), hour(120) }, []float64{100}},
		"on two hosts":          {func(s *site, r *records.Record) { s.add(*r); r.Host = "n2" }, []float64{10}},
		"after others, unseen": {func(s *site, r *records.Record) {
			r.Dependent = true
			require.NoError(t, records.StoreReleases(safefs.Dir{Path: s.folder.Path}, []records.Release{{Version: records.Version, Job: "2", Time: hour(15)}}))
		}, nil},
		"held": {func(s *site, _ *records.Record) {
			require.NoError(t, records.StoreReleases(safefs.Dir{Path: s.folder.Path}, []records.Release{{Version: records.Version, Job: "1", Time: hour(17)}}))
		}, []float64{3}},
		"after others": {func(s *site, r *records.Record) {
			r.Dependent = true
			for _, at := range []float64{2, 17, 25} {
				require.NoError(t, records.StoreReleases(safefs.Dir{Path: s.folder.Path}, []records.Release{{Version: records.Version, Job: "1", Time: hour(at)}}))
			}
		}, []float64{3}},
	} {
		s, r := newSite(t), job("1.1", 0, 10, 20, 30)
		c.change(s, &r)
		s.add(r)
		m := s.report().Models[0]
		require.Len(t, c.hours, m.Counted, name)
		for _, hours := range c.hours {
			require.Equal(t, new(hours*3600), m.Max, name)
		}
	}
}

func TestStarvedModelDoesNotLookIdle(t *testing.T) {
	s := newSite(t)
	for i := range 10 {
		s.add(job(string(rune('0'+i))+".1", 0, 20, 21+float64(i), 40))
	}
	s.cell = Cell{Read: true, Waiting: []Waiting{
		{sensor.JobInfo{Submitted: hour(40)}, "50", 3, []string{"h100"}}, {sensor.JobInfo{Submitted: hour(40), NotBefore: hour(200)}, "51", 1, []string{"h100"}},
		{sensor.JobInfo{Submitted: hour(1)}, "52", 1, nil}, {sensor.JobInfo{Submitted: hour(1), Dependent: true}, "53", 1, []string{"h100"}},
	}}
	r := s.report()
	a100, h100 := r.Models[0], r.Models[1]
	require.Equal(t, []float64{5.5 * 3600, 9 * 3600, 10 * 3600}, []float64{*a100.Median, *a100.P90, *a100.Max})
	require.Equal(t, []float64{4, 60 * 3600, 0, 3, 1}, []float64{float64(h100.Waiting), *h100.Median, h100.WaitingCourse[39], h100.WaitingCourse[40], float64(r.Unserved)})
	require.Contains(t, s.page(), "Jobs waited longest for the <b>h100</b>")
}

func TestJobsThatWouldHaveFitted(t *testing.T) {
	s := newSite(t)
	for i, peak := range []uint64{8, 34, 70} {
		r := job(string(rune('1'+i))+".1", i, 0, 0, 9-float64(i))
		r.GPUs[0].PeakBytes, r.Name, r.Owner = new(peak*gib), `<script>alert(1)</script>`, `"><img src=x>`
		s.add(r)
	}
	for _, host := range []string{"n1", "n2"} {
		parallel := job("7.1", 0, 0, 20, 90)
		parallel.Host, parallel.GPUs[0].PeakBytes = host, new(uint64(gib))
		s.add(parallel)
	}
	s.cell.Cards = []Card{{"n2", "t4", 15 * gib}, {"n3", "l40s", 45 * gib}}
	fits := s.report().Fits
	require.Equal(t, 2, fits.Jobs)
	require.Equal(t, []uint64{10 * gib, 0}, []uint64{fits.Largest[0].SliceBytes, fits.Largest[1].SliceBytes})
	require.Equal(t, []string{"t4", "l40s"}, []string{fits.Largest[0].Smaller, fits.Largest[1].Smaller})
	require.Contains(t, s.page(), "&lt;script&gt;")
	require.NotRegexp(t, `<script|<img|Zgotmpl`, s.page())
}

func TestRequeuedJobWaitsAgain(t *testing.T) {
	s := newSite(t)
	s.add(job("1.1", 0, 0, 0, 1), job("1.1", 0, 1, 50, 60))
	require.Equal(t, new(49*3600.0), s.report().Models[0].Max)
}

func TestFailuresStayWithTheirCard(t *testing.T) {
	s := newSite(t)
	for _, f := range []struct {
		host, uuid string
		from, to   float64
	}{{"n2", "A", 0, 7}, {"n1", "A", 10, 11}, {"n1", "B", 20, 44}} {
		for at, change := range map[float64]records.Change{f.from: records.Failed, f.to: records.Back} {
			e := records.Event{Version: records.Version, Time: hour(at), Host: f.host, UUID: f.uuid, BusID: "a", Change: change, Reason: f.uuid}
			rig.Append(t, s.folder.Path+"/"+f.host+"/"+records.MonthFile(e.Time, records.EventsSuffix), string(records.Encode(e)))
		}
	}
	require.Equal(t, []Flaky{{Repeater: records.Repeater{UUID: "A", Host: "n1", Failures: 2}, Hours: 8, Last: hour(10), Reason: "A"}}, s.report().Failing)
}

func TestEmptyPeriodSaysSo(t *testing.T) {
	s := newSite(t)
	s.cell = Cell{Read: true, Cards: []Card{{"n1", "t4", 0}}, Gaps: []records.Gap{{Host: "n1", State: records.Missing}}}
	require.Regexp(t, `(?s)The records of n1 are missing.*No job used or waited for a GPU in this period`, s.page())
	future, err := Make(&s.folder, s.cell, hour(200), hour(300), hour(100))
	require.NoError(t, err)
	require.True(t, future.Empty())
	rig.Append(t, s.folder.Path+"/n1/2026-03.jsonl", `{"version":2}`+"\n")
	require.Contains(t, s.page(), "were skipped")
	long, err := Make(&s.folder, s.cell, march.AddDate(-400, 0, 0), hour(300), hour(100))
	require.NoError(t, err)
	require.Zero(t, long.Models[0].WaitingCourse[len(long.Models[0].Course)-1])
}
