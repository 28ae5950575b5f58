package spool

import (
	"testing"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/test/rig"
)

// BenchmarkJobsEnd searches for a run's processes on a host that has 8,000 others.
func BenchmarkJobsEnd(b *testing.B) {
	for range 8000 {
		rig.Process(b, "other")
	}
	first, _ := proc.ReadStat(rig.Process(b, "other").Pid)
	search := func(mark proc.Mark) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				h := holding{Holding: state.Holding{Groups: []uint32{20000}, Since: first.Started, Mark: mark}}
				h.findSurvivors("/spool", nil)
			}
		}
	}
	b.Run("since its start", search(proc.NewMark(0)))
	b.Run("once the ids may have come round", search(proc.Mark{}))
}
