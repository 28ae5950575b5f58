package daemon

import (
	"cmp"
	"time"

	"gpusensor/cmd/internal/assign"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/store"
	"gpusensor/sensor"
)

const (
	askIntervals            = 6
	defaultScheduleInterval = 15 * time.Second
)

// cell is the judge's knowledge of Grid Engine.
type cell struct {
	complexes        gridengine.Complexes
	classic          bool // it has classic spooling
	shepherds        []string
	scheduleInterval time.Duration
	freeSince        time.Time // zero while the host has no free card
	demand           assign.Demand

	state   *assign.CellState // nil while another goroutine renews it
	renewed chan *assign.CellState
	began   time.Time // when that was last started
}

func (j *judge) spool() store.Dir { return store.Dir{Path: j.origin.Spool, Trust: j.settings.Trust} }

// followCell does what is due at each interval on a host that has cards to assign.
func (j *judge) followCell() {
	j.server.Admits(j.spool())
	// A note from before this sensor started is dropped, since the binary evidently runs now.
	if trouble := spool.TakeTrouble(j.spool()); trouble != "" && j.view != nil {
		j.refused++
		j.noteTrouble(trouble)
	}
	j.shepherds = gridengine.Shepherds(j.origin.Common)
	j.followFences()
	j.saveScreen()
	j.lookForGuests()
	if j.state == nil || j.view == nil || len(j.snapshot.Cards) == 0 || !j.stateDue() || len(j.shepherds) == 0 {
		return
	}
	state, origin, settings, snapshot := j.state, j.origin, j.settings, j.snapshot
	j.state, j.began, state.Demand = nil, time.Now(), j.demand
	go func() {
		state.Renew(origin, settings, snapshot)
		j.renewed <- state
	}()
}

func (j *judge) screen() spool.Screen {
	s := assign.NewScreen(j.complexes, j.settings.Report)
	s.Fence = j.fenced()
	return s
}

// saveScreen leaves the last good one in place while the settings or the complexes are not known.
func (j *judge) saveScreen() {
	if j.settings.Policy.Problem == "" && len(j.complexes.Rows) > 0 {
		j.log.trouble("cannot tell the launcher of jobs about the settings", spool.SaveScreen(j.spool(), j.screen()))
	}
}

func (j *judge) stateDue() bool {
	queueDue := j.settings.Policy.Share && j.inDemand() && time.Now().After(j.state.QueueDue)
	return queueDue || time.Since(j.began) >= askIntervals*j.settings.Interval
}

// inDemand is false once a card has stayed free for some runs. Whatever jobs wait then, they wait for something else.
func (j *judge) inDemand() bool {
	return j.freeSince.IsZero() || time.Since(j.freeSince) < 3*j.schedulingRun()
}

func (j *judge) noteFreeCards() {
	if j.snapshot.Count(sensor.Free) == 0 {
		j.freeSince = time.Time{}
	} else if j.freeSince.IsZero() {
		j.freeSince = time.Now()
	}
}

// chanceOfShares returns how likely the next report is to be on the shares' turn.
func (j *judge) chanceOfShares() float64 {
	if j.inDemand() {
		return j.demand.SharesChance(j.snapshot)
	}
	return assign.EvenChance
}

func (j *judge) learn(state *assign.CellState) {
	if state.Waiting != "" && state.Waiting != j.demand.Waiting {
		j.log.Info("no shares are offered while a job waits for whole cards", "job", state.Waiting, "keeping_whole_cards", state.KeepFor != nil)
	}
	j.state, j.scheduleInterval, j.demand = state, state.ScheduleInterval, state.Demand
	j.complexes = state.Complexes
	j.saveScreen()
	j.log.trouble("cannot follow the cell's complexes and pending jobs", state.Err)
}

// schedulingRun returns the time between two runs of the scheduler that can differ in what they know of this host.
func (j *judge) schedulingRun() time.Duration {
	return max(cmp.Or(j.scheduleInterval, defaultScheduleInterval), j.reportInterval())
}
