package nvmlx

import (
	"fmt"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

const lostReason = "the card is lost (it has fallen off the bus or stopped answering)"

// card is read in a goroutine of its own, one at a time, so that a call that blocks costs one thread and one card.
type card struct {
	index  int
	handle nvml.Device
	*caller
	answer chan sensor.Device // nil unless a read is under way
	late   bool               // that read was left behind

	fixed        sensor.Device // what does not change while the driver is loaded
	complete     bool          // no call for fixed failed in a way that may pass
	watched      bool
	core, memory ring
	health       sensor.Health // a call that fails leaves the last answer standing
}

func (c *card) ask(events *events, grain time.Duration) {
	if c.late && len(c.answer) > 0 {
		<-c.answer // its figures are too old to use
		c.answer = nil
	}
	if c.answer == nil {
		answer := make(chan sensor.Device, 1)
		c.answer, c.late = answer, false
		go func() { answer <- c.read(events, grain) }()
	}
}

// await returns the card's answer, unless a call has blocked for longer than patience.
func (c *card) await(patience time.Duration, poll <-chan time.Time) (sensor.Device, bool) {
	for {
		if since := c.since.Load(); since != nil && time.Since(*since) > patience {
			c.late = true
			return sensor.Device{}, false
		}
		select {
		case d := <-c.answer:
			c.answer = nil
			return d, true
		case <-poll:
		}
	}
}

// open reports whether the card can be read, and else says why not.
func (c *card) open() (sensor.Device, bool) {
	c.gone, c.reset = false, false
	handle := get(c.caller, "nvmlDeviceGetHandleByIndex_v2", func() (nvml.Device, nvml.Return) { return c.lib.DeviceGetHandleByIndex(c.index) })
	switch {
	case handle != nil:
		if *handle != c.handle {
			c.handle, c.complete, c.watched = *handle, false, false
			c.core, c.memory, c.health = ring{}, ring{}, sensor.Health{}
		}
		return sensor.Device{}, true
	case c.last == nvml.ERROR_NO_PERMISSION:
		return sensor.Device{Denied: true}, false
	case c.gone:
		return sensor.Device{Lost: lostReason}, false
	}
	return sensor.Device{Lost: fmt.Sprintf("the driver cannot open the card (NVML error %d)", int(c.last))}, false
}

func (c *card) read(events *events, grain time.Duration) sensor.Device {
	if d, ok := c.open(); !ok {
		return d
	}
	h, mig := c.handle, c.fixed.MIG
	c.do("nvmlDeviceGetMigMode", func() nvml.Return {
		current, _, ret := h.GetMigMode()
		if ret == nvml.SUCCESS {
			mig = current == nvml.DEVICE_MIG_ENABLE
		}
		return ret
	})
	if !c.gone && (!c.complete || mig != c.fixed.MIG) {
		c.describe(mig)
	}
	if !c.watched && c.fixed.UUID != "" {
		c.watched = events.watch(c.caller, h, c.fixed.UUID)
	}

	d := c.fixed
	d.Memory = c.readMemory(h)
	mute := c.last == nvml.ERROR_UNKNOWN
	d.Celsius = c.readTemperature()
	mute = mute && c.last == nvml.ERROR_UNKNOWN // a healthy card can fail one field this way, but not both
	d.Milliwatts = getInt(c.caller, "nvmlDeviceGetPowerUsage", h.GetPowerUsage)
	d.FanPercent = getInt(c.caller, "nvmlDeviceGetFanSpeed", h.GetFanSpeed)
	d.ClockMHz = getInt(c.caller, "nvmlDeviceGetClockInfo", func() (uint32, nvml.Return) { return h.GetClockInfo(nvml.CLOCK_GRAPHICS) })
	if mode := getInt(c.caller, "nvmlDeviceGetComputeMode", h.GetComputeMode); c.settled() {
		c.fixed.ComputeMode, d.ComputeMode = mode, mode
	}
	c.readHealth(&c.health)
	d.Health = c.health
	if d.MIG {
		d.Instances = c.readInstances()
	} else {
		c.readProcesses(h, &d.Usage)
		d.Activity = c.readActivity(grain)
	}

	switch {
	case c.gone:
		return sensor.Device{Identity: d.Identity, Lost: lostReason}
	case c.reset:
		d.Health.Recovery = int(nvml.GPU_RECOVERY_ACTION_GPU_RESET)
	case mute:
		d.Lost = "the driver fails on the card's memory and temperature"
	case d.UUID == "":
		d.Lost = "the driver does not give the card's UUID"
	}
	return d
}

func (c *caller) readMemory(h nvml.Device) *sensor.Memory {
	if m := get(c, "nvmlDeviceGetMemoryInfo_v2", h.GetMemoryInfo_v2); m != nil && m.Total > 0 {
		return &sensor.Memory{Total: m.Total, Free: m.Free, Used: &m.Used}
	}
	if m := get(c, "nvmlDeviceGetMemoryInfo", h.GetMemoryInfo); m != nil && m.Total > 0 {
		return &sensor.Memory{Total: m.Total, Free: m.Free}
	}
	return nil
}

func (c *card) readTemperature() *int {
	if t := get(c.caller, "nvmlDeviceGetTemperatureV", c.handle.GetTemperatureV().V1); t != nil {
		return new(int(t.Temperature))
	}
	return getInt(c.caller, "nvmlDeviceGetTemperature", func() (uint32, nvml.Return) { return c.handle.GetTemperature(nvml.TEMPERATURE_GPU) })
}
