package nvmlx

import (
	"math"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// readProcesses adds the driver's three lists to u.
func (c *caller) readProcesses(h nvml.Device, u *sensor.Usage) {
	for _, list := range []string{"Compute", "MPSCompute", "Graphics"} {
		symbol := c.lib.processFunction("nvmlDeviceGet" + list + "RunningProcesses")
		var infos *[]nvml.ProcessInfo
		c.ifSupported(symbol, func() {
			infos = get(c, symbol, func() ([]nvml.ProcessInfo, nvml.Return) { return c.listProcesses(symbol, h) })
		})
		if infos == nil {
			u.ListFailed = u.ListFailed || c.support[symbol] != unsupported
			continue
		}
		u.Listed = u.Listed || list == "Compute"
		for _, info := range *infos {
			graphics := list == "Graphics"
			at := slices.IndexFunc(u.Processes, func(p sensor.Process) bool { return p.PID == int(info.Pid) })
			if at < 0 {
				at, u.Processes = len(u.Processes), append(u.Processes, sensor.Process{PID: int(info.Pid), Graphics: graphics})
			}
			p := &u.Processes[at]
			if p.Graphics != graphics {
				p.Graphics, p.AlsoComputes = true, true
			}
			if size := info.UsedGpuMemory; size != math.MaxUint64 && (p.Bytes == nil || size > *p.Bytes) {
				p.Bytes = &size
			}
		}
	}
}

// processFunction picks a version. Both have the same entries, except that early 535 drivers
// enlarged those of the third.
func (l *library) processFunction(name string) string {
	if l.has(name+"_v2") && (strings.HasPrefix(l.version, "535.") || !l.has(name+"_v3")) {
		return name + "_v2"
	}
	return name + "_v3"
}
