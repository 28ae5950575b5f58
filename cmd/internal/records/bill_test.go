package records

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/sensor/sensortest"
)

func zone(t *testing.T, name string) *time.Location {
	location, err := time.LoadLocation(name)
	require.NoError(t, err)
	return location
}

func TestRowsAddUpToTheTotalAndMonthsToTheYear(t *testing.T) {
	year := time.Date(2026, 1, 1, 0, 0, 0, 0, zone(t, "Europe/Berlin"))
	sensortest.Seeded(t, func(r *rapid.T) {
		var all []Record
		for i := range rapid.IntRange(1, 8).Draw(r, "jobs") {
			start := year.Add(time.Duration(rapid.Int64Range(-1e9, 32e9).Draw(r, "start")) * time.Millisecond)
			job := record(fmt.Sprint(i+1, ".1"), rapid.SampledFrom([]string{"a", "b", "c"}).Draw(r, "user"), start.UTC(), time.Duration(rapid.Int64Range(0, 6e9).Draw(r, "length"))*time.Millisecond)
			job.GPUs[0].Model, job.GPUs[0].GPUSeconds = rapid.SampledFrom([]string{"a100", "t4"}).Draw(r, "model"), Round(job.GPUs[0].Seconds/7, 3)
			all = append(all, job)
		}
		f := folderOf(t, all...)
		f.Rates = map[string]config.Price{"a100": 2_333_333, "t4": 70_000}
		bill := func(since, until time.Time, by ...Key) (rows map[string][2]int64, total [2]int64) {
			totals, err := f.Totals(Query{Since: since, Until: until, By: by})
			require.NoError(r, err)
			rows = map[string][2]int64{}
			for _, row := range totals.Rows {
				rows[row.Key], total = [2]int64{int64(row.GPUHours), int64(*row.Cost)}, [2]int64{total[0] + int64(row.GPUHours), total[1] + int64(*row.Cost)}
			}
			if len(rows) > 0 {
				require.Equal(r, [2]int64{int64(totals.Total.GPUHours), int64(*totals.Total.Cost)}, total)
			}
			return rows, total
		}
		whole, total := bill(year, year.AddDate(1, 0, 0), ByUser, ByModel)
		_, byJob := bill(year, year.AddDate(1, 0, 0), ByJob)
		require.Equal(r, total, byJob)
		summed := map[string][2]int64{}
		for month := year; month.Year() == 2026; month = NextMonth(month) {
			rows, _ := bill(month, NextMonth(month), ByUser, ByModel)
			for key, row := range rows {
				summed[key] = [2]int64{summed[key][0] + row[0], summed[key][1] + row[1]}
			}
		}
		require.Equal(r, whole, summed)
	})
}

func TestMonthIsTheLocalOneAcrossAChangeOfClocks(t *testing.T) {
	f := folderOf(t, record("1.1", "a", time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC), 4*366*24*time.Hour))
	for _, c := range []struct {
		zone, month string
		hours       Hours
	}{{"Europe/Berlin", "2026-03", 743e6}, {"Europe/Berlin", "2026-10", 745e6}, {"America/Asuncion", "2023-09", 720e6}, {"America/Asuncion", "2023-10", 743e6}} {
		since, err := ParseMonth(c.month, time.Now().In(zone(t, c.zone)))
		require.NoError(t, err)
		first, err := ParseTime(c.month+"-01", since)
		require.NoError(t, err)
		require.Equal(t, since, first)
		totals, err := f.Totals(Query{Since: since, Until: NextMonth(since), By: []Key{ByUser}})
		require.NoError(t, err)
		require.Equal(t, c.hours, totals.Total.GPUHours, c)
	}
}

func TestBill(t *testing.T) {
	job := func(id, owner, project, model string, part float64) Record {
		r := record(id, owner, march, time.Hour)
		r.Project, r.GPUs[0].Model, r.GPUs[0].Figures = project, model, Figures{GPUSeconds: 3600 * part}
		return r
	}
	f := folderOf(t, job("1.1", "a", "=p", "h100", 1), job("2.1", "a", "=p", "h100", 0.25), job("3.1", "a", "=p", "t4", 1), job("4.1", "b", "q", "h100", 0.1))
	f.Rates = map[string]config.Price{"h100": 2_400_000}
	bill := func(q Query) string {
		q.Since, q.Until = march, NextMonth(march)
		totals, err := f.Totals(q)
		var out strings.Builder
		require.NoError(t, err)
		require.NoError(t, totals.WriteCSV(&out))
		return out.String() + strings.Join(totals.Unpriced, " ")
	}
	require.Equal(t, `project,model,jobs,gpu_hours,util_percent,idle_gpu_hours,energy_kwh,cost,unpriced_gpu_hours
'=p,h100,2,1.25,,,,3.00,0
'=p,t4,1,1,,,,,1
q,h100,1,0.1,,,,0.24,0
t4`, bill(Query{By: []Key{ByProject, ByModel}}))
	require.Regexp(t, "hours\na,,3,2.25,,,,3.00,1\nt4$", bill(Query{By: []Key{ByUser, ByQueue}, Users: []string{"a"}}))
	require.Regexp(t, "hours\n4.1,1,0.1,,,,0.24,0\n$", bill(Query{By: []Key{ByJob}, Projects: []string{"q"}}))
}

func TestGaps(t *testing.T) {
	f, april := folderOf(t), NextMonth(march)
	now := april.Add(time.Minute)
	for host, last := range map[string]time.Time{
		"complete": april, "just now": april.Add(-time.Minute), "stuck": april.Add(-time.Minute), "stopped": march.Add(time.Hour), "retired": march.Add(-time.Hour), "down": march.Add(-time.Hour),
		"unasked": march.Add(-time.Hour),
	} {
		rig.Append(t, f.Path+"/"+host+"/"+DeliveredFile, string(Encode(Delivered{Version, last, last.Add(10 * time.Minute)})))
	}
	rig.Append(t, f.Path+"/older/"+RunningFile, string(Encode(record("1.1", "a", march, time.Hour))))
	rig.Append(t, f.Path+"/packed/2026-03.jsonl.gz", "")
	rig.Append(t, f.Path+"/unasked/2026-03.jsonl", "")
	gaps, err := f.Gaps(march, april, now, []Sender{{"complete", "is down now"}, {"stuck", "cannot write"}, {Host: "down"}, {Host: "never"}})
	require.NoError(t, err)
	var found []string
	for _, gap := range gaps {
		found = append(found, gap.Host+" "+gap.State)
	}
	require.Equal(t, []string{"down late", "never missing", "older late", "packed missing", "stopped late", "stuck late", "unasked late"}, found)
}
