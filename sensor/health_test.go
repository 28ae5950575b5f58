package sensor_test

import (
	"slices"
	"testing"
	"time"

	"gpusensor/sensor"
	"gpusensor/sensor/sensortest"

	"github.com/stretchr/testify/require"
)

func TestHealthFlags(t *testing.T) {
	r := sensortest.Reading("t4", "t4", "t4", "t4", "t4", "t4", "t4")
	for i, h := range []sensor.Health{
		{Fabric: sensor.FabricNotStarted}, {Fabric: sensor.FabricInProgress}, {Fabric: sensor.FabricFailed}, {SRAMThreshold: true}, {Recovery: 6}, {Recovery: 5}, {Fabric: sensor.FabricCompleted},
	} {
		r.Devices[i].Health = h
	}
	s := sensor.Decide(r, sensor.Claims{}, sensortest.Policy, nil)
	require.Equal(t, []sensor.State{sensor.Failed, sensor.Failed, sensor.Failed, sensor.Failed, sensor.Failed, sensor.Free, sensor.Free}, states(s))
	for _, c := range s.Cards[:3] {
		require.Contains(t, c.Reason, "fabric manager")
	}
	require.Contains(t, s.Cards[5].Warnings[0], "IMEX")
}

// history judges one card over a run of readings, keeping its latch as a sensor does.
type history struct {
	latches  map[string]sensor.Latch
	snapshot *sensor.Snapshot
	now      time.Time
	logged   []sensor.LoggedXid
}

func newHistory() *history { return &history{latches: map[string]sensor.Latch{}, now: sensortest.Noon} }

func (h *history) next(ecc uint64, xids ...int) *sensor.Card {
	r := sensortest.Reading("a100")
	h.now = h.now.Add(5 * time.Second)
	r.Time, r.Xids, r.Logged, r.Devices[0].Health.UncorrectedECC = h.now, map[string][]int{"0": xids}, h.logged, &ecc
	h.snapshot = sensor.Decide(r, sensor.Claims{Latches: h.latches}, sensor.Policy{FatalXids: sensor.DefaultFatalXids()}, h.snapshot)
	c := &h.snapshot.Cards[0]
	if c.Latch != nil {
		h.latches[c.UUID] = *c.Latch
	}
	return c
}

func (h *history) undrain() { h.latches["0"], _ = h.snapshot.Cards[0].Cleared(h.latches) }

func TestContainedErrorIsAWarningInEitherOrder(t *testing.T) {
	h := newHistory()
	c := h.next(1, 94)
	require.Equal(t, sensor.Free, c.State)
	require.Contains(t, c.Warnings[0], "contained ECC error")

	h.next(1, 94)
	require.Equal(t, sensor.Free, h.next(2).State, "the event came first")
	require.Equal(t, sensor.Failed, h.next(3).State, "an event excuses one error")
	require.Equal(t, sensor.Free, h.next(3, 94).State, "the counter came first")

	h.next(4)
	h.now = h.now.Add(time.Hour)
	require.Equal(t, sensor.Failed, h.next(4, 94).State, "an old error is not this one")
	h.undrain()
	h.next(5)
	h.next(5, 79)
	require.Contains(t, h.next(5, 94).Reason, "Xid 79")
}

func TestLoggedXidLatchesOnce(t *testing.T) {
	h := newHistory()
	h.logged = []sensor.LoggedXid{{sensor.Xid{Code: 79, Time: sensortest.Noon.Add(-48 * time.Hour)}, "0000:00:00", 0, 1}, {sensor.Xid{Code: 79, Time: sensortest.Noon}, "0000:01:00", 7, 1}}
	require.Equal(t, "Xid 79 at 2025-12-30T12:00:00Z", h.next(0).Reason)
	h.logged[0].Sequence = 3
	h.next(0)
	h.undrain()
	h.snapshot = nil
	require.Equal(t, sensor.Free, h.next(0).State, "not even a record that came while it was latched")
	h.logged[0].Sequence = 4
	require.Equal(t, sensor.Failed, h.next(0).State)

	h.latches = map[string]sensor.Latch{"0000:00:00.0": {Reason: "from when the driver could not name it", NextRecord: 5}}
	require.Equal(t, sensor.Failed, h.next(0).State)
}

func TestUnavailableEventLatches(t *testing.T) {
	h := newHistory()
	h.next(0, sensor.Unavailable)
	require.Contains(t, h.next(0).Reason, "unavailable")
}

