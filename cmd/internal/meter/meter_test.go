package meter

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/sensor"
)

const gib = uint64(1 << 30)

// host feeds a meter with the snapshots of two cards that draw 200 W.
type host struct {
	meter
	t        *testing.T
	settings config.Settings
	now      time.Time
	devices  []sensor.Device
	load     [2]float64
	claims   sensor.Claims
	driver   sensor.Status
	xids     map[string][]int
	windows  sensor.Windows
	last     *sensor.Snapshot
	records  []records.Record
	events   []records.Event

	inventories []records.Inventory
}

func newHost(t *testing.T) *host {
	h := &host{t: t, settings: config.Source{Host: "n1"}.Defaults(), now: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), driver: sensor.OK}
	h.settings.IdleAfter, h.claims.Latches = time.Minute, map[string]sensor.Latch{}
	for i := range 2 {
		h.devices = append(h.devices, sensor.Device{
			Index: i, Identity: sensor.Identity{UUID: fmt.Sprint("GPU-", i), BusID: fmt.Sprintf("0000:0%d:00.0", i), Name: "NVIDIA A100"},
			Usage: sensor.Usage{Memory: &sensor.Memory{Total: 80 * gib}, Listed: true}, Millijoules: new(uint64(5)), Milliwatts: new(200_000),
		})
	}
	return h
}

// start gives job N the group N.
func (h *host) start(n uint32, g *sensor.Grant) {
	h.claims.Jobs = append(h.claims.Jobs, sensor.Job{ID: fmt.Sprint(n, ".1"), Groups: []uint32{n}, Grant: g, Info: sensor.JobInfo{Owner: "user1"}})
}

func (h *host) end(n uint32) {
	h.claims.Jobs = slices.DeleteFunc(h.claims.Jobs, func(j sensor.Job) bool { return j.Groups[0] == n })
}

func process(job uint32, bytes uint64, util *float64) sensor.Process {
	return sensor.Process{PID: int(job), Groups: []uint32{job}, Bytes: &bytes, Util: util, MemUtil: util}
}

// pass lets time go by unobserved.
func (h *host) pass(d time.Duration) {
	h.now = h.now.Add(d)
	for i := range h.devices {
		if counter := h.devices[i].Millijoules; counter != nil {
			h.devices[i].Millijoules = new(*counter + 200*uint64(d.Milliseconds()))
		}
	}
}

// read returns the snapshot after one more interval.
func (h *host) read() *sensor.Snapshot {
	h.pass(h.settings.Interval)
	r := sensor.Reading{Time: h.now, Driver: sensor.Driver{Status: h.driver}, Xids: h.xids}
	for i, d := range h.devices {
		r.Bus = append(r.Bus, sensor.BusCard{BusID: d.BusID})
		if !d.MIG {
			spans := func(percent float64) []sensor.Span {
				return []sensor.Span{{Length: h.settings.Interval, Percent: percent}}
			}
			d.Activity = &sensor.Activity{Core: spans(h.load[i]), Memory: spans(h.load[i] / 2)}
		}
		if h.driver == sensor.OK {
			r.Devices = append(r.Devices, d)
		}
	}
	h.windows.Apply(&r, h.settings.Window)
	h.last, h.xids = sensor.Decide(r, h.claims, h.settings.Policy, h.last), nil
	for _, c := range h.last.Cards {
		if c.Latch != nil {
			h.claims.Latches[c.UUID] = *c.Latch
		}
	}
	return h.last
}

func (h *host) run(d time.Duration) {
	for until := h.now.Add(d); h.now.Before(until); {
		ended, events, inventories := h.observe(h.read(), h.claims.Jobs, h.settings)
		for _, r := range ended {
			record := r.record(h.settings, false)
			require.True(h.t, record.Valid())
			h.records = append(h.records, record)
		}
		h.events, h.inventories = append(h.events, events...), append(h.inventories, inventories...)
	}
}

// restart passes the meter through its stored form.
func (h *host) restart(down time.Duration) {
	stored, err := json.Marshal(h.clone())
	require.NoError(h.t, err)
	h.meter, h.windows = meter{resumed: true}, sensor.Windows{}
	require.NoError(h.t, json.Unmarshal(stored, &h.meter))
	h.pass(down)
}

