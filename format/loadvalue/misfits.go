package loadvalue

import (
	"fmt"
	"slices"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
)

// MisfitsName is the load value that names the cards which are probably not meant for jobs, as UUID:WHY joined by ";".
// It is for setup alone, and needs no complex.
const MisfitsName = "gpu_misfits"

// weakFactor lies beyond the gap between a T4 and an A100, and well short of that between a display card and either.
const weakFactor = 6

func misfits(s *sensor.Snapshot) string {
	var found []string
	for i := range s.Cards {
		c := &s.Cards[i]
		why := ""
		if drivesDisplay(c) {
			why = "drives a display"
		} else if at := slices.IndexFunc(s.Cards, func(other sensor.Card) bool { return dwarfs(&other, c) }); at >= 0 {
			why = "is much weaker than the " + s.Cards[at].Model + " beside it"
		}
		if why != "" && c.UUID != "" {
			found = append(found, fmt.Sprintf("%s:gpu %d (%s) %s", render.Word(c.UUID), c.Index, c.Model, why))
		}
	}
	return joinWithin(found, ";")
}

// drivesDisplay goes by processes only where the driver does not say, since an X server may open cards that it does not use.
func drivesDisplay(c *sensor.Card) bool {
	if c.Display != nil {
		return *c.Display
	}
	return slices.ContainsFunc(c.Processes, func(p sensor.Process) bool { return p.Graphics && p.Job == "" && !p.Stray })
}

// dwarfs goes by memory where the driver gives too little for a score, as in MIG mode.
func dwarfs(big, small *sensor.Card) bool {
	scored := func(c *sensor.Card) bool { return c.Figures().TFlops != nil && c.Figures().Bandwidth != nil }
	if scored(big) && scored(small) {
		return *big.Score > weakFactor**small.Score
	}
	return big.Memory != nil && small.Memory != nil && big.Memory.Total > weakFactor*small.Memory.Total
}
