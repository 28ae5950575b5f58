package nvmlx

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

const (
	lostReason = "the card is lost (it has fallen off the bus or stopped answering)"
	// describeTime is how long a card's description, and what it does not support, are remembered.
	describeTime = time.Hour
)

// card is one card's state between readings. Its reads come one at a time, each in a goroutine
// of its own, so that a call that blocks costs one thread and one card.
type card struct {
	*caller
	index    int
	events   *events
	handle   nvml.Device
	watched  bool
	hadEvent atomic.Bool // an event has come since the slow figures were read

	kept      sensor.Device // the description and the slow figures; a call that fails leaves the last answer standing
	migKnown  bool
	described time.Time // zero if a call failed in a way that may pass
	refreshed time.Time // when the slow figures were read; zero if they are due
	vitals    vitals

	core, memory  ring
	crowded       bool   // the last read found several processes
	processesSeen uint64 // the driver's timestamp of the latest sample by process
}

// vitals are the codes of the calls that a working card answers at every reading.
type vitals [4]nvml.Return

var vitalNames = [...]string{"memory", "temperature", "power", "utilisation"}

func (v vitals) failing() (names []string) {
	for i, ret := range v {
		if !settled(ret) {
			names = append(names, vitalNames[i])
		}
	}
	return names
}

func (c *card) read(o Options) sensor.Device {
	c.gone, c.reset = false, false
	hadEvent := c.hadEvent.Swap(false)
	thorough := hadEvent || c.refreshed.IsZero() || time.Since(c.refreshed) >= o.MaxAge
	if thorough {
		if d, ok := c.open(); !ok {
			c.refreshed = time.Time{}
			return d
		}
	}
	// A whole card shows a change to MIG by losing its utilisation, but not the other way round.
	if thorough || c.kept.MIG {
		c.readDescription()
	}
	if thorough {
		c.refreshed = time.Now()
		c.readSlowFigures()
	}

	before := c.vitals
	d := c.readQuickFigures(o)
	if c.vitals != before && !thorough && !c.gone {
		c.refreshed = time.Time{}
		again := c.read(o)
		if again.Activity != nil && d.Activity != nil {
			again.Activity.Core, again.Activity.Memory = append(d.Activity.Core, again.Activity.Core...), append(d.Activity.Memory, again.Activity.Memory...)
		}
		return again
	}
	// Perhaps only the slow figures' calls ask for the reset.
	d = c.conclude(d)
	if d.Lost != "" || c.reset {
		c.refreshed = time.Time{}
	}
	return d
}

// open reports whether the card can be read, and else says why not.
func (c *card) open() (sensor.Device, bool) {
	handle := get(c.caller, "nvmlDeviceGetHandleByIndex_v2", func() (nvml.Device, nvml.Return) { return c.lib.DeviceGetHandleByIndex(c.index) })
	switch {
	case handle != nil:
		if *handle != c.handle {
			c.handle, c.watched, c.migKnown, c.described = *handle, false, false, time.Time{}
			c.core, c.memory, c.kept = ring{}, ring{}, sensor.Device{}
			clear(c.support)
		}
		return sensor.Device{}, true
	case c.last == nvml.ERROR_NO_PERMISSION:
		return sensor.Device{Denied: true}, false
	case c.gone:
		return sensor.Device{Lost: lostReason}, false
	}
	return sensor.Device{Lost: fmt.Sprintf("the driver cannot open the card (NVML error %d)", int(c.last))}, false
}

func (c *card) readQuickFigures(o Options) sensor.Device {
	c.readFabric()
	h, d := c.handle, c.kept
	c.vitals = vitals{
		c.outcome("memory", func() { c.readMemory(h, &d.Usage) }),
		c.outcome("temperature", func() { d.Celsius = c.readTemperature() }),
		c.outcome("power", func() { d.Milliwatts = getInt(c.caller, "nvmlDeviceGetPowerUsage", h.GetPowerUsage) }),
		nvml.ERROR_NOT_SUPPORTED,
	}
	c.ifSupported("energy", func() {
		d.Millijoules = get(c.caller, "nvmlDeviceGetTotalEnergyConsumption", h.GetTotalEnergyConsumption)
	})
	if !o.SkipClock {
		c.ifSupported("clock", func() {
			d.ClockMHz = getInt(c.caller, "nvmlDeviceGetClockInfo", func() (uint32, nvml.Return) { return h.GetClockInfo(nvml.CLOCK_GRAPHICS) })
		})
	}
	if o.Persistence {
		mode := get(c.caller, "nvmlDeviceGetPersistenceMode", h.GetPersistenceMode)
		d.Persistent = mode != nil && *mode == nvml.FEATURE_ENABLED
	}
	if d.MIG {
		d.Instances, d.ListFailed = c.readInstances()
	} else {
		c.readProcesses(h, &d.Usage)
		c.readProcessActivity(d.Processes)
		d.Activity, c.vitals[3] = c.readActivity(o.MaxSpan)
	}
	return d
}

// conclude adds what the codes of a read say of the card as a whole.
func (c *card) conclude(d sensor.Device) sensor.Device {
	d.Health.Unanswered = c.unanswered()
	switch failing := c.vitals.failing(); {
	case c.gone:
		return sensor.Device{Identity: d.Identity, Lost: lostReason}
	case c.reset:
		d.Health.Recovery = int(nvml.GPU_RECOVERY_ACTION_GPU_RESET)
	case len(failing) > 1: // a healthy card can fail one field, but dead firmware fails several
		d.Lost = "the driver fails on the card's " + strings.Join(failing[:len(failing)-1], ", ") + " and " + failing[len(failing)-1]
	case d.UUID == "":
		d.Lost = "the driver does not give the card's UUID"
	case !c.migKnown && c.vitals[3] != nvml.SUCCESS: // a card that has a utilisation is whole
		d.Lost = "the driver does not say whether the card is in MIG mode"
	}
	return d
}

func (c *caller) readMemory(h nvml.Device, u *sensor.Usage) {
	if m := get(c, "nvmlDeviceGetMemoryInfo_v2", h.GetMemoryInfo_v2); m != nil && m.Total > 0 {
		u.Memory = &sensor.Memory{Total: m.Total, Free: m.Free, Used: &m.Used}
		return
	}
	u.MemoryFailed = !settled(c.last)
	if m := get(c, "nvmlDeviceGetMemoryInfo", h.GetMemoryInfo); m != nil && m.Total > 0 {
		u.Memory = &sensor.Memory{Total: m.Total, Free: m.Free}
	}
}

func (c *card) readTemperature() *int {
	if t := get(c.caller, "nvmlDeviceGetTemperatureV", c.handle.GetTemperatureV().V1); t != nil {
		return new(int(t.Temperature))
	}
	if !c.lib.has("nvmlDeviceGetTemperature") {
		return nil // so that the code is the newer function's
	}
	return getInt(c.caller, "nvmlDeviceGetTemperature", func() (uint32, nvml.Return) { return c.handle.GetTemperature(nvml.TEMPERATURE_GPU) })
}
