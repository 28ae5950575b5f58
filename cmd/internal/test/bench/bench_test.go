//go:build bench

package bench

import (
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/test/rig"
)

var idleTime = flag.Duration("idle", 10*time.Minute+10*time.Second, "how long to measure CPU; the default takes in one scan of the bus")

// Each benchmark is one fixed experiment, so they are run with -benchtime 1x.

func BenchmarkReply(b *testing.B) {
	for _, driver := range []string{"delay_us=0", "delay_us=1000", "hang=*"} {
		b.Run(driver, func(b *testing.B) {
			h := rig.NewHost(b, "h100x8")
			ours, theirs := start(b, h.Command()).await("gpu_status:ok"), peer(b, h)
			report, _ := ours.ask()
			contenders := map[string]*contender{"gpusensor": ours, "floor": floor(b, report)}
			h.Change("driver " + driver)
			if driver == "hang=*" {
				h.Change("driver trace=1") // a call is listed before it hangs
				rig.AwaitText(b, "GetCount", func() string { return rig.Read(h.Path("host.calls")) })
			} else {
				contenders["peer"] = theirs
			}

			// Taking turns in short runs spreads the machine's drift evenly.
			times := map[string][]time.Duration{}
			for range 20 {
				for name, c := range contenders {
					for began := time.Now(); time.Since(began) < 250*time.Millisecond; time.Sleep(2 * time.Millisecond) {
						_, took := c.ask()
						times[name] = append(times[name], took)
					}
				}
			}
			for name := range contenders {
				b.ReportMetric(micro(median(times[name])), name+"-us")
			}
		})
	}
}

func BenchmarkStartAndQuitWithTheDriverHung(b *testing.B) {
	h := rig.NewHost(b, "h100x8")
	h.Change("driver stuck=Init")
	began := time.Now()
	s := h.Start()
	require.True(b, s.Ask().Has("gpu_status:starting"))
	b.ReportMetric(milli(time.Since(began)), "first-reply-ms")
	began = time.Now()
	s.Quit()
	b.ReportMetric(milli(time.Since(began)), "quit-ms")
}

func fillBus(b *testing.B, h *rig.Host) *rig.Host {
	entries, err := os.ReadDir(h.Path("sys/bus/pci/devices"))
	require.NoError(b, err)
	for i := len(entries); i < 300; i++ {
		rig.Write(b, h.Path(fmt.Sprintf("sys/bus/pci/devices/0001:%02x:00.%d/modalias", i/8, i%8)), "pci:v00008086d00002030sv00008086sd00000000bc06sc04i00\n", 0o644)
	}
	return h
}

