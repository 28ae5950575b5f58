package daemon

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
	"gpusensor/sensor/sensortest"
)

func TestIdleHostRepeatsItsReportAndSeldomCalls(t *testing.T) {
	n := newNode(t, "share = true", sensortest.Reading("t4", "a100"))
	n.pass(time.Minute)
	first, calls := string(n.view.Report), n.calls
	for range 120 {
		n.pass(interval)
		require.Equal(t, first, string(n.view.Report))
	}
	require.Equal(t, 120/6, n.calls-calls)
}

func TestHostWithoutCardsCallsOnce(t *testing.T) {
	n := newNode(t, "", sensor.Reading{Driver: sensor.Driver{Status: sensor.NoGPU}})
	n.pass(10 * time.Minute)
	require.Equal(t, 1, n.calls)
}

func TestReportComesBackWhenTheJobsHaveGone(t *testing.T) {
	n := newNode(t, "share = true", sensortest.Reading("t4", "t4"))
	n.pass(time.Minute)
	idle := string(n.view.Report)
	require.Equal(t, []string{"0", "1", "1"}, []string{n.mustStart(1, "gpu=1"), n.mustStart(2, "gpu_share=5G"), n.mustStart(3, "gpu=0.5")})
	n.reports("gpu:2", "gpu_free:0", "gpu_book_cards:1.5", fmt.Sprint("gpu_book_seen_bytes:", 5<<30), "gpu.1.job:2.1+3.1")
	for job := range 3 {
		n.end(job + 1)
	}
	require.Equal(t, idle, string(n.view.Report))
}

func TestRefusalNarrowsTheOfferForLongerEachTime(t *testing.T) {
	n := newNode(t, "", sensortest.Reading("t4", "t4"))
	n.pass(time.Minute)
	n.mustStart(1, "gpu_per_slot=1")
	for _, narrowed := range []time.Duration{30 * time.Second, time.Minute} {
		_, err := n.start(2, "gpu=2")
		require.ErrorContains(t, err, "(gpu 0 job, gpu 1 free)")
		n.pass(narrowed)
		n.reports("gpu:1")
		n.pass(interval)
		n.reports("gpu:2")
	}
	_, err := n.start(2, "gpu=2")
	require.Error(t, err)
	n.end(1)
	n.reports("gpu:2")
}

func TestShareIsNarrowedOnlyIfTheQuotaLetsItComeBack(t *testing.T) {
	n := newNode(t, "share = true", sensortest.Reading("t4", "t4"))
	n.pass(time.Minute)
	for _, offered := range []int{30 << 30, 16<<30 - 1<<20} {
		for job := range 2 {
			_, err := n.start(job+1, "gpu_share=16G")
			require.Error(t, err)
		}
		n.pass(2 * interval)
		n.reports(fmt.Sprint("gpu_share:", offered))
	}
}

func TestJobThatNeedsOneModelIsServedBeforeOneThatTakesAny(t *testing.T) {
	n := newNode(t, "", sensortest.Reading("t4", "a100"))
	n.pass(time.Minute)
	either := n.arrive(1, request.Job{Resources: consuming("gpu=1")})
	n.settle()
	require.Equal(t, "0", n.mustStart(2, "gpu=1,gpu.t4=1"))
	n.pass(interval)
	require.True(t, (<-either).Granted)
	require.Equal(t, "1", n.devicesOf(1))
}

func TestJobWaitsBrieflyForAStrangerToLeave(t *testing.T) {
	n := newNode(t, "", sensortest.Reading("t4"))
	n.pass(time.Minute)
	n.devices.Devices[0].Processes = []sensor.Process{{PID: 7}}
	began := n.clock
	_, err := n.start(1, "gpu=1")
	require.Error(t, err)
	require.Equal(t, control.ClearTime, n.clock.Sub(began))

	reply := n.arrive(2, request.Job{Resources: consuming("gpu=1")})
	n.settle()
	n.devices.Devices[0].Processes = nil
	n.pass(interval)
	require.True(t, (<-reply).Granted)
}

func TestCardsAreSetAsideForAJobWhoseScriptRunsElsewhere(t *testing.T) {
	n := newNode(t, "", sensortest.Reading("t4", "t4", "t4"))
	n.pass(time.Minute)
	n.remote = request.Job{Resources: []sge.Resource{{Name: "gpu_per_slot", Number: 1, Consumable: 1}}, Slots: 2, Remote: true, Spread: true}
	rig.Write(t, n.spool().Join("jobs/00/0000/0001.1"), "\x00gpu_per_slot\x00", 0o644)
	require.NoError(t, os.Mkdir(n.task(1).Path(), 0o755))
	n.lookAtJobs()
	n.handleCall(<-n.jobs.remote)
	n.settle()
	require.Equal(t, "0,1", n.devicesOf(1))
	require.Equal(t, "2", n.mustStart(2, "gpu=1"))
}

