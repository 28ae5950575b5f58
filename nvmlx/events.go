package nvmlx

import (
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const eventWait = time.Minute

// events passes on Xids as they come. The driver does not replay them, and a fatal one is often
// followed by a hang, so they cannot wait for the next reading.
type events struct {
	report func(uuid string, code int)
	set    nvml.EventSet
	uuids  sync.Map // by handle
}

func (e *events) start(c *caller) {
	if set := get(c, "nvmlEventSetCreate", c.lib.EventSetCreate); set != nil {
		e.set = *set
		go e.follow(c.lib)
	}
}

// watch reports whether there is no point in trying again.
func (e *events) watch(c *caller, handle nvml.Device, uuid string) bool {
	if e.set == nil {
		return true
	}
	e.uuids.Store(handle, uuid)
	c.do("nvmlDeviceRegisterEvents", func() nvml.Return { return handle.RegisterEvents(nvml.EventTypeXidCriticalError, e.set) })
	return c.settled()
}

func (e *events) follow(lib *library) {
	for {
		c, began := &caller{lib: lib, progress: func() {}}, time.Now()
		event := get(c, "nvmlEventSetWait_v2", func() (nvml.EventData, nvml.Return) { return e.set.Wait(uint32(eventWait.Milliseconds())) })
		if event == nil {
			time.Sleep(time.Second - time.Since(began)) // with a card lost, the call fails at once
		} else if uuid, ok := e.uuids.Load(event.Device); ok {
			e.report(uuid.(string), int(event.EventData))
		}
	}
}
