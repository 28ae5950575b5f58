package loadvalue

import (
	"maps"
	"slices"
	"strings"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
)

// LegacySets returns the names that Options.Legacy may hold.
func LegacySets() []string { return slices.Sorted(maps.Keys(legacy)) }

// legacy holds the names and units of earlier sensors, which sites' job scripts use.
var legacy = map[string][]value{
	"ogs": {
		{name: "gpu.N.name", kind: restring, relop: "==", card: deviceName, meaning: "The device name."},
		{name: "gpu.N.busId", kind: restring, relop: "==", card: func(c *sensor.Card) string { return render.Word(strings.ToUpper(c.BusID)) }, meaning: "The PCI bus id."},
		{name: "gpu.N.temperature", kind: integer, relop: ">=", card: func(c *sensor.Card) string { return render.Whole(c.Celsius) }, unit: "Celsius", meaning: "Temperature."},
		{name: "gpu.N.clockspeed", kind: integer, relop: "<=", card: func(c *sensor.Card) string { return render.Whole(c.ClockMHz) }, unit: "MHz", meaning: "The current graphics clock."},
		{name: "gpu.N.fanspeed", kind: integer, relop: ">=", card: func(c *sensor.Card) string { return render.Whole(c.FanPercent) }, unit: "%", meaning: "Fan speed."},
		{name: "gpu.N.utilgpu", kind: integer, relop: ">=", card: func(c *sensor.Card) string { return render.Rounded(c.Util) }, unit: "%", meaning: "`gpu.N.util`, rounded."},
		{name: "gpu.N.utilmem", kind: integer, relop: ">=", card: func(c *sensor.Card) string { return render.Rounded(c.MemUtil) }, unit: "%", meaning: "`gpu.N.mem_util`, rounded."},
		{name: "gpu.N.sbiteccerror", kind: integer, relop: ">=", card: func(c *sensor.Card) string { return render.Whole(c.Health.CorrectedECC) }, meaning: "Corrected ECC errors since the driver was loaded."},
		{name: "gpu.N.dbiteccerror", kind: integer, relop: ">=", card: func(c *sensor.Card) string { return render.Whole(c.Health.UncorrectedECC) }, meaning: "Uncorrectable ones."},
		{name: "gpu.N.memfree", kind: memory, relop: "<=", card: render.MemFree, unit: "bytes", meaning: "Free memory."},
		{name: "gpu.N.memused", kind: memory, relop: ">=", card: memNotFree, unit: "bytes", meaning: "Used memory, with the driver's reserve."},
		{name: "gpu.N.memtotal", kind: memory, relop: "<=", card: render.MemTotal, unit: "bytes", meaning: "Memory."},
	},
	"soge": {
		{name: "gpu.ndev", kind: integer, relop: "<=", consumable: true, offer: offerCount, unit: "cards", meaning: "The same as `gpu`."},
		{name: "gpu.ncuda", kind: integer, relop: "<=", consumable: true, offer: offerCount, unit: "cards", meaning: "The same as `gpu`."},
		{name: "gpu.nopencl", kind: integer, relop: "<=", consumable: true, offer: offerCount, unit: "cards", meaning: "The same as `gpu`."},
		{name: "gpu.names", kind: "STRING", relop: "==", host: deviceNames, meaning: "Each device name, followed by `;`."},
		{name: "gpu.cuda.N.mem_free", kind: memory, relop: "<=", card: render.MemFree, unit: "bytes", meaning: "Free memory."},
		{name: "gpu.cuda.N.clock", kind: integer, relop: "<=", card: func(c *sensor.Card) string { return render.Whole(c.MaxClockMHz) }, unit: "MHz", meaning: "The top SM clock."},
		{name: "gpu.cuda.N.procs", kind: integer, relop: "<=", card: func(c *sensor.Card) string { return render.Whole(render.ComputeProcesses(c)) }, meaning: "Compute processes."},
		{name: "gpu.cuda.N.util", kind: integer, relop: "<=", card: func(c *sensor.Card) string { return render.Rounded(c.Util) }, unit: "%", meaning: "`gpu.N.util`, rounded."},
	},
	"cuda": {
		{name: "cuda.count", kind: integer, relop: "<=", fixed: cardCount, host: workingCards, unit: "cards", meaning: "Cards that are neither failed, drained nor unknown."},
		{name: "cuda.error", kind: integer, relop: ">=", fixed: zero, host: cudaError, meaning: "0 when `gpu_status` is `ok`, 100 for `no_gpu`, 35 for `no_driver`, 803 for `driver_mismatch`, else 999."},
		{name: "cuda.strerror", kind: restring, relop: "==", host: cudaErrorText, meaning: "`no error`, or `gpu_status`."},
		{name: "cuda.N.name", kind: restring, relop: "==", card: deviceName, meaning: "The device name."},
		{name: "cuda.N.major", kind: integer, relop: "<=", card: capabilityPart(func(c sensor.Capability) int { return c.Major }), meaning: "Compute capability, major."},
		{name: "cuda.N.minor", kind: integer, relop: "<=", card: capabilityPart(func(c sensor.Capability) int { return c.Minor }), meaning: "Compute capability, minor."},
		{name: "cuda.N.totalGlobalMem", kind: integer, relop: "<=", card: render.MemTotal, unit: "bytes", meaning: "Memory."},
		{name: "cuda.N.clockRate", kind: integer, relop: "<=", card: func(c *sensor.Card) string { return render.Rounded(render.Scaled(c.MaxClockMHz, 1e-3)) }, unit: "kHz", meaning: "The top SM clock."},
		{name: "cuda.N.multiProcessorCount", kind: integer, relop: "<=", card: func(c *sensor.Card) string { return render.Whole(c.SMs()) }, meaning: "Multiprocessors."},
		{name: "cuda.N.computeMode", kind: integer, relop: "<=", card: func(c *sensor.Card) string { return render.Whole(c.ComputeMode) }, meaning: "0 default, 2 prohibited, 3 one process."},
	},
}

// deviceName keeps its blanks, since existing requests match on them.
func deviceName(c *sensor.Card) string {
	return strings.NewReplacer(",", "_", ";", "_", ":", "_", `\`, "_").Replace(render.Printable(c.Name))
}

func deviceNames(s *sensor.Snapshot) string {
	var names []string
	for i := range s.Cards {
		if name := deviceName(&s.Cards[i]); name != "" {
			names = append(names, name+";")
		}
	}
	return joinWithin(names, "")
}

func memNotFree(c *sensor.Card) string {
	if c.Memory == nil {
		return ""
	}
	return render.Whole(new(c.Memory.NotFree()))
}

func capabilityPart(part func(sensor.Capability) int) func(*sensor.Card) string {
	return func(c *sensor.Card) string {
		if c.Capability == nil {
			return ""
		}
		return render.Whole(new(part(*c.Capability)))
	}
}

func workingCards(s *sensor.Snapshot) string {
	return render.Whole(new(len(s.Cards) - s.Count(sensor.Failed) - s.Count(sensor.Drained) - s.Count(sensor.Unknown)))
}

// cudaError uses the CUDA runtime's numbers.
func cudaError(s *sensor.Snapshot) string {
	switch s.Status {
	case sensor.OK:
		return "0"
	case sensor.NoGPU:
		return "100"
	case sensor.NoDriver:
		return "35"
	case sensor.DriverMismatch:
		return "803"
	}
	return "999"
}

func cudaErrorText(s *sensor.Snapshot) string {
	if s.Status == sensor.OK {
		return "no error"
	}
	return string(s.Status)
}
