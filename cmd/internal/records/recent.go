package records

import (
	"math"
	"path/filepath"
	"time"

	"github.com/segmentio/encoding/json"
)

// halfLives is how far back use is read. What is older would count for less than a 250th.
const halfLives = 8

// RecentUse returns each user's GPU-hours, running jobs included, each hour halved for each half-life since.
// With rates, an hour counts by its model's rate over the mean rate; that of a model with none counts as it is.
func (f *Folder) RecentUse(now time.Time, halfLife time.Duration) (map[string]float64, error) {
	rates := f.Rates
	var mean float64
	for _, rate := range rates {
		mean += float64(rate) / float64(len(rates))
	}
	hours, since := map[string]float64{}, now.Add(-halfLives*halfLife)
	err := f.Each(since, "", func(r *Record) {
		if r.End.Before(since) {
			return
		}
		// This is the mean of the weight from the record's start to its end.
		weight := math.Exp2(-max(now.Sub(r.End).Seconds(), 0) / halfLife.Seconds())
		if length := math.Ln2 * r.End.Sub(r.Start).Seconds() / halfLife.Seconds(); length > 0 {
			weight *= -math.Expm1(-length) / length
		}
		for i := range r.GPUs {
			factor := 1.0
			if rate, has := rates[r.GPUs[i].Model]; has && mean > 0 {
				factor = float64(rate) / mean
			}
			hours[r.Owner] += r.GPUs[i].GPUSeconds / 3600 * weight * factor
		}
	})
	return hours, err
}

// Running returns what the hosts last said of their running jobs.
func (f *Folder) Running() (all []Record, err error) {
	dirs, err := f.hosts("")
	for i := 0; err == nil && i < len(dirs); i++ {
		err = f.eachLine(filepath.Join(dirs[i], RunningFile), func(line []byte) bool {
			var r Record
			ok := json.Unmarshal(line, &r) == nil && r.Valid()
			if ok {
				all = append(all, r)
			}
			return ok
		})
	}
	return all, err
}
