package nvmlx

import (
	"cmp"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

const (
	// eventWait is short because a wait in progress may not see a card that registers late.
	eventWait = time.Second
	// Besides Xids, these say that a card's slow figures have changed.
	wantedEvents = nvml.EventTypeXidCriticalError | nvml.EventTypeGpuUnavailableError | nvml.EventTypeGpuRecoveryAction |
		nvml.EventTypeDoubleBitEccError | nvml.EventTypeDramRetirementEvent | nvml.EventTypeDramRetirementFailure
)

// events passes on Xids as they come. The driver does not replay them, and a fatal one is often
// followed by a hang, so they cannot wait for the next reading.
type events struct {
	report    func(uuid string, code int)
	set       nvml.EventSet
	following bool

	mu    sync.Mutex
	cards map[nvml.Device]watched
}

type watched struct {
	card *card
	uuid string
}

func (e *events) create(c *caller) {
	if set := get(c, "nvmlEventSetCreate", c.lib.EventSetCreate); set != nil {
		e.set, e.cards = *set, map[nvml.Device]watched{}
	}
}

// watch registers a card, and reports whether there is no point in trying again.
func (e *events) watch(c *card) bool {
	if e.set == nil {
		return true
	}
	e.mu.Lock()
	e.cards[c.handle] = watched{c, c.kept.UUID}
	e.mu.Unlock()
	// The driver registers no event type at all if the card lacks one of those asked for.
	supported := get(c.caller, "nvmlDeviceGetSupportedEventTypes", c.handle.GetSupportedEventTypes)
	known := settled(c.last)
	types := wantedEvents & *cmp.Or(supported, new(uint64(nvml.EventTypeXidCriticalError)))
	c.do("nvmlDeviceRegisterEvents", func() nvml.Return { return c.handle.RegisterEvents(types, e.set) })
	return known && settled(c.last)
}

// follow begins to wait, unless it has. Events that come between registering and waiting are kept for it.
func (e *events) follow(lib *library) {
	if e.set == nil || e.following {
		return
	}
	e.following = true
	go func() {
		for {
			c, began := &caller{lib: lib, progress: func() {}}, time.Now()
			if event := get(c, "nvmlEventSetWait_v2", func() (nvml.EventData, nvml.Return) { return e.set.Wait(uint32(eventWait.Milliseconds())) }); event != nil {
				e.pass(*event)
			} else {
				time.Sleep(eventWait - time.Since(began)) // with a card lost, the call fails at once
			}
		}
	}()
}

func (e *events) pass(event nvml.EventData) {
	e.mu.Lock()
	source, known := e.cards[event.Device]
	e.mu.Unlock()
	if !known {
		return
	}
	source.card.hadEvent.Store(true)
	switch event.EventType {
	case nvml.EventTypeXidCriticalError:
		e.report(source.uuid, int(event.EventData))
	case nvml.EventTypeGpuUnavailableError:
		e.report(source.uuid, sensor.Unavailable)
	}
}
