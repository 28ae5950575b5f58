// Package meter measures what jobs do with their cards, and what befalls the cards.
//
// A Recorder works in memory. Its saver writes that to state_dir, and its copier takes finished lines
// on to records_dir. Each of the two has a goroutine, so no disk holds up the sensor.
package meter
