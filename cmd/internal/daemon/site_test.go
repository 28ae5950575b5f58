package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/meter"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/cmd/internal/worker"
	"gpusensor/sensor"
	"gpusensor/sensor/sensortest"
)

func toldNode(t *testing.T, h sge.HostPolicy, cards ...string) *node {
	n := newNode(t, "share = true", sensortest.Reading(cards...))
	h.Name = "n"
	n.tell(sge.Policy{Assign: true, Hosts: []sge.HostPolicy{h}})
	n.pass(time.Minute)
	return n
}

func TestNewHostOffersNothingBeforeItsHook(t *testing.T) {
	n := newNode(t, "", sensortest.Reading("t4"))
	n.tell(sge.Policy{Assign: true})
	n.pass(time.Minute)
	n.reports("gpu:0", "gpu_per_slot:0", "gpu.t4:0", "gpu_total:1")
	n.tell(sge.Policy{Assign: true, Hosts: []sge.HostPolicy{{Name: "n", Assigns: true}}})
	n.pass(interval)
	n.reports("gpu:1")
}

func TestForcedNameIsLeftOutFromTheFirstReport(t *testing.T) {
	n := newNode(t, "", sensortest.Reading())
	n.tell(sge.Policy{Forced: []string{"gpu"}, Hosts: []sge.HostPolicy{{Name: "other", Forces: []string{"gpu"}}}})
	n.pass(interval)
	require.NotContains(t, string(n.view.Report), "n:gpu:")
	require.Equal(t, []string{"gpu"}, firstSettings(n.follower.Source, n.origin).Report.Omit)
}

func TestSitesOwnValueCountsOnlyWhereItSuitsACard(t *testing.T) {
	n := toldNode(t, sge.HostPolicy{Own: sge.Object{{Name: "gpu_model", Value: "A100"}, {Name: "gpu_mem", Value: "50G"}}}, "t4", "a100")
	require.NotContains(t, string(n.view.Report), "n:gpu_mem:")
	require.Equal(t, "1", n.mustStart(1, "gpu=1,gpu_model=A100,gpu_mem=50G"))
	require.Equal(t, "0", n.mustStart(2, "gpu=1,gpu_model=Tesla_T4"))
	n.end(1)
	n.end(2)
	require.Equal(t, "0,1", n.mustStart(3, "gpu=2,gpu_model=A100"), "the scheduler has taken the site's word for both")
}

func TestRankingByPowerHoldsWithinTheHost(t *testing.T) {
	n := toldNode(t, sge.HostPolicy{}, "t4", "a100", "t4")
	require.Equal(t, "0", n.mustStart(1, "gpu=1"))
	n.end(1)
	n.tell(sge.Policy{Strongest: true})
	require.Equal(t, "1", n.mustStart(2, "gpu=1"))
}

// running makes a job that has started with no grant.
func (n *node) running(number int, job request.Job) {
	n.remote = job
	rig.Write(n.t, n.task(number).Path()+"/config", "job_owner=user1\nqueue="+n.queue+"\n", 0o644)
	rig.Write(n.t, n.task(number).Path()+"/addgrpid", "20001", 0o644)
	for _, name := range []string{"pid", "job_pid"} {
		rig.Write(n.t, n.task(number).Path()+"/"+name, strconv.Itoa(rig.Process(n.t, "sge_shepherd").Pid), 0o644)
	}
}

func TestJobFromBeforeAssignmentMayHoldAnyCard(t *testing.T) {
	n := toldNode(t, sge.HostPolicy{Assigns: true}, "t4", "t4", "t4")
	n.running(1, request.Job{Resources: consuming("gpu=2")})
	_, err := n.start(2, "gpu=1")
	require.ErrorContains(t, err, "gpu 0 busy, gpu 1 busy, gpu 2 busy")
	n.reports("gpu:0", "gpu.0.reason:job 1.1 may hold it; since it started before cards were assigned")

	n.devices.Devices[1].Processes = []sensor.Process{{PID: 7, Groups: []uint32{20001}}}
	n.pass(interval)
	n.reports("gpu_free:0")
	n.devices.Devices[0].Processes = n.devices.Devices[1].Processes
	n.pass(interval)
	n.devices.Devices[0].Processes, n.devices.Devices[1].Processes = nil, nil
	n.pass(time.Minute)
	require.Equal(t, []string{"0,1", "2"}, []string{n.devicesOf(1), n.mustStart(3, "gpu=1")}, "it keeps what it has shown")
}

