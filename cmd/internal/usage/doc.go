// Package usage measures what jobs do with their cards and what befalls the cards, keeps both in
// the cell's records, and reads and sums those.
//
// In the sensor, a Recorder's meter works in memory. Its ledger saves that to state_dir, and its
// courier carries finished lines on to records_dir. Each of the last two has a goroutine, so no disk holds up the sensor.
package usage
