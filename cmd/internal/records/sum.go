package records

import (
	"math"
)

// Mean is an average of percentages, each of which has held for some time.
type Mean struct {
	Sum     float64 `json:"sum"`
	Seconds float64 `json:"seconds"`
}

// Add leaves out a percentage that is not known.
func (m *Mean) Add(percent *float64, seconds float64) {
	if percent != nil {
		m.Sum, m.Seconds = m.Sum+*percent*seconds, m.Seconds+seconds
	}
}

// Percent is 0 only if there was no work at all.
func (m Mean) Percent() *float64 {
	switch {
	case m.Seconds <= 0:
		return nil
	case m.Sum == 0:
		return new(0.0)
	}
	return new(min(max(Round(m.Sum/m.Seconds, 2), 0.01), 100))
}

// Round keeps so many decimals.
func Round(x float64, decimals int) float64 {
	return math.Round(x*math.Pow10(decimals)) / math.Pow10(decimals)
}

// amount is a total of figures that may each be unknown.
type amount struct {
	Sum   float64 `json:"sum"`
	Known bool    `json:"known"`
}

func (a *amount) Add(x *float64, factor float64) {
	if x != nil {
		a.Sum, a.Known = a.Sum+*x*factor, true
	}
}

func (a amount) total() *float64 {
	if !a.Known {
		return nil
	}
	return new(Round(a.Sum, 3))
}

// Sum adds up Figures, leaving out what is not known.
type Sum struct {
	GPUSeconds float64 `json:"gpu_seconds"`
	Core       Mean    `json:"core"`
	Memory     Mean    `json:"memory"`
	PeakBytes  *uint64 `json:"peak_bytes,omitempty"`
	Joules     amount  `json:"joules"`
	Idle       amount  `json:"idle"`
}

// Add counts a part of f, from 0 to 1.
func (s *Sum) Add(f *Figures, part float64) {
	s.GPUSeconds += f.GPUSeconds * part
	s.Core.Add(f.Util, f.GPUSeconds*part)
	s.Memory.Add(f.MemUtil, f.GPUSeconds*part)
	s.Joules.Add(f.Joules, part)
	s.Idle.Add(f.IdleSeconds, part)
	s.NotePeak(f.PeakBytes)
}

// NotePeak raises the peak.
func (s *Sum) NotePeak(bytes *uint64) {
	if bytes != nil && (s.PeakBytes == nil || *bytes > *s.PeakBytes) {
		s.PeakBytes = new(*bytes)
	}
}

// Figures returns the totals and the means.
func (s *Sum) Figures() Figures {
	return Figures{Round(s.GPUSeconds, 3), s.Core.Percent(), s.Memory.Percent(), s.PeakBytes, s.Joules.total(), s.Idle.total()}
}
