package records

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"gpusensor/cmd/internal/test/rig"
	"gpusensor/sensor"
)

const gib = uint64(sensor.Gibibyte)

var march = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func record(job, owner string, start time.Time, length time.Duration) Record {
	s := length.Seconds()
	return Record{Version: Version, Job: job, Host: "n1", JobInfo: sensor.JobInfo{Owner: owner}, Start: start, End: start.Add(length), Sharing: true, GPUs: []Use{{
		Model: "a100", Granted: true, Seconds: s, Readings: 9, MemoryBytes: new(80 * gib), Figures: Figures{s, new(50.0), nil, new(60 * gib), new(100 * s), new(s / 4)},
	}}}
}

func folderOf(t testing.TB, records ...Record) *Folder {
	dir := t.TempDir()
	for _, r := range records {
		rig.Append(t, dir+"/"+r.Host+"/"+r.End.Format(monthLayout)+JobsSuffix, string(Encode(r)))
	}
	return &Folder{Path: dir}
}

func TestPeriodsAddUp(t *testing.T) {
	hours := rapid.Custom(func(t *rapid.T) time.Duration {
		return time.Duration(rapid.IntRange(0, 2000).Draw(t, "hours")) * time.Hour
	})
	for seed := range 50 {
		var records []Record
		var want float64
		for i := range 5 {
			r := record("1.1", "user1", march.Add(hours.Example(20*seed+i)), hours.Example(20*seed+i+10))
			records, want = append(records, r), want+r.GPUs[0].GPUSeconds/3600
		}
		f, cut := folderOf(t, records...), march.Add(hours.Example(seed))
		before, err := f.Totals(Query{Since: march, Until: cut, By: []Key{ByUser}})
		require.NoError(t, err)
		after, err := f.Totals(Query{Since: cut, Until: march.AddDate(1, 0, 0), By: []Key{ByUser}})
		require.NoError(t, err)
		require.InDelta(t, want, (before.Total.GPUHours + after.Total.GPUHours).float(), 1e-3, "seed %d", seed)
	}
}

func TestJobCountsForThePartInside(t *testing.T) {
	f := folderOf(t, record("1.1", "user1", march.Add(-10*time.Hour), 60*24*time.Hour), record("2.1", "user2", march.Add(-time.Hour), time.Hour))
	totals, err := f.Totals(Query{Since: march, Until: march.Add(8 * time.Hour), By: []Key{ByUser}})
	require.NoError(t, err)
	require.Equal(t, []Row{{Key: "user1", Keys: Keys{User: new("user1")}, Jobs: 1, GPUHours: 8e6, Util: new(50.0), IdleHours: new(2.0), KWh: new(0.8)}}, totals.Rows)
}

func TestDamagedLinesAreCounted(t *testing.T) {
	good := string(Encode(record("1.1", "user1", march, time.Hour)))
	damaged := []string{
		good[:70] + "\n", "\x00\xff\n", "{}\n", "null\n", strings.Repeat("x", 3*LongestLine) + "\n",
		strings.Replace(good, `"version":1`, `"version":2`, 1), strings.Replace(good, `"gpu_seconds":3600`, `"gpu_seconds":-1`, 1), good[:len(good)-2],
	}
	f := folderOf(t)
	rig.Append(t, f.Path+"/n1/2026-03.jsonl", "\n"+strings.Join(damaged, strings.Replace(good, "\n", "\r\n", 1)))
	totals, err := f.Totals(Query{Since: march, Until: NextMonth(march), By: []Key{ByHost}})
	require.NoError(t, err)
	require.Equal(t, len(damaged), totals.Skipped)
	require.Equal(t, []Row{{Key: "n1", Keys: Keys{Host: new("n1")}, Jobs: 1, GPUHours: 7e6, Util: new(50.0), IdleHours: new(1.75), KWh: new(0.7)}}, totals.Rows)
}

func TestJobNumberThatHasBeenGivenOutAgain(t *testing.T) {
	f := folderOf(t, record("5.1", "user1", march.AddDate(-1, 0, 0), time.Hour), record("5.1", "user2", march.Add(-2*time.Hour), time.Hour),
		record("5.1", "user1", march, time.Minute), record("5.2", "user1", march.AddDate(0, 0, 9), time.Minute), record("55.1", "user1", march, time.Hour))
	job, err := f.Job("5")
	require.NoError(t, err)
	require.InDelta(t, 120, job.GPUSeconds, 0)
}

