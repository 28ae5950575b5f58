package nvmlx

import (
	"fmt"
	"regexp"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// superchip matches Grace systems, whose memory the operating system manages, on drivers too old to say so.
var superchip = regexp.MustCompile(`\bG[HB][0-9]+\b`)

// describe reads what does not change while the driver is loaded.
func (c *card) describe(mig bool) {
	h, d := c.handle, sensor.Device{Identity: sensor.Identity{MIG: mig}, ComputeMode: c.fixed.ComputeMode}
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
