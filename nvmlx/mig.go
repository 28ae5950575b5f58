package nvmlx

import (
	"cmp"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// readInstances asks for the handles anew each time, since the driver reuses them after a change.
func (c *card) readInstances() (instances []sensor.Instance, missed bool) {
	count := get(c.caller, "nvmlDeviceGetMaxMigDeviceCount", c.handle.GetMaxMigDeviceCount)
	if count == nil {
		return nil, true
	}
	position := map[int]int{} // by GPU instance id
	for i := range *count {
		handle := get(c.caller, "nvmlDeviceGetMigDeviceHandleByIndex", func() (nvml.Device, nvml.Return) {
			return c.handle.GetMigDeviceHandleByIndex(i)
		})
		if handle == nil {
			missed = missed || c.last != nvml.ERROR_NOT_FOUND // indices have gaps
			continue
		}
		id := get(c.caller, "nvmlDeviceGetGpuInstanceId", (*handle).GetGpuInstanceId)
		in := c.describeInstance(*handle)
		if id == nil || in.UUID == "" {
			missed = true
			continue
		}
		in.ID = *id
		// Each compute instance reports the whole memory of its GPU instance, so that is counted once.
		at, seen := position[*id]
		switch {
		case !seen:
			c.readMemory(*handle, &in.Usage)
			at, position[*id], instances = len(instances), len(instances), append(instances, in)
		case *cmp.Or(in.SMs, new(0)) > *cmp.Or(instances[at].SMs, new(0)):
			in.Usage = instances[at].Usage
			instances[at] = in
		}
		c.readProcesses(*handle, &instances[at].Usage)
	}
	// A compute instance that could not be read may lie in any of them, with processes of its own.
	for i := range instances {
		instances[i].ListFailed = instances[i].ListFailed || missed
	}
	return instances, missed
}

func (c *caller) describeInstance(h nvml.Device) sensor.Instance {
	in := sensor.Instance{UUID: getText(c, "nvmlDeviceGetUUID", h.GetUUID)}
	_, in.Profile, _ = strings.Cut(getText(c, "nvmlDeviceGetName", h.GetName), "MIG ")
	if attributes := get(c, "nvmlDeviceGetAttributes_v2", h.GetAttributes); attributes != nil {
		in.SMs = new(int(attributes.MultiprocessorCount))
	}
	return in
}