func TestProgramsOwnXidsAreOnlyCounted(t *testing.T) {
	h := newHistory()
	h.next(0, 8, 11, 13, 25, 31, 32, 43, 45, 68, 69, 80, 106, 107, 154, 13)
	h.logged = []sensor.LoggedXid{{sensor.Xid{Code: 13, Time: h.now}, "0000:00:00", 1, 2}}
	c := h.next(0)
	require.Empty(t, c.Warnings)
	require.Equal(t, []int{2, 1}, []int{c.Xids[13].Total(), c.Xids[68].Total()})
}

func TestOtherXidWarnsForAnHour(t *testing.T) {
	h := newHistory()
	h.next(0, 63)
	h.now = h.now.Add(59 * time.Minute)
	c := h.next(0)
	require.Equal(t, []string{"Xid 63 at 2026-01-01T12:00:05Z"}, c.Warnings)
	require.Equal(t, sensor.Free, c.State)
	h.now = h.now.Add(time.Minute)
	require.Empty(t, h.next(0).Warnings)
}

func TestDoubleBitErrorFailsACardUnlessItWasContained(t *testing.T) {
	for name, c := range map[string]struct {
		readings [][]int
		failed   string
	}{
		"alone":              {[][]int{{48, 63}, {}}, "Xid 48"},
		"together":           {[][]int{{48, 63, 94, 171, 154}, {}}, ""},
		"contained later":    {[][]int{{48}, {94}, {}}, ""},
		"contained earlier":  {[][]int{{94}, {48}, {}}, ""},
		"counted first":      {[][]int{{}, {48}, {94}, {}}, ""},
		"uncontained":        {[][]int{{48}, {95}, {94}}, "Xid 95"},
		"after another":      {[][]int{{79}, {48}, {94}}, "Xid 79"},
		"contained too late": {slices.Concat([][]int{{48}}, make([][]int, 30), [][]int{{94, 48}}), "Xid 48"},
	} {
		h := newHistory()
		for _, xids := range c.readings {
			h.next(1, xids...)
		}
		card := h.snapshot.Cards[0]
		require.Equal(t, c.failed != "", card.State == sensor.Failed, name)
		require.Contains(t, card.Reason, c.failed, name)
	}
}

func TestTheDriversMarkBeatsTheList(t *testing.T) {
	h := newHistory()
	marked := func(code int, s sensor.Severity) {
		h.logged = append(h.logged, sensor.LoggedXid{sensor.Xid{Code: code, Time: h.now, Severity: s}, "0000:00:00", uint64(len(h.logged)), 1})
	}
	marked(79, sensor.Nonfatal)
	marked(13, sensor.Fatal)
	c := h.next(0, 79)
	require.Equal(t, sensor.Free, c.State, "nor does the event, which has no mark, fail it")
	require.Contains(t, c.Warnings[0], "marks it nonfatal")

	marked(149, sensor.Fatal)
	marked(149, sensor.Nonfatal)
	c = h.next(0)
	require.Equal(t, []int{149, 2}, []int{c.FatalXid, c.Xids[149].Total()})
}

func TestCardsKeepTheirIndicesInAPause(t *testing.T) {
	r, p := sensortest.Reading("t4", "a100", "a100"), sensortest.Policy
	p.Exclude = []string{"t4"}
	paused := sensor.Reading{Driver: sensor.Driver{Status: sensor.Paused}, Bus: r.Bus}
	s := sensor.Decide(paused, sensor.Claims{}, p, sensor.Decide(r, sensor.Claims{}, p, nil))
	require.Len(t, s.Cards, 2)
	require.Equal(t, []int{1, 2}, []int{s.Cards[0].Index, s.Cards[1].Index})
}

func TestFabricManagerMattersWhereCardsHaveNoFabricState(t *testing.T) {
	r := sensortest.Reading("a100", "a100")
	r.Driver.NoFabricManager, r.Devices[1].Health.Fabric = true, sensor.FabricCompleted
	require.Equal(t, []sensor.State{sensor.Failed, sensor.Free}, states(sensor.Decide(r, sensor.Claims{}, sensortest.Policy, nil)))
}

func TestOldContainedErrorExcusesOnlyItself(t *testing.T) {
	for errors, want := range map[uint64]sensor.State{2: sensor.Free, 7: sensor.Failed} {
		h := newHistory()
		h.logged = []sensor.LoggedXid{{sensor.Xid{Code: 94, Time: sensortest.Noon.Add(-time.Hour)}, "0000:00:00", 5, 2}}
		require.Equal(t, want, h.next(errors).State)
	}
}
