//go:build cluster

package cell

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/report"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/sensor"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the report")

// simulateQuarter writes the records of 200 cards, each model with one line, first come first served.
func simulateQuarter(t *testing.T, dir string) {
	random, begin := rand.New(rand.NewPCG(2, 3)), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	hours := func(x float64) time.Duration { return time.Duration(x * float64(time.Hour)) }
	files, number := map[string][]byte{}, 0
	for _, model := range []struct {
		name       string
		cards, gib int
		load       float64
	}{{"h100", 48, 80, 0.9}, {"a100", 64, 40, 0.75}, {"l40s", 56, 45, 0.5}, {"t4", 32, 15, 0.2}} {
		free := slices.Repeat([]time.Time{begin}, model.cards)
		for now := begin; now.Month() < 4; {
			rush := 0.9 + 0.45*math.Exp(-math.Pow(float64(now.YearDay()-60)/6, 2)) // before a conference
			if now.Weekday()%6 == 0 {
				rush *= 0.7
			}
			now, number = now.Add(hours(random.ExpFloat64()*6/(float64(model.cards)*model.load*rush))), number+1
			card := slices.Index(free, slices.MinFunc(free, time.Time.Compare))
			host, start, length := fmt.Sprintf("%s-%02d", model.name, card/8+1), slices.MaxFunc([]time.Time{now.Add(15 * time.Second), free[card]}, time.Time.Compare), hours(random.ExpFloat64()*6)
			user := int(random.ExpFloat64() * 7)
			use := records.Use{Index: card % 8, Model: model.name, Granted: true, Readings: 99, MemoryBytes: new(uint64(model.gib) << 30)}
			use.GPUSeconds, use.Util, use.PeakBytes = length.Seconds(), new(70.0), new(uint64(math.Sqrt(random.Float64())*float64(*use.MemoryBytes)))
			if random.IntN(10) < 1+4*(user%7/6) {
				use.IdleSeconds = new(use.GPUSeconds * random.Float64())
			}
			r := records.Record{
				Version: records.Version, Job: fmt.Sprint(number, ".1"), Host: host, Start: start, End: start.Add(length), GPUs: []records.Use{use},
				JobInfo: sensor.JobInfo{Owner: fmt.Sprint("user", user+1), Name: "train.sh", Submitted: now},
			}
			path := host + "/" + records.MonthFile(r.End, records.JobsSuffix)
			files[path], free[card] = append(files[path], records.Encode(r)...), r.End
			if flaky := card == 11 && random.IntN(90) == 0; flaky || random.IntN(500) == 0 {
				e := records.Event{Version: records.Version, Time: r.End, Host: host, Index: card % 8, BusID: fmt.Sprint(card), Model: model.name, Change: records.Drained}
				if flaky {
					e.Change, e.Reason = records.Failed, "the card is lost (it has fallen off the bus or stopped answering)"
				}
				free[card] = r.End.Add(hours(20 + random.Float64()*150))
				for _, e.Time = range []time.Time{r.End, free[card]} {
					path := host + "/" + records.MonthFile(e.Time, records.EventsSuffix)
					files[path], e.Change = append(files[path], records.Encode(e)...), records.Back
				}
			}
		}
	}
	for path, text := range files {
		rig.Write(t, filepath.Join(dir, path), string(text), 0o644)
	}
}

// frame shows the report at a width, since a browser's window cannot be as narrow as a phone, and says what it finds there.
const frame = `<body style="margin:0"><iframe src="/gpus.html" style="border:0;width:%dpx;height:4000px" onload="
	const page = contentDocument, bars = [...page.querySelectorAll('path')].filter(p => p.getBoundingClientRect().width > 200);
	top.document.title = ['wider', page.documentElement.scrollWidth > offsetWidth, 'charts', bars.length, 'sections', page.querySelectorAll('h2').length].join(' ')"></iframe>`

