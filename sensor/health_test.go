package sensor_test

import (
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
	h.snapshot = sensor.Decide(r, sensor.Claims{Latches: h.latches}, sensortest.Policy, h.snapshot)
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
	h.logged = []sensor.LoggedXid{{sensor.Xid{79, sensortest.Noon.Add(-48 * time.Hour)}, "0000:00:00", 0, 1}, {sensor.Xid{79, sensortest.Noon}, "0000:01:00", 7, 1}}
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
	h.next(0, 13, 31, 43, 45, 68, 13)
	h.logged = []sensor.LoggedXid{{sensor.Xid{13, h.now}, "0000:00:00", 1, 2}}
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

func TestOldContainedErrorExcusesOnlyItself(t *testing.T) {
	for errors, want := range map[uint64]sensor.State{2: sensor.Free, 7: sensor.Failed} {
		h := newHistory()
		h.logged = []sensor.LoggedXid{{sensor.Xid{94, sensortest.Noon.Add(-time.Hour)}, "0000:00:00", 5, 2}}
		require.Equal(t, want, h.next(errors).State)
	}
}
