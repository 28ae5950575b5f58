package nvmlx

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

const lostReason = "the card is lost (it has fallen off the bus or stopped answering)"

// superchip matches Grace systems, whose memory the operating system manages, on drivers too old to say so.
var superchip = regexp.MustCompile(`\bG[HB][0-9]+\b`)

// card is read in a goroutine of its own, one at a time, so that a call that blocks costs one thread and one card.
type card struct {
	handle nvml.Device
	*caller
	answer chan sensor.Device // nil unless a read is under way
	late   bool               // that read was left behind

	fixed        sensor.Device // what does not change while the driver is loaded
	complete     bool          // no call for fixed failed in a way that may pass
	watched      bool
	core, memory ring
}

func (c *card) ask(events nvml.EventSet, grain time.Duration) {
	if c.late && len(c.answer) > 0 {
		c.answer = nil // its figures are too old to use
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

func (c *card) read(events nvml.EventSet, grain time.Duration) sensor.Device {
	h := c.handle
	c.gone, c.reset = false, false
	mig := false
	c.do("nvmlDeviceGetMigMode", func() nvml.Return {
		current, _, ret := h.GetMigMode()
		mig = ret == nvml.SUCCESS && current == nvml.DEVICE_MIG_ENABLE
		return ret
	})
	if !c.gone && (!c.complete || mig != c.fixed.MIG) {
		c.describe(mig)
	}
	if events != nil && !c.watched {
		c.do("nvmlDeviceRegisterEvents", func() nvml.Return { return h.RegisterEvents(nvml.EventTypeXidCriticalError, events) })
		c.watched = c.settled()
	}

	d := c.fixed
	d.Memory = c.readMemory(h)
	mute := c.last == nvml.ERROR_UNKNOWN
	d.Celsius = c.readTemperature()
	mute = mute && c.last == nvml.ERROR_UNKNOWN // a healthy card can fail one field this way, but not both
	d.Milliwatts = getInt(c.caller, "nvmlDeviceGetPowerUsage", h.GetPowerUsage)
	d.FanPercent = getInt(c.caller, "nvmlDeviceGetFanSpeed", h.GetFanSpeed)
	d.ClockMHz = getInt(c.caller, "nvmlDeviceGetClockInfo", func() (uint32, nvml.Return) { return h.GetClockInfo(nvml.CLOCK_GRAPHICS) })
	d.ComputeMode = getInt(c.caller, "nvmlDeviceGetComputeMode", h.GetComputeMode)
	d.Health = c.readHealth()
	if d.MIG {
		d.Instances = c.readInstances()
	} else {
		d.Processes, d.Listed = c.readProcesses(h)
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

// settled reports whether asking the last question again would get the same answer.
func (c *caller) settled() bool {
	return c.last == nvml.SUCCESS || c.last == nvml.ERROR_NOT_SUPPORTED ||
		c.last == nvml.ERROR_FUNCTION_NOT_FOUND || c.last == nvml.ERROR_NO_PERMISSION
}

func (c *card) describe(mig bool) {
	h, d := c.handle, sensor.Device{Identity: sensor.Identity{MIG: mig}}
	figure := func(symbol string, call func() (uint32, nvml.Return)) *int {
		if value := getInt(c.caller, symbol, call); value != nil && *value > 0 {
			return value
		}
		return nil
	}
	maxClock := func(clock nvml.ClockType) *int {
		return figure("nvmlDeviceGetMaxClockInfo", func() (uint32, nvml.Return) { return h.GetMaxClockInfo(clock) })
	}
	c.complete = true
	for _, step := range []func(){
		func() { d.UUID = getText(c.caller, "nvmlDeviceGetUUID", h.GetUUID) },
		func() { d.Name = getText(c.caller, "nvmlDeviceGetName", h.GetName) },
		func() {
			if pci := get(c.caller, "nvmlDeviceGetPciInfo_v3", h.GetPciInfo); pci != nil {
				d.BusID = busID(pci)
			}
		},
		func() {
			d.Capability = get(c.caller, "nvmlDeviceGetCudaComputeCapability", func() (sensor.Capability, nvml.Return) {
				major, minor, ret := h.GetCudaComputeCapability()
				return sensor.Capability{Major: major, Minor: minor}, ret
			})
		},
		func() {
			d.Cores = figure("nvmlDeviceGetNumGpuCores", func() (uint32, nvml.Return) {
				cores, ret := h.GetNumGpuCores()
				return uint32(cores), ret
			})
		},
		func() { d.MaxClockMHz = maxClock(nvml.CLOCK_SM) },
		func() { d.MaxMemClockMHz = maxClock(nvml.CLOCK_MEM) },
		func() { d.MemBusBits = figure("nvmlDeviceGetMemoryBusWidth", h.GetMemoryBusWidth) },
		func() {
			d.ECC = get(c.caller, "nvmlDeviceGetEccMode", func() (bool, nvml.Return) {
				current, _, ret := h.GetEccMode()
				return current == nvml.FEATURE_ENABLED, ret
			})
		},
		func() {
			d.SystemMemory = get(c.caller, "nvmlDeviceGetNumaNodeId", h.GetNumaNodeId) != nil || superchip.MatchString(d.Name)
		},
	} {
		step()
		c.complete = c.complete && c.settled()
	}
	if !c.gone {
		c.fixed = d
	}
}

func busID(pci *nvml.PciInfo) string {
	var text []byte
	for _, b := range pci.BusId {
		if b == 0 {
			break
		}
		text = append(text, byte(b))
	}
	if len(text) == 0 {
		return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
	}
	return sensor.CanonicalBusID(string(text))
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

func (c *card) readHealth() (health sensor.Health) {
	h := c.handle
	eccCount := func(kind nvml.MemoryErrorType) *uint64 {
		return get(c.caller, "nvmlDeviceGetTotalEccErrors", func() (uint64, nvml.Return) { return h.GetTotalEccErrors(kind, nvml.VOLATILE_ECC) })
	}
	health.CorrectedECC = eccCount(nvml.MEMORY_ERROR_TYPE_CORRECTED)
	health.UncorrectedECC = eccCount(nvml.MEMORY_ERROR_TYPE_UNCORRECTED)
	c.do("nvmlDeviceGetRemappedRows", func() nvml.Return {
		_, _, pending, failed, ret := h.GetRemappedRows()
		if ret == nvml.SUCCESS {
			health.RemapPending, health.RemapFailed = pending, failed
		}
		return ret
	})
	if pending := get(c.caller, "nvmlDeviceGetRetiredPagesPendingStatus", h.GetRetiredPagesPendingStatus); pending != nil {
		health.RetirePending = *pending == nvml.FEATURE_ENABLED
	}
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	if c.do("nvmlDeviceGetFieldValues", func() nvml.Return { return h.GetFieldValues(fields) }) &&
		nvml.Return(fields[0].NvmlReturn) == nvml.SUCCESS {
		health.Recovery = int(binary.NativeEndian.Uint32(fields[0].Value[:]))
	}
	reasons := get(c.caller, "nvmlDeviceGetCurrentClocksEventReasons", h.GetCurrentClocksEventReasons)
	if reasons == nil {
		reasons = get(c.caller, "nvmlDeviceGetCurrentClocksThrottleReasons", h.GetCurrentClocksThrottleReasons)
	}
	if reasons != nil {
		health.ClockReasons = *reasons
	}
	return health
}