func TestReportInABrowser(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	simulateQuarter(t, dir+"/records")
	h := rig.NewHost(t, "no-gpu", fmt.Sprintf("records_dir = %q", dir+"/records"))
	h.Run("report", "--since", "2026-01", "--until", "2026-04", "--output", dir+"/gpus.html")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var width int
		if _, err := fmt.Sscanf(r.URL.Path, "/%d", &width); err == nil {
			fmt.Fprintf(w, frame, width)
		} else if r.URL.Path != "/favicon.ico" && assert.Equal(t, "/gpus.html", r.URL.Path, "the page needs no other file") {
			http.ServeFile(w, r, dir+"/gpus.html")
		}
	}))
	defer server.Close()
	require.NotRegexp(t, `<script|<link|src=|url\(|href=`, rig.Read(dir+"/gpus.html"))

	browse := func(args ...string) string {
		args = append(args, "--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-first-run", "--hide-scrollbars",
			"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+rig.TempDir(t))
		if os.Geteuid() == 0 {
			args = append(args, "--no-sandbox")
		}
		return rig.Must(t, rig.Command(t, "chromium", args...))
	}
	pictures := cmp.Or(*screenshots, dir)
	for _, width := range []int{1000, 360} {
		page := browse("--dump-dom", fmt.Sprintf("--screenshot=%s/report-%d.png", pictures, width), fmt.Sprintf("--window-size=%d,2900", width), fmt.Sprint(server.URL, "/", width))
		require.Contains(t, page, "<title>wider false charts 8 sections 5</title>")
	}
	if *screenshots != "" {
		browse("--print-to-pdf="+pictures+"/report.pdf", server.URL+"/gpus.html")
	}
}

func TestBillAndReportOfARealCell(t *testing.T) {
	began, c := time.Now(), newCell(t, "t4x2", "a100x2")
	c.configure("[rate]\nt4 = 3600")
	c.setup("--assign")
	held := c.submit("-h", "-hold_jid", "999", "-l", "gpu=2,gpu.t4=2")
	starved := c.submit("-l", "gpu=1,gpu.a100=1,mem_free=900000G")
	// The hold has to outlast several passes, for it to show in the wait if it were counted.
	var seenHeld time.Time
	for submitted := time.Now(); seenHeld.Sub(submitted) < 5*time.Second; c.manage("--apply") {
		seenHeld = time.Now()
	}
	c.run("qrls", held.id)
	c.manage("--apply")
	held.started()
	longest := time.Since(seenHeld).Seconds() + 2
	held.finish()
	lines := func() string { return c.shell("cat sge/default/common/gpusensor-records/node1*/????-??.jsonl || :") }
	rig.AwaitText(t, `"queue":"all.q","request":"gpu=2,gpu.t4=2","submitted":"`, lines)
	require.Contains(t, lines(), `"dependent":true`)

	var r report.Report
	require.NoError(t, json.Unmarshal([]byte(c.user(rig.Binary, "report", "--since", "yesterday", "--format", "json").Stdout), &r))
	t4, a100 := r.Models[0], r.Models[1]
	require.Equal(t, []int{2, 1, 1, 0, 2, 0, 1}, []int{t4.Cards, t4.Jobs, t4.Counted, t4.Waiting, a100.Cards, a100.Jobs, a100.Waiting}, "job %s still waits", starved.id)
	require.Less(t, *t4.Max, longest)
	require.Positive(t, a100.FreeHours)
	require.Less(t, a100.FreeHours, 2*time.Since(began).Hours(), "the cards were not there yesterday")
	require.Greater(t, *a100.Max, *t4.Max)

	c.submit("-t", "1-9", "-tc", "1", "-l", "gpu=1,gpu.a100=1").started()
	c.nodes["node1"].Change("gpu * lost=1")
	c.awaitValue("node1", "gpu_failed=2")
	c.submit("-l", "gpu=1,gpu.t4=1")
	require.NoError(t, json.Unmarshal([]byte(c.user(rig.Binary, "report", "--format", "json").Stdout), &r))
	require.Equal(t, []int{1, 1, 0}, []int{r.Models[0].Waiting, r.Models[1].Waiting, r.Unserved}, "one waits for the lost cards, and the array does not count")

	bill := c.user(rig.Binary, "usage", "--since", "yesterday", "--by", "queue,model", "--format", "csv")
	require.Regexp(t, `(?s)cost,unpriced_gpu_hours\n.*all.q,t4,1,[^\n]*,\d+\.\d\d,0\n`, bill.Stdout)
	require.NotContains(t, bill.Stderr, "records")
	c.shell(`cd sge/default/common/gpusensor-records; for d in node2*; do until [ -f $d ]; do rm -rf $d || :; touch $d; done; done`)
	bill = c.user(rig.Binary, "usage", "--format", "json")
	require.Regexp(t, `the records of node2\S* are missing`, bill.Stderr)
	require.Len(t, strings.Split(bill.Stdout, `"state":"missing"`), 2)
}
