package nvmlx

import (
	"slices"
	"time"

	"gpusensor/sensor"
)

// Options say how to take a reading.
type Options struct {
	// CardTimeout is the longest that a reading waits for one card.
	CardTimeout time.Duration
	// MaxSpan is the longest span into which utilisation samples are merged.
	MaxSpan time.Duration
	// MaxAge is how old the figures that change slowly may be, unless an event has come since.
	MaxAge time.Duration
	// Topology has the reader learn how the cards are joined. Later readings carry that.
	Topology bool
	// SkipClock saves the call for each card's present clock.
	SkipClock bool
	// Persistence adds a call for each card's persistence mode.
	Persistence bool
}

// Reader takes readings from one NVML library. A process can use only one.
type Reader struct {
	name     string
	progress func()
	events   events
	lib      *library
	driver   *sensor.Driver // set once Init has succeeded
	broken   bool           // the driver has failed since
	lanes    []*lane
	topology topology
	answers  chan answer
}

// NewReader returns a reader of the named library, which the first Read loads. From any goroutine,
// it calls progress each time that a call returns, and xid as soon as a card raises one or
// becomes unavailable, for which the code is sensor.Unavailable.
func NewReader(library string, progress func(), xid func(uuid string, code int)) *Reader {
	return &Reader{name: library, progress: progress, events: events{report: xid}, answers: make(chan answer, sensor.MaxCards)}
}

// Outdated reports whether it takes a new process to go on: the driver has gone from under this
// one, or the library has changed on disk.
func (r *Reader) Outdated() bool { return r.broken || r.lib != nil && r.lib.replaced() }

// Starting reports whether a card has yet to answer for the first time.
func (r *Reader) Starting() bool {
	return slices.ContainsFunc(r.lanes, func(l *lane) bool { return !l.started })
}

// Read takes a reading, without the bus. It blocks for as long as the driver as a whole does.
func (r *Reader) Read(o Options) sensor.Reading {
	began := time.Now()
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

	for i := len(r.lanes); i < *count; i++ {
		r.lanes = append(r.lanes, &lane{card: &card{index: i, caller: r.caller(), events: &r.events}})
	}
	reading.Devices = r.collect(r.lanes[:*count], began, o)
	r.events.follow(r.lib) // now that every card that answers has registered
	if o.Topology {
		r.topology.add(r, reading.Devices)
	}
	return reading
}

func (r *Reader) caller() *caller {
	return &caller{lib: r.lib, progress: r.progress, support: map[string]support{}}
}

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
	r.lib.version = r.driver.Version
	r.events.create(c)
	return nil
}
