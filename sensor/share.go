package sensor

import (
	"fmt"
)

func (c *Card) sharedBytes() (sum uint64) {
	for _, h := range c.Holders {
		sum += h.ShareBytes
	}
	return sum
}

func (c *Card) warnOfOverruns() {
	used := map[string]uint64{}
	for _, p := range c.Processes {
		if p.Bytes != nil {
			used[p.Job] += *p.Bytes
		}
	}
	for _, h := range c.Holders {
		if used[h.Job] > h.ShareBytes {
			c.Warnings = append(c.Warnings, fmt.Sprintf("job %s uses %d MiB, above its share of %d MiB",
				h.Job, used[h.Job]/Mebibyte, h.ShareBytes/Mebibyte))
		}
	}
}

// shareable reports whether the card could ever hold shares. In exclusive mode a second job would fail to start.
func (c *Card) shareable(p Policy) bool {
	return p.Share && !c.MIG && c.Memory != nil && !c.inMode(modeExclusive)
}

func (c *Card) room(p Policy) (bytes uint64, spots int) {
	if !c.Shareable || c.Stranger || len(c.Holders) >= p.MaxShares || c.State != Free && c.State != Shared {
		return 0, 0
	}
	return c.Memory.Total - min(c.sharedBytes(), c.Memory.Total), p.MaxShares - len(c.Holders)
}
