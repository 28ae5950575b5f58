package nvmlx

// go-nvml asks for a list's length before the list, or guesses it, and leaves no room to spare.
// These calls are made directly instead, once each, on buffers that outlast them.

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

static void *find(const char *name) { return dlsym(RTLD_DEFAULT, name); }

static int list_processes(void *function, void *device, unsigned *count, void *entries)
{
	return ((int (*)(void *, unsigned *, void *))function)(device, count, entries);
}

static int list_samples(void *function, void *device, int kind, unsigned long long since, int *type, unsigned *count, void *samples)
{
	return ((int (*)(void *, int, unsigned long long, int *, unsigned *, void *))function)(device, kind, since, type, count, samples);
}

static int list_process_samples(void *function, void *device, void *samples, unsigned *count, unsigned long long since)
{
	return ((int (*)(void *, void *, unsigned *, unsigned long long))function)(device, samples, count, since);
}
*/
import "C"

import (
	"reflect"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const (
	usualProcesses = 64
	mostProcesses  = 1 << 16
	// ringRoom is above the 72 to 120 samples that drivers keep.
	ringRoom = 256
)

func address(symbol string) unsafe.Pointer {
	name := C.CString(symbol)
	defer C.free(unsafe.Pointer(name))
	return C.find(name)
}

// pointerOf returns NVML's own handle, which go-nvml keeps in a type that it does not export.
func pointerOf(device nvml.Device) unsafe.Pointer {
	return reflect.ValueOf(device).FieldByName("Handle").UnsafePointer()
}

// listProcesses returns entries that hold until the caller's next list.
func (c *caller) listProcesses(symbol string, device nvml.Device) ([]nvml.ProcessInfo, nvml.Return) {
	for room := max(usualProcesses, len(c.processes)/2); ; room *= 4 {
		// Twice the room, in case a driver's entries are larger than its header says.
		if len(c.processes) < 2*room {
			c.processes = make([]nvml.ProcessInfo, 2*room)
		}
		count := C.uint(room)
		ret := nvml.Return(C.list_processes(address(symbol), pointerOf(device), &count, unsafe.Pointer(&c.processes[0])))
		if ret != nvml.ERROR_INSUFFICIENT_SIZE || room >= mostProcesses {
			return c.processes[:min(int(count), room)], ret
		}
	}
}

// listSamples returns samples that hold until the caller's next list.
func (c *caller) listSamples(device nvml.Device, kind nvml.SamplingType, since uint64) ([]nvml.Sample, nvml.Return) {
	if c.samples == nil {
		c.samples = make([]nvml.Sample, ringRoom)
	}
	var valueType C.int
	count := C.uint(ringRoom)
	ret := nvml.Return(C.list_samples(address(samplesSymbol), pointerOf(device), C.int(kind), C.ulonglong(since), &valueType, &count, unsafe.Pointer(&c.samples[0])))
	if nvml.ValueType(valueType) != nvml.VALUE_TYPE_UNSIGNED_INT {
		return nil, ret
	}
	return c.samples[:min(count, ringRoom)], ret
}

// listProcessSamples returns samples that hold until the caller's next list.
func (c *caller) listProcessSamples(device nvml.Device, since uint64) ([]nvml.ProcessUtilizationSample, nvml.Return) {
	for room := max(ringRoom, len(c.processSamples)); ; room *= 4 {
		if len(c.processSamples) < room {
			c.processSamples = make([]nvml.ProcessUtilizationSample, room)
		}
		clear(c.processSamples) // the driver may leave them as they are
		count := C.uint(room)
		ret := nvml.Return(C.list_process_samples(address(processSamplesSymbol), pointerOf(device), unsafe.Pointer(&c.processSamples[0]), &count, C.ulonglong(since)))
		switch {
		case ret == nvml.SUCCESS:
			return c.processSamples[:min(int(count), room)], ret
		case ret != nvml.ERROR_INSUFFICIENT_SIZE || room >= mostProcesses:
			return nil, ret
		}
	}
}
