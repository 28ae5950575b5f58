package nvmlx

import (
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// readProcesses merges the three lists of the driver. go-nvml calls the newest version of each
// function that the library has, so that is the one to check for.
func (c *caller) readProcesses(h nvml.Device, u *sensor.Usage) {
	seen := map[uint32]bool{}
	add := func(symbol string, call func() ([]nvml.ProcessInfo, nvml.Return), graphics bool) bool {
		for _, version := range []string{"_v3", "_v2"} {
			if c.lib.has(symbol + version) {
				symbol += version
				break
			}
		}
		infos := get(c, symbol, call)
		if infos == nil {
			return false
		}
		for _, info := range *infos {
			if seen[info.Pid] {
				continue
			}
			seen[info.Pid] = true
			p := sensor.Process{PID: int(info.Pid), Graphics: graphics}
			if info.UsedGpuMemory != math.MaxUint64 {
				p.Bytes = &info.UsedGpuMemory
			}
			u.Processes = append(u.Processes, p)
		}
		return true
	}
	u.Listed = add("nvmlDeviceGetComputeRunningProcesses", h.GetComputeRunningProcesses, false)
	u.ListFailed = !c.settled()
	add("nvmlDeviceGetMPSComputeRunningProcesses", h.GetMPSComputeRunningProcesses, false)
	add("nvmlDeviceGetGraphicsRunningProcesses", h.GetGraphicsRunningProcesses, true)
}
