package nvmlx

import (
	"fmt"
	"maps"
	"regexp"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// superchip matches Grace systems, whose memory the operating system manages, on drivers too old to say so.
var superchip = regexp.MustCompile(`\bG[HB][0-9]+\b`)

// readDescription looks at the MIG mode, and describes the card if that is new or the description is due.
func (c *card) readDescription() {
	mig := c.kept.MIG
	ret := c.outcome("MIG mode", func() {
		c.do("nvmlDeviceGetMigMode", func() nvml.Return {
			current, _, ret := c.handle.GetMigMode()
			if ret == nvml.SUCCESS {
				mig = current == nvml.DEVICE_MIG_ENABLE
			}
			return ret
		})
	})
	c.migKnown = c.migKnown || settled(ret)
	if mig != c.kept.MIG || !c.described.IsZero() && time.Since(c.described) > describeTime {
		c.described, c.refreshed = time.Time{}, time.Time{}
		if mig {
			c.kept.ComputeMode = nil // each instance has its own
		}
		maps.DeleteFunc(c.support, func(_ string, s support) bool { return s == unsupported || mig != c.kept.MIG })
	}
	if !c.gone && c.described.IsZero() {
		c.describe(mig)
	}
	if !c.watched && c.kept.UUID != "" {
		c.watched = c.events.watch(c)
	}
}

// describe reads what seldom or never changes while the driver is loaded.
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
	complete := true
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
		func() { d.Minor = getInt(c.caller, "nvmlDeviceGetMinorNumber", h.GetMinorNumber) },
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
			d.Display = get(c.caller, "nvmlDeviceGetDisplayActive", func() (bool, nvml.Return) {
				active, ret := h.GetDisplayActive()
				return active == nvml.FEATURE_ENABLED, ret
			})
		},
		func() {
			d.SystemMemory = get(c.caller, "nvmlDeviceGetNumaNodeId", h.GetNumaNodeId) != nil || superchip.MatchString(d.Name)
		},
	} {
		step()
		complete = complete && settled(c.last)
	}
	if !c.gone {
		c.kept.Identity, c.kept.Spec = d.Identity, d.Spec
	}
	if complete {
		c.described = time.Now()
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