func TestDrainFromQmasterIsFollowedAndOutlastsIt(t *testing.T) {
	n := newNode(t, "", sensortest.Reading("t4", "t4"))
	n.pass(time.Minute)
	n.fixed = sge.Object{{Name: loadvalue.DrainName, Value: "1/drain:1:1700000000000:root:fan"}}
	n.pass(time.Minute)
	n.reports("gpu:1", "gpu.1.state:drained", "gpu_orders:1700000000000")
	n.fixed, n.away = nil, errors.New("qmaster is away")
	n.pass(time.Minute)
	n.reports("gpu.1.state:drained")
}

func TestFatalXidIsLatchedUntilItIsCleared(t *testing.T) {
	n := newNode(t, "", sensortest.Reading("t4"))
	n.devices.Xids = map[string][]int{"0": {79}}
	n.pass(interval)
	n.devices.Xids = nil
	n.pass(time.Minute)
	n.reports("gpu:0", "gpu.0.state:failed")
	call, reply := control.NewCall(control.Request{Kind: control.Clear, Cards: []string{"0"}}, n.clock)
	n.handleCall(call)
	n.settle()
	require.Contains(t, (<-reply).Faults[0], "79")
	n.reports("gpu:1")
}

// keptNode has a share on one of its two cards, and has just taken up a keep for both.
func keptNode(t *testing.T) *node {
	n := newNode(t, "share = true", sensortest.Reading("t4", "t4"))
	n.pass(time.Minute)
	n.mustStart(1, "gpu_share=1G")
	keep := alloc.Keep{Job: "9", Cards: 2, Among: []int{0, 1}, Since: n.clock, Renewed: n.clock}
	n.fixed = sge.Object{{Name: loadvalue.KeepName, Value: loadvalue.FormatKeep(keep)}}
	n.pass(askIntervals * interval)
	n.reports("gpu_kept_for:9", "gpu:0", "gpu_share:0")
	return n
}

func TestKeepOutlastsASmallerJobThatGetsInByChance(t *testing.T) {
	for _, small := range []string{"gpu=1", "gpu=0.5"} {
		n := keptNode(t)
		for job, keptFor := range []string{"9", "9", "none"} {
			n.end(job + 1)
			n.mustStart(job+2, small)
			n.reports("gpu_kept_for:" + keptFor)
		}
	}
}

func TestKeepEndsByItself(t *testing.T) {
	for name, ending := range map[string]func(*node){
		"the job starts": func(n *node) {
			n.end(1)
			n.reports("gpu:0", "gpu_free:2")
			n.pass(10 * time.Second)
			n.reports("gpu:2", "gpu_share:0")
			n.mustStart(9, "gpu=2")
		},
		"it does not":     func(n *node) { n.end(1); n.pass(45 * time.Second) },
		"passes stop":     func(n *node) { n.pass(time.Minute); n.reports("gpu_kept_for:9"); n.pass(2 * time.Minute) },
		"qmaster is away": func(n *node) { n.fixed, n.away = nil, errors.New("away"); n.pass(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			n := keptNode(t)
			ending(n)
			n.reports("gpu_kept_for:none", "gpu:2", fmt.Sprint("gpu_share:", 30<<30))
		})
	}
}

func TestGrantRecordsWhatTheFenceAndTheVariablesNeed(t *testing.T) {
	r := sensortest.WithInstances(sensortest.Reading("t4", "big"), 1, "1g.18gb")
	r.Devices[0].Minor = new(3)
	s := sensor.Decide(r, sensor.Claims{}, sensortest.Policy, nil)
	job := request.Job{IDs: sge.Map{"gpu1"}}
	g, err := newGrant(job, sensor.Grant{Devices: []string{"0"}}, s, config.Settings{})
	require.NoError(t, err)
	require.Equal(t, []string{"gpu0"}, g.IDs, "card 1 is divided, so the other stands in")
	require.Equal(t, []spool.Place{{Index: s.Cards[0].Ordinal, Minor: new(3)}}, g.Places)

	s.Cards[0].Minor = nil
	_, err = newGrant(job, g.Grant, s, config.Settings{Fence: true})
	require.ErrorContains(t, err, "minor number")
}