// finish ends a job, and returns its record.
func (h *host) finish(n uint32) records.Record {
	h.t.Helper()
	before := len(h.records)
	h.end(n)
	h.run(time.Second)
	require.Len(h.t, h.records, before+1)
	return h.records[before]
}

func cards(uuids ...string) *sensor.Grant { return &sensor.Grant{Devices: uuids} }

func TestWholeCards(t *testing.T) {
	h := newHost(t)
	h.devices[1].Millijoules = nil // as before Volta
	h.start(1, cards("GPU-0", "GPU-1"))
	h.devices[0].Processes, h.load[0] = []sensor.Process{process(1, 6*gib, nil)}, 80
	h.run(30*time.Minute + time.Second)
	h.devices[0].Processes, h.load[0], h.xids = nil, 0, map[string][]int{"GPU-0": {31}}
	h.run(30*time.Minute - 5*time.Second)
	r := h.finish(1)

	require.Equal(t, time.Hour, r.End.Sub(r.Start))
	require.Equal(t, records.Figures{GPUSeconds: 3600, Util: new(40.0), MemUtil: new(20.0), PeakBytes: new(6 * gib), Joules: new(720e3), IdleSeconds: new(1800.0)}, r.GPUs[0].Figures)
	require.Equal(t, records.Figures{GPUSeconds: 3600, Util: new(0.0), MemUtil: new(0.0), PeakBytes: new(uint64(0)), Joules: new(720e3), IdleSeconds: new(3600.0)}, r.GPUs[1].Figures)
	require.Equal(t, slices.Concat(slices.Repeat([]int{80}, 11), []int{20}, slices.Repeat([]int{0}, 11)), r.GPUs[0].Curve)
	require.Equal(t, []string{"card 1 was never used", "card 0 raised Xid 31"}, records.Summarize("1", []records.Record{r}).Advice)
}

func TestCardIsIdleOnlyAfterIdleAfter(t *testing.T) {
	h := newHost(t)
	h.start(1, cards("GPU-0"))
	idleAfter := func(d time.Duration, load float64) time.Duration {
		h.load[0] = load
		h.run(d)
		return *h.last.Cards[0].Idle()
	}
	require.Zero(t, idleAfter(time.Minute, 0.9), "the first reading only begins the watch")
	require.Zero(t, idleAfter(time.Second, 1))
	require.Equal(t, time.Minute, idleAfter(time.Minute, 0.9))
	require.Equal(t, 2*time.Minute, idleAfter(time.Minute, 0))
	h.driver = sensor.Hung
	require.Zero(t, idleAfter(5*time.Minute, 0), "what is not known is not idle")
	h.driver = sensor.OK
	require.Zero(t, idleAfter(time.Second, 50))

	u := h.finish(1).GPUs[0]
	require.Equal(t, []float64{490, 120, 490 * 200}, []float64{u.GPUSeconds, *u.IdleSeconds, *u.Joules})
}

func TestSuspendedTimeIsNeverIdle(t *testing.T) {
	h := newHost(t)
	h.start(1, cards("GPU-0"))
	h.run(40 * time.Second)
	h.claims.Jobs[0].Suspended = true
	h.run(time.Hour)
	h.claims.Jobs[0].Suspended = false
	resumed := h.now
	h.run(40 * time.Second)
	require.Zero(t, h.Runs[0].record(h.settings, true).GPUs[0].IdleSince, "the stretch has begun anew")
	h.run(40 * time.Second)
	require.Equal(t, resumed, h.Runs[0].record(h.settings, true).GPUs[0].IdleSince)
	h.driver = sensor.Paused
	h.run(5 * time.Second)
	require.Zero(t, h.Runs[0].record(h.settings, true).GPUs[0].IdleSince, "it cannot be seen now")
	h.driver = sensor.OK
	r := h.finish(1)
	require.Equal(t, []float64{85, 3600}, []float64{*r.GPUs[0].IdleSeconds, *r.SuspendedSeconds})
}

