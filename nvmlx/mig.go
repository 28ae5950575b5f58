package nvmlx

import (
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// readInstances asks for the handles anew each time, since the driver reuses them after a change.
func (c *card) readInstances() []sensor.Instance {
	count := get(c.caller, "nvmlDeviceGetMaxMigDeviceCount", c.handle.GetMaxMigDeviceCount)
	if count == nil {
		return nil
	}
	var instances []sensor.Instance
	position := map[int]int{} // by GPU instance id
	for i := range *count {
		handle := get(c.caller, "nvmlDeviceGetMigDeviceHandleByIndex", func() (nvml.Device, nvml.Return) {
			return c.handle.GetMigDeviceHandleByIndex(i)
		})
		if handle == nil {
			continue // indices have gaps
		}
		h := *handle
		// Each compute instance reports the whole memory of its GPU instance, so that is counted once.
		id := get(c.caller, "nvmlDeviceGetGpuInstanceId", h.GetGpuInstanceId)
		if id == nil {
			continue
		}
		if at, seen := position[*id]; seen {
			c.readProcesses(h, &instances[at].Usage)
			continue
		}
		in := sensor.Instance{
			UUID:  getText(c.caller, "nvmlDeviceGetUUID", h.GetUUID),
			Usage: sensor.Usage{Memory: c.readMemory(h)},
		}
		c.readProcesses(h, &in.Usage)
		_, in.Profile, _ = strings.Cut(getText(c.caller, "nvmlDeviceGetName", h.GetName), "MIG ")
		if attributes := get(c.caller, "nvmlDeviceGetAttributes_v2", h.GetAttributes); attributes != nil {
			in.SMs = new(int(attributes.MultiprocessorCount))
		}
		if in.UUID != "" {
			position[*id] = len(instances)
			instances = append(instances, in)
		}
	}
	return instances
}