func TestJobFromBeforeAssignmentThatIsKnown(t *testing.T) {
	for name, c := range map[string]struct {
		assigns bool
		job     request.Job
		away    error
		free    string
	}{
		"wants no card":          {true, request.Job{Resources: consuming("gpu=0")}, nil, "2"},
		"has the ids of a map":   {true, request.Job{Resources: consuming("gpu=1"), IDs: sge.Map{"gpu1"}}, nil, "1"},
		"cannot be asked about":  {true, request.Job{}, errors.New("away"), "0"},
		"on a host with no hook": {false, request.Job{Resources: consuming("gpu=1")}, nil, "2"},
	} {
		n := toldNode(t, sge.HostPolicy{Assigns: c.assigns}, "t4", "t4")
		n.running(1, c.job)
		n.away = c.away
		n.pass(interval)
		require.Contains(t, string(n.view.Report), "n:gpu_free:"+c.free, name)
	}
}

func TestOwnerWaitsForItsGuests(t *testing.T) {
	full := func(t *testing.T, queue string) (*node, <-chan control.Reply) {
		n := toldNode(t, sge.HostPolicy{Assigns: true, Displaces: []sge.Displacement{{Queue: "gpu.q", Guests: []string{"low.q"}}}}, "t4", "t4")
		n.queue = queue
		n.mustStart(1, "gpu=1")
		n.queue = "gpu.q"
		reply := n.arrive(2, request.Job{Resources: consuming("gpu=2")})
		n.pass(time.Minute)
		return n, reply
	}
	t.Run("that go", func(t *testing.T) {
		n, reply := full(t, "low.q")
		require.Len(t, n.jobs.waiting, 1)
		n.end(1)
		require.True(t, (<-reply).Granted)
	})
	t.Run("that stay", func(t *testing.T) {
		n, reply := full(t, "low.q")
		n.pass(control.GuestTime)
		require.NotEmpty(t, (<-reply).Error)
	})
	t.Run("that are only suspended", func(t *testing.T) {
		n, reply := full(t, "low.q")
		guest := rig.Process(t, "job")
		require.NoError(t, guest.Signal(syscall.SIGSTOP))
		rig.Write(t, n.task(1).Path()+"/job_pid", strconv.Itoa(guest.Pid), 0o644)
		rig.Await(t, "the guest to stop", func() (bool, string) { return n.task(1).Suspended(), "" })
		n.pass(interval)
		require.True(t, (<-reply).Granted)
	})
	t.Run("and for no other job", func(t *testing.T) {
		_, reply := full(t, "other.q")
		require.NotEmpty(t, (<-reply).Error)
	})
}

func TestGuestsCardsStayOnOffer(t *testing.T) {
	displaces := sge.HostPolicy{Assigns: true, Displaces: []sge.Displacement{{Queue: "gpu.q", Guests: []string{"low.q"}}}}
	for queue, offer := range map[string][]string{"low.q": {"gpu.a100:1", "gpu_model:a100+t4"}, "gpu.q": {"gpu.a100:0", "gpu_model:t4"}} {
		n := toldNode(t, displaces, "t4", "a100")
		n.queue = queue
		n.mustStart(1, "gpu=1,gpu_mem=40G")
		n.reports(offer...)
	}

	n := toldNode(t, displaces, "t4", "t4")
	n.queue = "low.q"
	n.running(1, request.Job{Resources: consuming("gpu=1")})
	n.pass(interval)
	n.reports("gpu:2", "gpu_free:0")
	n.queue = "gpu.q"
	owner := n.arrive(2, request.Job{Resources: consuming("gpu=1")})
	n.pass(time.Minute)
	require.Len(t, n.jobs.waiting, 1, "a guest from before assignment may hold either card")
	n.end(1)
	require.True(t, (<-owner).Granted)
}

func TestOwnerWaitsForTheGuestsThatManageHasRequeued(t *testing.T) {
	n := toldNode(t, sge.HostPolicy{}, "t4")
	n.mustStart(1, "gpu=1")
	owner := n.arrive(2, request.Job{Resources: consuming("gpu=1"), Awaits: []string{"1.1"}})
	n.pass(control.EvictionTime - time.Minute)
	require.Len(t, n.jobs.waiting, 1)
	n.end(1)
	require.True(t, (<-owner).Granted)

	forged := n.arrive(3, request.Job{Resources: consuming("gpu=1"), Awaits: []string{"2.1"}})
	n.pass(control.EvictionTime + interval)
	require.NotEmpty(t, (<-forged).Error)
}

