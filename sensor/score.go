package sensor

import "math"

// MaxScore is what every score stays under: the weight that a load formula gives gpu_host.
const MaxScore = 5000

// Rate is the kind of arithmetic that a score goes by.
type Rate string

// The rates. The zero one is FP32 too.
const (
	FP32   Rate = "fp32"
	Tensor Rate = "tensor"
	FP64   Rate = "fp64"
)

func (p Policy) score(c *Card) *float64 {
	if len(p.Score) > 0 {
		for _, model := range []string{c.Model, ModelOf(c.Name)} {
			if score, ok := p.Score[model]; ok {
				return &score
			}
		}
	}
	return c.DefaultScore()
}

// DefaultScore blends compute and bandwidth, since FP32 alone puts an A10 above an A100 and
// bandwidth alone a V100 above an L40S.
func (c *Card) DefaultScore() *float64 {
	f := c.Figures()
	if f.TFlops == nil || f.Bandwidth == nil {
		return f.Capability
	}
	tflops := *f.TFlops
	if c.Capability != nil {
		tflops *= c.Capability.timesFP32(c.ScoreBy)
	}
	return tenths(min(math.Sqrt(tflops**f.Bandwidth), MaxScore-1))
}

// timesFP32 returns a rate as a multiple of the FP32 one, which is two operations for each core and clock.
func (c Capability) timesFP32(rate Rate) float64 {
	datacentre := c.Minor == 0 && c.Major >= 6 && c.Major <= 10
	switch {
	case rate == Tensor && c.Major >= 7:
		return float64(c.tensorOperations()) / float64(2*c.CoresPerSM())
	case rate != FP64:
		return 1
	case datacentre:
		return 1.0 / 2
	case c.Major == 3 && c.Minor >= 5:
		return 1.0 / 3
	case c.Major == 3:
		return 1.0 / 24
	case c.Major < 8:
		return 1.0 / 32
	}
	return 1.0 / 64
}

// tensorOperations returns the dense FP16 operations for each multiprocessor and clock.
func (c Capability) tensorOperations() int {
	switch {
	case c.Major == 8 && c.Minor == 0:
		return 2048
	case c.Major == 9:
		return 4096
	case c.Major == 10:
		return 8192
	}
	return 1024
}
