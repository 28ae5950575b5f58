package nvmlx

import (
	"time"

	"gpusensor/sensor"
)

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
	events   events
	lib      *library
	driver   *sensor.Driver // set once Init has succeeded
	broken   bool           // the driver has failed since
	cards    []*card
}

// NewReader returns a reader of the named library, which the first Read loads. From any goroutine,
// it calls progress each time that a call returns, and xid as soon as a card raises one.
func NewReader(library string, progress func(), xid func(uuid string, code int)) *Reader {
	return &Reader{name: library, progress: progress, events: events{report: xid}}
}

// Outdated reports whether it takes a new process to go on: the driver has gone from under this
// one, or the library has changed on disk.
func (r *Reader) Outdated() bool { return r.broken || r.lib != nil && r.lib.replaced() }

// Read takes a reading, without the bus. It blocks for as long as the driver as a whole does.
func (r *Reader) Read(o Options) sensor.Reading {
	if failure := r.start(); failure != nil {
		return sensor.Reading{Time: time.Now(), Driver: *failure}
	}
	reading := sensor.Reading{Time: time.Now(), Driver: *r.driver}
	c := r.caller()
	count := get(c, "nvmlDeviceGetCount_v2", r.lib.DeviceGetCount)
	if count == nil {
		reading.Driver, r.broken = driverFailure(c.last), true
		return reading
	}

	reading.Devices = make([]sensor.Device, *count)
	asked := map[int]*card{}
	for i := range reading.Devices {
		if i == len(r.cards) {
			r.cards = append(r.cards, &card{index: i, caller: r.caller()})
		}
		asked[i] = r.cards[i]
		asked[i].ask(&r.events, o.Grain)
	}
	collect(asked, reading.Devices, o.Patience)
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
		r.caller().do("nvmlShutdown", r.lib.Shutdown) // go-nvml counts a failed Init too
		return new(driverFailure(c.last))
	}
	r.driver = &sensor.Driver{
		Status:  sensor.OK,
		Version: getText(c, "nvmlSystemGetDriverVersion", r.lib.SystemGetDriverVersion),
		CUDA:    getInt(c, "nvmlSystemGetCudaDriverVersion", r.lib.SystemGetCudaDriverVersion),
	}
	r.events.start(c)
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
		devices[i] = sensor.Device{Index: i, Lost: "a driver call for this card hangs"}
	}
}
