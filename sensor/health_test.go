package sensor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestHealthFlags(t *testing.T) {
	r := reading("t4", "t4", "t4", "t4", "t4", "t4", "t4")
	for i, h := range []Health{
		{Fabric: FabricNotStarted}, {Fabric: FabricInProgress}, {Fabric: FabricFailed}, {SRAMThreshold: true}, {Recovery: 6}, {Recovery: 5}, {Fabric: FabricCompleted},
	} {
		r.Devices[i].Health = h
	}
	s := Decide(r, Claims{}, policy, nil)
	require.Equal(t, []State{Failed, Failed, Failed, Failed, Failed, Free, Free}, states(s))
	for _, c := range s.Cards[:3] {
		require.Contains(t, c.Reason, "fabric manager")
	}
	require.Contains(t, s.Cards[5].Warnings[0], "IMEX")
}

// history judges one card over a run of readings, keeping its latch as a sensor does.
type history struct {
	latches  map[string]Latch
	snapshot *Snapshot
	now      time.Time
	logged   []LoggedXid
}

func newHistory() *history { return &history{latches: map[string]Latch{}, now: noon} }

func (h *history) next(ecc uint64, xids ...int) *Card {
	r := reading("a100")
	h.now = h.now.Add(5 * time.Second)
	r.Time, r.Xids, r.Logged, r.Devices[0].Health.UncorrectedECC = h.now, map[string][]int{"0": xids}, h.logged, &ecc
	h.snapshot = Decide(r, Claims{Latches: h.latches}, policy, h.snapshot)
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
	require.Equal(t, Free, c.State)
	require.Contains(t, c.Warnings[0], "contained ECC error")

	h.next(1, 94)
	require.Equal(t, Free, h.next(2).State, "the event came first")
	require.Equal(t, Failed, h.next(3).State, "an event excuses one error")
	require.Equal(t, Free, h.next(3, 94).State, "the counter came first")

	h.next(4)
	h.now = h.now.Add(time.Hour)
	require.Equal(t, Failed, h.next(4, 94).State, "an old error is not this one")
	h.undrain()
	h.next(5)
	h.next(5, 79)
	require.Contains(t, h.next(5, 94).Reason, "Xid 79")
}

func TestLoggedXidLatchesOnce(t *testing.T) {
	h := newHistory()
	h.logged = []LoggedXid{{Xid{79, noon.Add(-48 * time.Hour)}, "0000:00:00", 0, 1}, {Xid{79, noon}, "0000:01:00", 7, 1}}
	require.Equal(t, "Xid 79 at 2025-12-30T12:00:00Z", h.next(0).Reason)
	h.logged[0].Sequence = 3
	h.next(0)
	h.undrain()
	h.snapshot = nil
	require.Equal(t, Free, h.next(0).State, "not even a record that came while it was latched")
	h.logged[0].Sequence = 4
	require.Equal(t, Failed, h.next(0).State)

	h.latches = map[string]Latch{"0000:00:00.0": {Reason: "from when the driver could not name it", NextRecord: 5}}
	require.Equal(t, Failed, h.next(0).State)
}

func TestUnavailableEventLatches(t *testing.T) {
	h := newHistory()
	h.next(0, Unavailable)
	require.Contains(t, h.next(0).Reason, "unavailable")
}

func TestProgramsOwnXidsAreOnlyCounted(t *testing.T) {
	h := newHistory()
	h.next(0, 13, 31, 43, 45, 68, 13)
	h.logged = []LoggedXid{{Xid{13, h.now}, "0000:00:00", 1, 2}}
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
	require.Equal(t, Free, c.State)
	h.now = h.now.Add(time.Minute)
	require.Empty(t, h.next(0).Warnings)
}

func TestOldContainedErrorExcusesOnlyItself(t *testing.T) {
	for errors, want := range map[uint64]State{2: Free, 7: Failed} {
		h := newHistory()
		h.logged = []LoggedXid{{Xid{94, noon.Add(-time.Hour)}, "0000:00:00", 5, 2}}
		require.Equal(t, want, h.next(errors).State)
	}
}
