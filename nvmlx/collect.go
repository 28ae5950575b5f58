package nvmlx

import (
	"fmt"
	"time"

	"gpusensor/sensor"
)

// lane keeps a card that is slow or stuck from holding up the others.
type lane struct {
	card  *card
	began time.Time // zero unless a read is under way
	// late is set while the card is left behind. It is still read, but not waited for, until a read is quick enough.
	late bool
	// started is set once a read has ended. Without persistence mode, the first has to start the card.
	started bool
}

type answer struct {
	lane   *lane
	device sensor.Device
	took   time.Duration
}

// collect reads the cards side by side. Those that take too long are left behind, provided that
// another has answered. If none does, it is the driver that hangs, and so does collect.
func (r *Reader) collect(lanes []*lane, began time.Time, o Options) []sensor.Device {
	for len(r.answers) > 0 {
		a := <-r.answers // from a late card, and too old to use
		a.lane.began, a.lane.late, a.lane.started = time.Time{}, a.took > o.CardTimeout, true
	}
	devices := make([]sensor.Device, len(lanes))
	awaited := map[*lane]bool{}
	for i, l := range lanes {
		devices[i] = sensor.Device{Index: i, Lost: fmt.Sprintf("a driver call for this card hangs, or the card takes more than %v to read", o.CardTimeout)}
		if !l.late {
			awaited[l] = true
		}
		if l.began.IsZero() {
			l.began = time.Now()
			options := o
			if l.late {
				options.MaxAge = 0 // a late card is read in full, or it would pass a quick read and fail the next full one
			}
			go func(began time.Time) { r.answers <- answer{l, l.card.read(options), time.Since(began)} }(l.began)
		}
	}

	var deadline <-chan time.Time
	for len(awaited) > 0 {
		select {
		case a := <-r.answers:
			a.lane.began, a.lane.started = time.Time{}, true
			if !awaited[a.lane] {
				a.lane.late = a.took > o.CardTimeout
				continue
			}
			delete(awaited, a.lane)
			a.device.Index = a.lane.card.index
			devices[a.device.Index] = a.device
			if deadline == nil { // where the whole driver is slow, the others are about to answer too
				deadline = time.After(max(o.CardTimeout-time.Since(began), time.Since(began)/4))
			}
		case <-deadline:
			for l := range awaited {
				l.late = true
			}
			return devices
		}
	}
	return devices
}