func TestReservationKeepsItsCards(t *testing.T) {
	reserve := func(n *node, id, requests string, in time.Duration) {
		n.booked = append(n.booked, sge.Reservation{
			ID: id, Start: n.clock.Add(in), End: n.clock.Add(in + time.Hour), Resources: consuming(requests), Slots: []sge.HostSlots{{Host: "n", Slots: 1}},
		})
	}
	for name, c := range map[string]struct {
		reserved       string
		in             time.Duration
		queue, request string
		gets           string
	}{
		"by a figure":          {"gpu=2,gpu.a100=2", 0, "", "gpu=1,gpu_mem=40g", ""},
		"by a pattern":         {"gpu=2,gpu.a100=2", 0, "", "gpu=1,gpu_model=*a100*", ""},
		"as a share":           {"gpu=2,gpu.a100=2", 0, "", "gpu_share=20G", ""},
		"any card":             {"gpu=2,gpu.a100=2", 0, "", "gpu=1", "2"},
		"one is left":          {"gpu=1,gpu.a100=1", 0, "", "gpu=1,gpu_mem=40g", "0"},
		"reserved by a figure": {"gpu=2,gpu_mem=40G", 0, "", "gpu=1,gpu.a100=1", ""},
		"reserved by count":    {"gpu=2", 0, "", "gpu=1,gpu_mem=40g", "0"},
		"by count, per slot":   {"gpu=3", 0, "", "gpu_per_slot=1", ""},
		"later, without end":   {"gpu=2,gpu.a100=2", 2 * time.Hour, "", "gpu=1,gpu_mem=40g", ""},
		"later, and short":     {"gpu=2,gpu.a100=2", 2 * time.Hour, "", "gpu=1,gpu_mem=40g,h_rt=1:0:0", "0"},
		"later, a short queue": {"gpu=2,gpu.a100=2", 2 * time.Hour, "short.q", "gpu=1,gpu_mem=40g", "0"},
	} {
		n := toldNode(t, sge.HostPolicy{}, "a100", "a100", "t4")
		n.tell(sge.Policy{Strongest: true})
		reserve(n, "1", c.reserved, c.in)
		n.queue = c.queue
		devices, err := n.start(1, c.request)
		require.Equal(t, c.gets, devices, "%s: %v", name, err)
	}

	alike := toldNode(t, sge.HostPolicy{}, "t4", "t4")
	reserve(alike, "1", "gpu_per_slot=1", 0)
	alike.mustStart(1, "gpu=1")
	_, err := alike.start(2, "gpu=1")
	require.Error(t, err, "the other card is reserved under another name")

	n := toldNode(t, sge.HostPolicy{}, "a100", "a100", "a100", "t4")
	reserve(n, "1", "gpu=2,gpu.a100=2", 0)
	reserve(n, "2", "gpu=1,gpu.a100=1", 2*time.Hour)
	own := n.arrive(1, request.Job{Resources: consuming("gpu=1,gpu.a100=1"), Reservation: "1"})
	n.pass(interval)
	require.True(t, (<-own).Granted)
	require.Equal(t, "1", n.mustStart(2, "gpu=1,gpu_mem=40g"), "the first has taken one of its two, and the second comes after it")
}

func TestNoCardIsGrantedWhileTheReservationsAreUnknown(t *testing.T) {
	n := toldNode(t, sge.HostPolicy{}, "a100", "t4")
	n.away = errors.New("away")
	_, err := n.start(1, "gpu=1")
	require.ErrorContains(t, err, "cannot tell which cards are reserved: away")
	n.away = nil
	n.mustStart(2, "gpu=1")
}

func TestCardsThatWereSetAsideComeFreeOnQmastersWord(t *testing.T) {
	n := toldNode(t, sge.HostPolicy{}, "t4", "t4")
	require.NoError(t, os.MkdirAll(n.task(1).Path(), 0o755))
	require.NoError(t, n.task(1).Grant(spool.Grant{Grant: sensor.Grant{Devices: []string{"0"}}}))
	for _, c := range []struct {
		start string
		away  error
		free  string
	}{{"100", nil, "1"}, {"", errors.New("away"), "1"}, {"", nil, "2"}} {
		n.runStart, n.away = c.start, c.away
		n.pass(time.Minute)
		n.reports("gpu_free:" + c.free)
	}
}

func TestStalledLoopIsNoFailureOfTheCards(t *testing.T) {
	n := newNode(t, "", sensortest.Reading("t4"))
	records := n.settings.State().Join("records")
	require.NoError(t, os.MkdirAll(records, 0o755))
	rig.Write(t, n.settings.Path, strings.Replace(rig.Read(n.settings.Path), "'off'", "'"+records+"'", 1), 0o644)
	n.follower = config.Follower{Source: n.follower.Source}
	n.loadSettings()
	n.pass(time.Minute)
	stale := n.devices
	n.clock = n.clock.Add(5 * time.Minute) // as on a spool whose server is away
	n.tick()
	n.handleReading(worker.Result{Reading: stale})
	n.reports("gpu_status:hung")
	n.pass(interval)
	n.devices.Devices[0].Health.RemapFailed = true
	n.pass(interval)
	events := rig.AwaitText(t, "remapping", func() string {
		files, _ := filepath.Glob(records + "/n/*.events.jsonl")
		return rig.Read(strings.Join(files, ""))
	})
	require.Equal(t, 1, strings.Count(events, "\n"), events)
}

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == meter.Argument {
		meter.Main()
		return
	}
	m.Run()
}
