package worker

import (
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
)

// slowIntervals is how many intervals a figure that changes slowly is kept for, up to a minute.
const slowIntervals = 12

// Request asks for a reading.
type Request struct {
	Setup
	Interval, Timeout, Window time.Duration
	// Pause holds whether or not it is stored.
	Pause *state.Pause
	// Thorough has the figures that change slowly read too.
	Thorough bool
	// Topology is for a sensor that chooses cards for jobs.
	Topology bool
	// Clock is for the legacy names, since nothing else shows it.
	Clock bool
	// Persistence has that mode read, which matters only after a slow start.
	Persistence bool
	// Lacking says that a card or the driver is missing, which a new worker might find.
	Lacking bool
	// CountBus has a worker that knows the bus check its size, which on a large host costs as much as asking the cards.
	CountBus bool
}

// Setup is the part of a request that a worker cannot change once it runs.
type Setup struct {
	Library, SysfsRoot string
	Trust              safefs.Trust
	Run                safefs.Dir
	// ProbeLocks lists lock files. The first that can be opened is held for as long as the worker
	// exists, so that one stuck in the driver keeps the next from following it in.
	ProbeLocks [2]string
	// Condor names each process's job after the condor_starter that it descends from.
	Condor bool
}

// NewRequest returns the request that the settings call for.
func NewRequest(s config.Settings) Request {
	return Request{
		Setup:    Setup{Library: s.Library, SysfsRoot: s.SysfsRoot, Trust: s.Trust, Run: s.Run()},
		Interval: s.Interval, Timeout: s.Timeout, Window: s.Window, Clock: len(s.Report.Legacy) > 0,
	}
}

// joining returns r so that it serves another request too, if there is one.
func (r Request) joining(other *Request) Request {
	r.Thorough = r.Thorough || other != nil && other.Thorough
	return r
}

func (r Request) maxAge() time.Duration {
	if r.Thorough {
		return 0
	}
	return min(slowIntervals*r.Interval, time.Minute)
}
