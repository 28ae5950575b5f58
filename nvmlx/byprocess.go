package nvmlx

import (
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

const processSamplesSymbol = "nvmlDeviceGetProcessUtilization"

// readProcessActivity gives each process its own utilisation. One that has the card to itself has the card's, which saves the call.
func (c *card) readProcessActivity(processes []sensor.Process) {
	crowdedBefore := c.crowded // a neighbour that has just left has worked in this stretch too
	c.crowded = len(processes) > 1
	if len(processes) == 0 || !c.crowded && !crowdedBefore {
		return
	}
	if c.processesSeen > uint64(time.Now().UnixMicro()) { // the clock has been set back
		c.processesSeen = 0
	}
	var samples []nvml.ProcessUtilizationSample
	outcome := c.outcome("process samples", func() {
		c.do(processSamplesSymbol, func() (ret nvml.Return) {
			samples, ret = c.listProcessSamples(c.handle, c.processesSeen)
			return ret
		})
	})
	if outcome != nvml.SUCCESS && outcome != nvml.ERROR_NOT_FOUND {
		return
	}
	// Some drivers answer with success and write nothing, which tells nothing.
	if len(samples) > 0 && !slices.ContainsFunc(samples, func(s nvml.ProcessUtilizationSample) bool { return s.TimeStamp != 0 }) {
		return
	}
	samples = slices.DeleteFunc(samples, func(s nvml.ProcessUtilizationSample) bool {
		return s.TimeStamp <= c.processesSeen || !slices.ContainsFunc(processes, func(p sensor.Process) bool { return p.PID == int(s.Pid) })
	})
	for i := range processes {
		processes[i].Util, processes[i].MemUtil = meanOfProcess(samples, processes[i].PID)
	}
	for _, s := range samples {
		c.processesSeen = max(c.processesSeen, s.TimeStamp)
	}
}

// meanOfProcess takes a process with no sample for idle, since the driver lists only those that have worked.
func meanOfProcess(samples []nvml.ProcessUtilizationSample, pid int) (core, memory *float64) {
	var coreSum, memorySum, n float64
	for _, s := range samples {
		if int(s.Pid) == pid && s.SmUtil <= 100 && s.MemUtil <= 100 {
			coreSum, memorySum, n = coreSum+float64(s.SmUtil), memorySum+float64(s.MemUtil), n+1
		}
	}
	return new(coreSum / max(n, 1)), new(memorySum / max(n, 1))
}
