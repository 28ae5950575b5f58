package meter

import (
	"math"
	"slices"

	"gpusensor/cmd/internal/records"
)

// curve is a job's utilisation over time. When it is full, its steps double.
type curve struct {
	Step   float64        `json:"step"` // seconds
	Points []records.Mean `json:"points,omitempty"`
}

// add spreads a percentage over a stretch, in seconds since the job's start.
func (c *curve) add(percent *float64, from, to float64) {
	if percent == nil {
		return
	}
	for to > c.Step*records.MostPoints {
		var halved []records.Mean
		for pair := range slices.Chunk(c.Points, 2) {
			var both records.Mean
			for _, p := range pair {
				both.Sum, both.Seconds = both.Sum+p.Sum, both.Seconds+p.Seconds
			}
			halved = append(halved, both)
		}
		c.Step, c.Points = 2*c.Step, halved
	}
	for i := int(max(from, 0) / c.Step); float64(i)*c.Step < to; i++ {
		for len(c.Points) <= i {
			c.Points = append(c.Points, records.Mean{})
		}
		c.Points[i].Add(percent, min(to, float64(i+1)*c.Step)-max(from, float64(i)*c.Step))
	}
}

func (c *curve) percentages() (all []int) {
	for _, p := range c.Points {
		if percent := p.Percent(); percent == nil {
			all = append(all, -1)
		} else {
			all = append(all, int(math.Round(*percent)))
		}
	}
	return all
}