func TestAdvice(t *testing.T) {
	for want, change := range map[string]func(*Record, *Use){
		"": func(*Record, *Use) {},
		"peak 6 GiB of 80: gpu_share=8G would do":                                func(_ *Record, u *Use) { u.PeakBytes = new(6 * gib) },
		"peak 6 GiB of 80: gpu_share=8G would do, if a host offers such a slice": func(r *Record, u *Use) { r.Sharing, u.PeakBytes = false, new(6*gib) },
		"card 0 was never used":                                                  func(_ *Record, u *Use) { u.Util, u.PeakBytes = new(0.2), new(gib/100) },
		"card 0 has not been used so far":                                        func(r *Record, u *Use) { r.Running, u.Util, u.PeakBytes = true, new(0.0), new(gib) },
		"card 0 stood idle for most of the time":                                 func(_ *Record, u *Use) { u.IdleSeconds = new(3000.0) },
		"card 0 held more memory than the job's slice: ask for more":             func(_ *Record, u *Use) { u.Slice, u.MemoryBytes = true, new(10*gib) },
	} {
		r := record("1.1", "user1", march, time.Hour)
		change(&r, &r.GPUs[0])
		require.Equal(t, want, strings.Join(Summarize("1", []Record{r}).Advice, "|"))
		r.GPUs[0].Readings = 2
		if strings.Contains(want, "used") || strings.Contains(want, "would do") {
			require.Empty(t, Summarize("1", []Record{r}).Advice, "two readings are too few for %q", want)
		}
	}
}

func TestAdviceNamesTheCardOfARequeuedJobOnce(t *testing.T) {
	runs := []Record{record("1.1", "user1", march, time.Hour), record("1.1", "user1", march.Add(2*time.Hour), time.Hour)}
	for _, r := range runs {
		r.GPUs[0].Util = new(0.0)
	}
	require.Equal(t, []string{"card 0 was never used"}, Summarize("1", runs).Advice)
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"7d": "03-03 11:00", "1W": "03-03 11:00", "90m": "03-10 09:30", "1min": "03-10 10:59", "today": "03-09 23:00", "Yesterday": "03-08 23:00", "last-month": "01-31 23:00",
		"2026-02": "01-31 23:00", "2026-03-02": "03-01 23:00", "08:15": "03-10 07:15",
		"2026-03-02 08:15": "03-02 07:15", "2026-03-02t08:15:00": "03-02 07:15", "2026-03-02T08:15:00Z": "03-02 08:15",
	} {
		got, err := ParseTime(text, now)
		require.NoError(t, err, text)
		require.Equal(t, want, got.UTC().Format("01-02 15:04"), text)
	}
	for _, text := range []string{"3M", "", "7", "-1h", "1m", "12m", "2026-02-30", "03/02/2026"} {
		_, err := ParseTime(text, now)
		require.Error(t, err, text)
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(string(Encode(record("1.1", "\x1b[2J\t", march, time.Hour))))
	f.Add(`{"version":1,"time":"2026-03-01T00:00:00Z","event":"failed","reason":"\u001b[2J","jobs":["\r"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		folder := folderOf(t)
		rig.Append(t, folder.Path+"/n1/2026-03"+JobsSuffix, text)
		rig.Append(t, folder.Path+"/n1/2026-03"+EventsSuffix, text)
		var out strings.Builder
		totals, err := folder.Totals(Query{Since: march, Until: NextMonth(march), By: AllKeys()})
		require.NoError(t, err)
		history, err := folder.History("", time.Time{})
		require.NoError(t, err)
		writers := []func(io.Writer) error{totals.WriteTable, totals.WriteCSV, history.WriteTable}
		if job, err := folder.Job("1"); err == nil {
			writers = append(writers, job.WriteTable)
		}
		for _, write := range writers {
			require.NoError(t, write(&out))
		}
		require.NotRegexp(t, `[\x00-\x09\x0b-\x1f\x7f]`, out.String())
	})
}