func TestSharesGoByTheirProcesses(t *testing.T) {
	busy, idle := process(1, 9*gib, new(70.0)), process(2, gib, new(0.0))
	server := sensor.Process{PID: 9, Name: "nvidia-cuda-mps-server", Util: new(70.0), MemUtil: new(1.0)}
	for name, c := range map[string]struct {
		processes     []sensor.Process
		first, second *float64
	}{
		"each has its own":       {[]sensor.Process{busy, process(1, gib, new(5.0)), idle}, new(75.0), new(0.0)},
		"one alone has the card": {[]sensor.Process{process(1, gib, nil)}, new(90.0), new(0.0)},
		"the driver cannot tell": {[]sensor.Process{process(1, gib, nil), process(2, gib, nil)}, nil, nil},
		"MPS":                    {[]sensor.Process{process(1, gib, new(0.0)), idle, server}, nil, nil},
		"a container's process":  {[]sensor.Process{busy, process(7, gib, new(20.0))}, new(70.0), nil},
	} {
		h := newHost(t)
		h.start(1, &sensor.Grant{Devices: []string{"GPU-0"}, ShareBytes: 20 * gib})
		h.start(2, &sensor.Grant{Devices: []string{"GPU-0"}, ShareBytes: 8 * gib})
		h.devices[0].Processes, h.load[0] = c.processes, 90
		h.run(100 * time.Second)
		h.end(1)
		h.end(2)
		h.run(time.Second)
		first, second := h.records[0].GPUs[0], h.records[1].GPUs[0]
		require.Equal(t, []*float64{c.first, c.second}, []*float64{first.Util, second.Util}, name)
		require.Equal(t, []float64{100, 25, 5000, 10}, []float64{first.Seconds, first.GPUSeconds, *first.Joules, second.GPUSeconds}, name)
		require.Equal(t, c.second != nil, second.IdleSeconds != nil, name)
	}
}

func TestMIGInstance(t *testing.T) {
	h := newHost(t)
	d := &h.devices[0]
	d.MIG, d.Instances = true, []sensor.Instance{{UUID: "MIG-1", Profile: "1g.10gb", Usage: sensor.Usage{Memory: &sensor.Memory{Total: 10 * gib}, Listed: true}}}
	h.start(1, &sensor.Grant{Devices: []string{"MIG-1"}, ShareBytes: 10 * gib})
	h.run(85 * time.Second)
	d.Instances[0].Processes = []sensor.Process{process(1, 3*gib, nil)}
	h.run(55 * time.Second)
	h.driver = sensor.Crashed // which leaves no instance to be seen
	h.run(20 * time.Second)
	h.driver = sensor.OK
	u := h.finish(1).GPUs[0]
	require.Equal(t, records.Figures{GPUSeconds: 20, PeakBytes: new(3 * gib), Joules: new(4000.0), IdleSeconds: new(10.0)}, u.Figures)
	require.Equal(t, "1g.10gb", u.Profile)
}

func TestWithoutAssignmentProcessesTieAJobToACard(t *testing.T) {
	h := newHost(t)
	for n := range uint32(3) {
		h.start(n+1, nil)
	}
	h.run(time.Minute)
	h.devices[1].Processes, h.load[1] = []sensor.Process{process(1, gib, nil)}, 50
	h.run(100 * time.Second)
	h.devices[1].Processes = []sensor.Process{process(1, gib, new(50.0)), process(2, gib, new(10.0))}
	h.run(100 * time.Second)
	h.devices[1].Processes = nil
	h.run(time.Hour)
	h.end(3)

	first, second := h.finish(1).GPUs[0], h.finish(2).GPUs[0]
	require.Equal(t, []float64{200, 150, 50}, []float64{first.Seconds, first.GPUSeconds, *first.Util})
	require.Equal(t, []float64{100, 50, 10}, []float64{second.Seconds, second.GPUSeconds, *second.Util})
	require.False(t, first.Granted)
}

