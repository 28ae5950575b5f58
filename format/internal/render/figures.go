package render

import (
	"math"

	"gpusensor/sensor"
)

// MemTotal is in bytes, and "" if unknown.
func MemTotal(c *sensor.Card) string { return Whole(BytesOf(c.Memory).Total) }

// MemFree is in bytes, and "" if unknown.
func MemFree(c *sensor.Card) string { return Whole(BytesOf(c.Memory).Free) }

// MemUsed leaves out the driver's reserve.
func MemUsed(c *sensor.Card) string { return Whole(BytesOf(c.Memory).Used) }

// MemoryBytes is a memory of which each figure may be unknown.
type MemoryBytes struct {
	Total *uint64 `json:"memory_total_bytes,omitempty"`
	Used  *uint64 `json:"memory_used_bytes,omitempty"`
	Free  *uint64 `json:"memory_free_bytes,omitempty"`
}

// BytesOf takes nil for a memory of which nothing is known.
func BytesOf(m *sensor.Memory) MemoryBytes {
	if m == nil {
		return MemoryBytes{}
	}
	return MemoryBytes{&m.Total, m.Used, &m.Free}
}

// Watts returns the power draw.
func Watts(c *sensor.Card) *float64 { return Scaled(c.Milliwatts, 1000) }

// ComputeProcesses returns nil if the driver lists none of them.
func ComputeProcesses(c *sensor.Card) *int {
	count, listed := 0, false
	add := func(u sensor.Usage) {
		listed = listed || u.Listed
		for _, p := range u.Processes {
			if !p.Graphics || p.AlsoComputes {
				count++
			}
		}
	}
	add(c.Usage)
	for _, in := range c.Instances {
		add(in.Usage)
	}
	if !listed {
		return nil
	}
	return &count
}

// Rounded writes the nearest whole number, or "" for nil.
func Rounded(x *float64) string {
	if x == nil {
		return ""
	}
	return Decimal(new(math.Round(*x)))
}

// IdleCards returns nil for a snapshot from anything but a sensor that has watched the jobs.
func IdleCards(s *sensor.Snapshot) *int {
	count := 0
	for i := range s.Cards {
		switch idle := s.Cards[i].Idle(); {
		case idle == nil:
			return nil
		case *idle > 0:
			count++
		}
	}
	return &count
}
