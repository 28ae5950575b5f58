package nvmlx

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// library is NVML once it is mapped into this process.
type library struct {
	nvml.Interface
	handle  *dl.DynamicLibrary
	path    string
	file    os.FileInfo
	version string   // the driver's, once it has started
	symbols sync.Map // of a function's name to whether the library has it
}

// openLibrary opens the library itself first, since go-nvml drops the loader's reason for a
// failure, and dies on a library that is not NVML.
func openLibrary(name string) (*library, error) {
	handle := dl.New(name, dl.RTLD_LAZY|dl.RTLD_GLOBAL)
	if err := handle.Open(); err != nil {
		return nil, fmt.Errorf("cannot load the NVML library: %w", err)
	}
	if handle.Lookup("nvmlInit_v2") != nil {
		_ = handle.Close() // so that a later attempt reads the file anew
		return nil, fmt.Errorf("%s is not an NVML library", name)
	}
	l := &library{Interface: nvml.New(nvml.WithLibraryPath(name)), handle: handle, path: name}
	if !strings.Contains(name, "/") {
		l.path, _ = handle.Path() // without it, only noticing a replacement is lost
	}
	l.file, _ = os.Stat(l.path)
	return l, nil
}

// replaced reports whether the file on disk is no longer the code that is mapped.
func (l *library) replaced() bool {
	if l.file == nil {
		return false
	}
	now, err := os.Stat(l.path)
	return err != nil || !os.SameFile(now, l.file) || !now.ModTime().Equal(l.file.ModTime())
}

func (l *library) has(symbol string) bool {
	found, ok := l.symbols.Load(symbol)
	if !ok {
		found = l.handle.Lookup(symbol) == nil
		l.symbols.Store(symbol, found)
	}
	return found == true
}

// driverFailure explains a code that Init or the device count returned. Codes are printed as
// numbers because go-nvml's text for them races with Init.
func driverFailure(ret nvml.Return) sensor.Driver {
	switch ret {
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return sensor.Driver{Status: sensor.DriverMismatch, Reason: "the NVML library and the kernel module are of different versions"}
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return sensor.Driver{Status: sensor.NoDriver, Reason: "the NVIDIA kernel driver is not loaded"}
	case nvml.ERROR_NO_PERMISSION:
		return sensor.Driver{Status: sensor.NoDriver, Reason: "no permission to use the driver", Denied: true}
	}
	return sensor.Driver{Status: sensor.NoDriver, Reason: fmt.Sprintf("the driver does not start (NVML error %d)", int(ret))}
}