func TestRestartLosesNothingOfARunningJob(t *testing.T) {
	h := newHost(t)
	h.start(1, cards("GPU-0"))
	h.start(2, cards("GPU-1"))
	h.run(105 * time.Second)
	h.end(2)
	h.restart(10 * time.Minute)
	h.run(95 * time.Second)

	require.Equal(t, records.Figures{GPUSeconds: 100, Util: new(0.0), MemUtil: new(0.0), PeakBytes: new(uint64(0)), Joules: new(20e3), IdleSeconds: new(100.0)}, h.records[0].GPUs[0].Figures, "it counts as far as it was seen")
	u := h.finish(1).GPUs[0]
	require.Equal(t, []float64{800, 160e3, 200}, []float64{u.GPUSeconds, *u.Joules, *u.IdleSeconds})
	require.Contains(t, u.Curve, -1)
}

func TestOnlyALongGapEndsAnIdleStretch(t *testing.T) {
	h := newHost(t)
	h.start(1, cards("GPU-0"))
	idleAfterPause := func(length time.Duration) time.Duration {
		h.driver = sensor.Paused
		h.run(length)
		h.driver = sensor.OK
		h.run(10 * time.Second)
		return *h.last.Cards[0].Idle()
	}
	h.run(125 * time.Second)
	require.Equal(t, 130*time.Second, idleAfterPause(20*time.Second))
	require.Zero(t, idleAfterPause(2*time.Minute))
}

func TestFailedCardIsNotTheJobsWaste(t *testing.T) {
	h := newHost(t)
	h.start(1, cards("GPU-0"))
	h.run(10 * time.Second)
	h.devices[0].Health.RemapFailed = true
	h.run(5 * time.Minute)
	require.Zero(t, *h.last.Cards[0].Idle())
	job := records.Summarize("1", []records.Record{h.finish(1)})
	require.Zero(t, *job.IdleSeconds)
	require.Equal(t, []string{"card 0 failed while the job held it"}, job.Advice)
}

func TestGrantedCardCountsOnceBesideAnIntruder(t *testing.T) {
	h := newHost(t)
	h.start(1, cards("GPU-0"))
	h.start(2, &sensor.Grant{})
	h.devices[0].Processes = []sensor.Process{process(1, 6*gib, new(40.0)), process(2, gib, new(10.0))}
	h.devices[0].Memory.Used = new(7 * gib)
	h.run(time.Minute)
	intruder, holder := h.finish(2).GPUs[0], h.finish(1).GPUs[0]
	require.InDelta(t, 60, intruder.Seconds, 5)
	require.Zero(t, intruder.GPUSeconds+*intruder.Joules)
	require.InDelta(t, holder.Seconds, holder.GPUSeconds, 0.01)
}

func TestJobThatEndsUnseenIsMarked(t *testing.T) {
	h := newHost(t)
	h.start(1, cards("GPU-0"))
	h.start(2, cards("GPU-1"))
	h.run(time.Minute)
	require.False(t, h.finish(1).CutShort)
	h.restart(time.Minute)
	require.True(t, h.finish(2).CutShort)
}

func TestCardsHistory(t *testing.T) {
	h := newHost(t)
	step := func(change func(), want ...string) {
		t.Helper()
		h.events = nil
		change()
		h.run(10 * time.Second)
		var got []string
		for _, e := range h.events {
			got = append(got, fmt.Sprint(e.Index, " ", e.Change, " ", e.Xid, e.Jobs, e.DriverDown, e.Again))
		}
		require.Equal(t, want, got)
	}
	step(func() { h.start(7, cards("GPU-1")) })
	step(func() { h.devices[1].Lost = "gone"; h.end(7) }, "1 failed 0 [7.1] false false")
	step(func() { h.xids = map[string][]int{"GPU-1": {79}} }, "1 failed 79 [] false true")
	step(func() { h.restart(time.Minute) })
	step(func() { h.claims.Drains = map[string]sensor.Drain{"GPU-1": {By: "root"}} }, "1 drained 0 [] false false")
	step(func() { h.devices[1].Lost, h.claims.Latches = "", map[string]sensor.Latch{} })
	step(func() { h.claims.Drains = nil }, "1 back 0 [] false false")
	step(func() { h.driver = sensor.Paused })
	step(func() { h.driver = sensor.Hung }, "0 failed 0 [] true false", "1 failed 0 [] true false")
	step(func() { h.driver, h.devices[0].Lost = sensor.OK, "gone" }, "0 failed 0 [] false false", "1 back 0 [] false false")
}
