package nvmlx

import (
	"fmt"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// maxEvents bounds one reading's work when a card raises Xids without pause.
const maxEvents = 1024

// Options say how to take a reading.
type Options struct {
	// Patience is how long one call may block before its card is left behind.
	Patience time.Duration
	// Grain is how coarsely utilisation samples may be merged.
	Grain time.Duration
}

// Reader takes readings from one NVML library. A process can use only one.
type Reader struct {
	name     string
	progress func()
	lib      *library
	driver   *sensor.Driver // set once Init has succeeded
	events   nvml.EventSet
	cards    map[nvml.Device]*card
	byIndex  map[int]*card
}

// NewReader returns a reader of the named library, which the first Read loads. progress is
// called, from any goroutine, each time that a call returns.
func NewReader(library string, progress func()) *Reader {
	return &Reader{name: library, progress: progress, cards: map[nvml.Device]*card{}, byIndex: map[int]*card{}}
}

// Outdated reports whether the library has changed on disk. Only a new process can load the new one.
func (r *Reader) Outdated() bool { return r.lib != nil && r.lib.replaced() }

// Read takes a reading, without the bus. It blocks for as long as the driver as a whole does.
func (r *Reader) Read(o Options) sensor.Reading {
	if failure := r.start(); failure != nil {
		return sensor.Reading{Time: time.Now(), Driver: *failure}
	}
	reading := sensor.Reading{Time: time.Now(), Driver: *r.driver}
	c := r.caller()
	count := get(c, "nvmlDeviceGetCount_v2", r.lib.DeviceGetCount)
	if count == nil {
		reading.Driver = driverFailure(c.last)
		r.stop()
		return reading
	}

	reading.Devices = make([]sensor.Device, *count)
	asked := map[int]*card{}
	for i := range reading.Devices {
		if card := r.open(i, &reading.Devices[i]); card != nil {
			card.ask(r.events, o.Grain)
			asked[i] = card
		}
	}
	collect(asked, reading.Devices, o.Patience)
	r.addXids(reading.Devices)
	return reading
}

func (r *Reader) caller() *caller { return &caller{lib: r.lib, progress: r.progress} }

func (r *Reader) start() (failure *sensor.Driver) {
	if r.driver != nil {
		return nil
	}
	if r.lib == nil {
		lib, err := openLibrary(r.name)
		if err != nil {
			return &sensor.Driver{Status: sensor.NoDriver, Reason: err.Error()}
		}
		r.lib = lib
	}
	c := r.caller()
	if !c.do("nvmlInit_v2", r.lib.Init) {
		r.stop() // go-nvml counts a failed Init too
		return new(driverFailure(c.last))
	}
	r.driver = &sensor.Driver{
		Status:  sensor.OK,
		Version: getText(c, "nvmlSystemGetDriverVersion", r.lib.SystemGetDriverVersion),
		CUDA:    getInt(c, "nvmlSystemGetCudaDriverVersion", r.lib.SystemGetCudaDriverVersion),
	}
	if set := get(c, "nvmlEventSetCreate", r.lib.EventSetCreate); set != nil {
		r.events = *set
	}
	return nil
}

func (r *Reader) stop() {
	r.caller().do("nvmlShutdown", r.lib.Shutdown)
	r.driver, r.events = nil, nil
	clear(r.cards)
	clear(r.byIndex)
}

// open returns the card at an index, or says in d why there is none.
func (r *Reader) open(index int, d *sensor.Device) *card {
	d.Index = index
	c := r.caller()
	handle := get(c, "nvmlDeviceGetHandleByIndex_v2", func() (nvml.Device, nvml.Return) { return r.lib.DeviceGetHandleByIndex(index) })
	switch {
	case handle != nil:
		if r.cards[*handle] == nil {
			r.cards[*handle] = &card{handle: *handle, caller: r.caller()}
		}
		r.byIndex[index] = r.cards[*handle]
		return r.cards[*handle]
	case c.last == nvml.ERROR_NO_PERMISSION:
		d.Denied = true
	case c.gone:
		d.Lost = lostReason
	default:
		d.Lost = fmt.Sprintf("the driver cannot open the card (NVML error %d)", int(c.last))
	}
	return nil
}

// collect waits for the cards' answers. A card whose call blocks is left behind, and skipped
// until the call returns. If all of them block it is the driver that hangs, and so does collect.
func collect(asked map[int]*card, devices []sensor.Device, patience time.Duration) {
	poll := time.NewTicker(max(patience/20, time.Millisecond))
	defer poll.Stop()
	gather := func() (answered bool) {
		for i, card := range asked {
			if d, ok := card.await(patience, poll.C); ok {
				d.Index = i
				devices[i], answered = d, true
				delete(asked, i)
			}
		}
		return answered
	}
	for len(asked) > 0 && !gather() {
		<-poll.C
	}
	gather() // a card may have come back while another was awaited
	for i := range asked {
		devices[i].Lost = "a driver call for this card hangs"
	}
}

func (r *Reader) addXids(devices []sensor.Device) {
	if r.events == nil {
		return
	}
	for range maxEvents {
		event := get(r.caller(), "nvmlEventSetWait_v2", func() (nvml.EventData, nvml.Return) { return r.events.Wait(0) })
		if event == nil {
			return
		}
		for i := range devices {
			if card := r.byIndex[i]; card != nil && card.handle == event.Device {
				devices[i].Health.Xids = append(devices[i].Health.Xids, int(event.EventData))
			}
		}
	}
}
