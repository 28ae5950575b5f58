package worker

import "gpusensor/sensor"

// descriptions holds what was last said of each card that does not change. Both ends of the pipe keep
// one, so that it need not be said again: decoding it would be a tenth of the sensor's work.
type descriptions map[int]description

type description struct {
	sensor.Identity
	sensor.Spec
}

// shorten blanks the descriptions that the other end has, and returns the indices of their cards.
func (known descriptions) shorten(devices []sensor.Device) (same []int) {
	for i := range devices {
		d := &devices[i]
		if now := (description{d.Identity, d.Spec}); now == known[i] {
			d.Identity, d.Spec, same = sensor.Identity{}, sensor.Spec{}, append(same, i)
		} else {
			known[i] = now
		}
	}
	return same
}

func (known descriptions) restore(devices []sensor.Device, same []int) {
	for _, i := range same {
		devices[i].Identity, devices[i].Spec = known[i].Identity, known[i].Spec
	}
	for i := range devices {
		known[i] = description{devices[i].Identity, devices[i].Spec}
	}
}
