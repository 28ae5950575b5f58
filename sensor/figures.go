package sensor

import "math"

// Figures are the numbers by which a job may ask for a card.
type Figures struct {
	Memory     *float64 `json:",omitempty"` // bytes, as the card is sold
	FreeMemory *float64 `json:",omitempty"` // bytes
	Capability *float64 `json:",omitempty"`
	TFlops     *float64 `json:",omitempty"` // FP32
	Bandwidth  *float64 `json:",omitempty"` // GB/s
	Score      *float64 `json:",omitempty"`
}

// Fields returns the figures in a fixed order.
func (f *Figures) Fields() [6]**float64 {
	return [...]**float64{&f.Memory, &f.FreeMemory, &f.Capability, &f.TFlops, &f.Bandwidth, &f.Score}
}

// Figures returns the card's figures, rounded as they are reported so that a request for a
// reported figure is met by the card that it came from.
func (c *Card) Figures() Figures {
	if c.Reported != nil {
		return *c.Reported
	}
	f := Figures{Score: c.Score}
	if c.Memory != nil {
		f.Memory, f.FreeMemory = new(float64(c.soldMemory())), new(float64(c.Memory.Free))
	}
	if c.Capability != nil {
		f.Capability = new(float64(10*c.Capability.Major+min(c.Capability.Minor, 9)) / 10)
	}
	if c.Cores != nil && c.MaxClockMHz != nil {
		f.TFlops = tenths(2 * float64(*c.Cores) * float64(*c.MaxClockMHz) / 1e6)
	}
	if c.MemBusBits != nil && c.MaxMemClockMHz != nil {
		// NVML's memory clock is half the data rate for GDDR and HBM alike.
		f.Bandwidth = tenths(2 * float64(*c.MaxMemClockMHz) * float64(*c.MemBusBits) / 8 / 1e3)
	}
	return f
}

// soldMemory adds back the sixteenth that ECC takes, and rounds up to a whole GiB.
func (d *Device) soldMemory() uint64 {
	bytes := d.Memory.Total
	// A driver that counts ECC's part as its own reserve gives the full size already.
	if d.ECC != nil && *d.ECC && d.keepsECCInMemory() && bytes%(4*Gibibyte) != 0 {
		bytes += bytes / 15
	}
	return (bytes + Gibibyte - 1) / Gibibyte * Gibibyte
}

// keepsECCInMemory is true of GDDR up to GDDR6. HBM has a wide bus, and like Blackwell's GDDR7 has room of its own for ECC.
func (d *Device) keepsECCInMemory() bool {
	switch cc := d.Capability; {
	case cc != nil && cc.Major >= 10:
		return false
	case d.MemBusBits != nil:
		return *d.MemBusBits < 1024
	default:
		return cc != nil && (cc.Major < 6 || cc.Minor != 0)
	}
}

// Meets reports whether f reaches each figure that is set in least.
func (f Figures) Meets(least Figures) bool {
	have := f.Fields()
	for i, want := range least.Fields() {
		if *want != nil && (*have[i] == nil || **have[i] < **want) {
			return false
		}
	}
	return true
}

// Largest returns, figure by figure, the most that any of the cards has.
func Largest(cards []*Card) (most Figures) {
	for _, c := range cards {
		f := c.Figures()
		theirs := f.Fields()
		for i, ours := range most.Fields() {
			if *ours == nil || *theirs[i] != nil && **theirs[i] > **ours {
				*ours = *theirs[i]
			}
		}
	}
	return most
}

// CoresPerSM returns the FP32 cores in one multiprocessor.
func (c Capability) CoresPerSM() int {
	switch {
	case c.Major == 3:
		return 192
	case c.Major == 7, c.Minor == 0 && (c.Major == 6 || c.Major == 8):
		return 64
	}
	return 128
}

// SMs returns the number of multiprocessors, which NVML does not give for a whole card.
func (d *Device) SMs() *int {
	if d.Cores == nil || d.Capability == nil {
		return nil
	}
	return new(*d.Cores / d.Capability.CoresPerSM())
}

func tenths(x float64) *float64 { return new(math.Round(x*10) / 10) }
