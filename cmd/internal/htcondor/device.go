package htcondor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpusensor/sensor"
)

var (
	attributeName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	notInID       = regexp.MustCompile(`[^A-Za-z0-9/-]`)
)

// device is what HTCondor hands to a job: a whole card or a MIG instance.
type device struct {
	card     *sensor.Card
	instance *sensor.Instance
}

// devicesOf lists the cards that can be read, best first, since the startd hands out the first that matches.
func devicesOf(cards []sensor.Card) (devices []device) {
	for i := range cards {
		c := &cards[i]
		for j := range c.Instances {
			devices = append(devices, device{c, &c.Instances[j]})
		}
		if !c.MIG && c.UUID != "" && c.Lost == "" {
			devices = append(devices, device{card: c})
		}
	}
	slices.SortStableFunc(devices, func(a, b device) int {
		rank := func(d device) float64 { return *cmp.Or(d.figures().Score, new(0.0)) }
		size := func(d device) uint64 { return cmp.Or(d.usage().Memory, &sensor.Memory{}).Total }
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(size(b), size(a)))
	})
	return devices
}

func (d device) uuid() string {
	if d.instance != nil {
		return notInID.ReplaceAllString(d.instance.UUID, "_")
	}
	return notInID.ReplaceAllString(d.card.UUID, "_")
}

func (d device) id(form idForm, prefix string) string {
	switch uuid := d.uuid(); {
	case d.instance != nil, form == fullUUID:
		return uuid
	case form == byIndex:
		return prefix + strconv.Itoa(d.card.Index)
	default:
		return uuid[:min(len(uuid), len("GPU-01234567"))]
	}
}

func (d device) usage() sensor.Usage {
	if d.instance != nil {
		return d.instance.Usage
	}
	return d.card.Usage
}

func (d device) state() sensor.State {
	if d.instance != nil {
		return d.instance.State
	}
	return d.card.State
}

// usable reports whether the device may be matched. Who is on it is the startd's own business.
func (d device) usable() bool {
	return !slices.Contains([]sensor.State{sensor.Failed, sensor.Drained, sensor.Unknown}, d.state())
}

// in reports whether a list of indices and UUIDs, which may be cut short, names the device.
func (d device) in(list []string) bool {
	return slices.ContainsFunc(list, func(item string) bool {
		return item == strconv.Itoa(d.card.Index) || len(item) > len("GPU-") && (strings.HasPrefix(d.uuid(), item) || strings.HasPrefix(d.card.UUID, item))
	})
}

func (d device) computeUnits() *int {
	if d.instance != nil {
		return d.instance.SMs
	}
	return d.card.SMs()
}

// figures scales an instance by its part of the card: multiprocessors for compute, memory for bandwidth.
func (d device) figures() sensor.Figures {
	if d.instance == nil {
		return d.card.Figures()
	}
	part := *d.card
	part.Cores, part.MemBusBits = nil, nil
	if d.instance.SMs != nil && part.Capability != nil {
		part.Cores = new(*d.instance.SMs * part.Capability.CoresPerSM())
	}
	if mine, all := d.instance.Memory, d.card.Memory; mine != nil && all != nil && d.card.MemBusBits != nil {
		part.MemBusBits = new(int(uint64(*d.card.MemBusBits) * mine.Total / all.Total))
	}
	part.Score = part.DefaultScore()
	return part.Figures()
}

// properties returns what -properties prints, and with extra what -extra adds.
func (d device) properties(driver sensor.Driver, extra bool) ad {
	c, f, a := d.card, d.figures(), ad{}
	a.set("DeviceName", text(c.Name))
	if d.instance != nil {
		a.set("DeviceName", text(c.Name+" MIG "+d.instance.Profile))
	}
	a.set("DeviceUuid", text(strings.TrimPrefix(d.uuid(), "GPU-"))) // the starter puts the prefix back
	a.set("DevicePciBusId", text(strings.ToUpper(c.BusID)))
	a.set("Capability", fixed(f.Capability, 1))
	a.set("ECCEnabled", boolean(c.ECC != nil && *c.ECC))
	if m := d.usage().Memory; m != nil {
		a.set("GlobalMemoryMb", mebibytes(m.Total))
	}
	if v := driver.CUDA; v != nil {
		a.set("DriverVersion", literal(fmt.Sprintf("%d.%d", *v/1000, *v%100)))
	}
	a.set("MaxSupportedVersion", integer(driver.CUDA))
	a.set("NvidiaDriver", text(driver.Version))

	a.set("Model", text(c.Model))
	a.set("Score", fixed(f.Score, 1))
	a.set("TFlops", fixed(f.TFlops, 1))
	a.set("MemoryBandwidthGBs", fixed(f.Bandwidth, 1))
	if extra {
		a.set("ClockMhz", fixed(c.MaxClockMHz, 2))
		a.set("ComputeUnits", integer(d.computeUnits()))
		if c.Capability != nil {
			a.set("CoresPerCU", integer(new(c.Capability.CoresPerSM())))
		}
	}
	return a
}

// dynamic returns what -dynamic adds. The card's sensors say nothing of one instance.
func (d device) dynamic() ad {
	a := ad{}
	if c := d.card; d.instance == nil {
		a.set("FanSpeedPct", integer(c.FanPercent))
		a.set("PowerUsage_mw", integer(c.Milliwatts))
		a.set("DieTempC", integer(c.Celsius))
		a.set("EccErrorsSingleBit", integer(c.Health.CorrectedECC))
		a.set("EccErrorsDoubleBit", integer(c.Health.UncorrectedECC))
	}
	return a
}