// inMemory lays a host out on tmpfs, where /run and /sys are too.
func inMemory(b *testing.B, name string, settings ...string) *rig.Host {
	dir, err := os.MkdirTemp("/dev/shm", "gpusensor-bench-")
	require.NoError(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	return rig.NewHostIn(b, dir, name, settings...).Schedule()
}

// BenchmarkIdle runs on the default settings, with a request every 40 s as from execd.
func BenchmarkIdle(b *testing.B) {
	h := fillBus(b, inMemory(b, "h100x8"))
	h.Change("gpu * util=90 mem_util=40 period_ms=4000 duty=30")
	recording := fillBus(b, inMemory(b, "h100x8", fmt.Sprintf("records_dir = %q", rig.TempDir(b))))
	for card := range 8 {
		recording.Change(fmt.Sprintf("gpu %d util=90 mem_util=40 period_ms=4000 duty=30 compute=%d:100", card, rig.Process(b, "python").Pid))
		recording.Job(fmt.Sprint(card+1, ".1"), "user1", `"devices":["`+rig.UUID(card)+`"]`)
	}
	contenders := map[string]*contender{
		"gpusensor": start(b, alone(b, h)).await("gpu_status:ok"),
		"8-jobs":    start(b, alone(b, recording)).await("gpu_status:ok"),
		"no-gpu":    start(b, alone(b, fillBus(b, inMemory(b, "no-gpu")))).await("gpu_status:no_gpu"),
		"peer":      peer(b, h),
	}
	report, _ := contenders["gpusensor"].ask()
	contenders["floor"] = floor(b, report)
	time.Sleep(6 * time.Second) // for the start to be over
	before := map[string]time.Duration{}
	for name, c := range contenders {
		before[name] = rig.CPUTime(c.pid)
	}
	began := time.Now()
	for left := *idleTime; left > 0; left -= 40 * time.Second {
		time.Sleep(min(left, 40*time.Second))
		for _, c := range contenders {
			c.ask()
		}
	}
	for name, c := range contenders {
		b.ReportMetric(100*float64(rig.CPUTime(c.pid)-before[name])/float64(time.Since(began)), name+"-cpu-%")
		b.ReportMetric(pssMiB(c.pid), name+"-MiB")
	}
}

func timeOf(b *testing.B, cmd *exec.Cmd) time.Duration {
	began := time.Now()
	require.NoError(b, cmd.Run())
	return time.Since(began)
}

func BenchmarkShow(b *testing.B) {
	h := inMemory(b, "h100x8")
	start(b, h.Command())
	rig.AwaitText(b, `"source":"sensor","status":"ok"`, func() string { return h.Run("show", "--format", "json") })
	var show, version []time.Duration
	for range 500 {
		show, version = append(show, timeOf(b, h.Command("show", "--format", "json"))), append(version, timeOf(b, h.Command("--version")))
	}
	b.ReportMetric(milli(median(show)), "show-ms")
	b.ReportMetric(milli(median(version)), "version-ms")
}

// BenchmarkUtilisation gives each sensor's mean and worst error, in points, against the true busy
// share of the 40 s before its reading. Some of the periods do not divide the window.
func BenchmarkUtilisation(b *testing.B) {
	h := rig.NewHost(b, "h100x8").Schedule()
	loads := []struct{ periodMs, duty int64 }{{4000, 30}, {10000, 10}, {700, 65}, {7000, 30}, {15000, 30}}
	for i, load := range loads {
		h.Change(fmt.Sprintf("gpu %d util=100 period_ms=%d duty=%d", i, load.periodMs, load.duty))
	}
	truth := func(card int, end time.Time) (percent float64) {
		for ms := end.UnixMilli() - 40000; ms < end.UnixMilli(); ms++ {
			if load := loads[card]; ms%load.periodMs < load.periodMs*load.duty/100 {
				percent += 100.0 / 40000
			}
		}
		return percent
	}
	ours, theirs := start(b, h.Command()), peer(b, h)
	time.Sleep(41 * time.Second) // for the window to fill

	const looks = 12
	value := regexp.MustCompile(`:gpu\.(?:cuda\.)?[0-4]\.util:(\S+)`)
	sum, worst := map[string]float64{}, map[string]float64{}
	for range looks {
		time.Sleep(5 * time.Second) // which keeps each look a second after one of our readings
		for name, c := range map[string]*contender{"gpusensor": ours, "peer": theirs} {
			report, _ := c.ask()
			read := time.Now()
			if c == ours {
				read = state.Latest(safefs.Dir{Path: h.Path("run")}).Snapshot.Time
			}
			matches := value.FindAllStringSubmatch(string(report), -1)
			require.Len(b, matches, len(loads))
			for i, match := range matches {
				util, err := strconv.ParseFloat(match[1], 64)
				require.NoError(b, err)
				miss := math.Abs(util - truth(i, read))
				sum[name], worst[name] = sum[name]+miss, max(worst[name], miss)
			}
		}
	}
	for name := range sum {
		b.ReportMetric(sum[name]/looks/float64(len(loads)), name+"-mean")
		b.ReportMetric(worst[name], name+"-worst")
	}
}

// addJobs makes jobs whose shepherd is this process, and gives each a process on a card.
func addJobs(b *testing.B, h *rig.Host, jobs, cards int) {
	for i := range jobs {
		dir := h.Path(fmt.Sprintf("active_jobs/%d.1", i+1))
		rig.Write(b, dir+"/pid", strconv.Itoa(os.Getpid()), 0o644)
		rig.Write(b, dir+"/addgrpid", strconv.Itoa(20000+i), 0o644)
		rig.Write(b, dir+"/gpusensor.grant", `{"version":1,"data":{"shepherd":{"pid":0}}}`, 0o644)
		if cards > 0 {
			h.Change(fmt.Sprintf("gpu %d compute=%d:100", i%cards, rig.Process(b, "python").Pid))
		}
	}
}

func BenchmarkScale(b *testing.B) {
	for _, size := range []struct{ cards, jobs int }{{8, 0}, {80, 0}, {8, 32}, {8, 320}} {
		b.Run(fmt.Sprintf("cards=%d,jobs=%d", size.cards, size.jobs), func(b *testing.B) {
			const interval, readings = 100 * time.Millisecond, 100
			h := inMemory(b, "h100x8", `interval = "100ms"`, `window = "800ms"`)
			h.Change(fmt.Sprintf("gpu 0-%d %s", size.cards-1, strings.SplitN(strings.Split(rig.Read(h.Path("host")), "\n")[2], " ", 3)[2]))
			addJobs(b, h, size.jobs, size.cards)
			c := start(b, alone(b, h)).await(fmt.Sprintf("gpu_total:%d\n", size.cards))
			time.Sleep(3 * time.Second)
			before := rig.CPUTime(c.pid)
			time.Sleep(readings * interval)
			b.ReportMetric(milli(rig.CPUTime(c.pid)-before)/readings, "cpu-ms/reading")
			b.ReportMetric(pssMiB(c.pid), "MiB")
		})
	}
}
