package daemon

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/cmd/internal/worker"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

const interval = 5 * time.Second

// node is a loop whose clock, driver and qmaster are the test's. Nothing happens but what the test calls.
type node struct {
	*loop
	t       *testing.T
	clock   time.Time
	devices sensor.Reading
	asked   bool // for a reading

	fixed    sge.Object // the host's complex_values
	away     error      // qmaster's answer to all
	remote   request.Job
	booked   []sge.Reservation
	runStart string
	calls    int // of qmaster

	queue string // of the jobs that arrive
}

func newNode(t *testing.T, settings string, cards sensor.Reading) *node {
	dir := rig.TempDir(t)
	rig.Write(t, dir+"/common/"+sge.ShepherdLauncher, "", 0o755)
	rig.Write(t, dir+"/common/bootstrap", "", 0o644)
	require.NoError(t, os.MkdirAll(dir+"/spool/active_jobs", 0o755))
	paths := strings.ReplaceAll("run_dir='DIR/run'\nstate_dir='DIR/state'\nlog='DIR/log'\nsysfs_root='DIR'\nrecords_dir='off'\n", "DIR", dir)
	rig.Write(t, dir+"/settings", paths+settings, 0o644)
	server := control.NewServer(func() []byte { return nil })
	t.Cleanup(server.Close)
	n := &node{t: t, clock: time.Now(), devices: cards}
	n.loop = newLoop(config.Source{Path: dir + "/settings", Host: "n"}, state.Origin{Spool: dir + "/spool", Common: dir + "/common"}, outside{
		now: func() time.Time { return n.clock }, qmaster: n, read: func(worker.Request) { n.asked = true }, server: server,
		reportInterval: func() time.Duration { return time.Second }, post: func(*View, bool) {},
	})
	t.Cleanup(n.close)
	n.loadSettings()
	return n
}

func (n *node) host(config.Settings) (sge.HostStatus, error) {
	n.calls++
	return sge.HostStatus{Values: n.fixed}, n.away
}

func (n *node) configuration(config.Settings) (sge.Complexes, sge.Object, error) {
	n.calls++
	return sge.Complexes{}, sge.Object{{Name: "schedule_interval", Value: "0:0:10"}}, n.away
}

func (n *node) job(task spool.Task, _ spool.GPUNames, _ config.Settings) (request.Job, error) {
	job := n.remote
	job.Task = task.Name
	return job, n.away
}

func (n *node) jobInfo(spool.Task, config.Settings) (sensor.JobInfo, error) {
	return n.remote.Info, n.away
}

func (n *node) hostReservations(config.Settings) (calendar, error) {
	return calendar{list: n.booked, runTimes: map[string]time.Duration{"short.q": time.Hour}}, n.away
}

func (n *node) runHere(spool.Task, string, config.Settings) (string, error) {
	return n.runStart, n.away
}

// tell writes what setup would.
func (n *node) tell(p sge.Policy) {
	rig.Write(n.t, n.origin.Common+"/"+sge.CopyFile, sge.Copy{Policy: p}.String(), 0o644)
	n.loadSettings()
}

// settle answers all that the loop has asked for.
func (n *node) settle() {
	inBackground := func() bool {
		return n.reservations.asking || n.earlier.asking() || slices.ContainsFunc(slices.Collect(maps.Values(n.described)), func(d *description) bool { return d.asking }) || slices.ContainsFunc(slices.Collect(maps.Values(n.jobs.checks)), func(c *setAsideCheck) bool { return c.asking })
	}
	for n.asked || n.cell.asking || inBackground() {
		if inBackground() {
			(<-n.replies)()
			n.asked = true
			continue
		}
		if n.cell.asking {
			n.handleAnswer(<-n.cell.answers)
			continue
		}
		n.asked, n.devices.Time = false, n.clock
		n.handleReading(worker.Result{Reading: n.devices, Asked: n.clock})
	}
}

func (n *node) pass(d time.Duration) {
	for until := n.clock.Add(d); n.clock.Before(until); {
		n.clock = n.clock.Add(interval)
		n.tick()
		n.settle()
	}
}

func (n *node) reports(values ...string) {
	n.t.Helper()
	for _, value := range values {
		require.Contains(n.t, string(n.view.Report), "\nn:"+value+"\n")
	}
}

func (n *node) task(number int) spool.Task {
	return spool.Task{Spool: n.spool(), Name: fmt.Sprint(number, ".1")}
}

func consuming(requests string) []sge.Resource {
	resources := sge.Complexes{}.Requests(requests)
	for i := range resources {
		if c, _ := loadvalue.Lookup(resources[i].Name, "gpu"); c.Consumable {
			resources[i].Consumable = 2
		}
	}
	return resources
}

// arrive has a job ask for its cards.
func (n *node) arrive(number int, job request.Job) <-chan control.Reply {
	task := n.task(number)
	rig.Write(n.t, task.Path()+"/config", "job_owner=user1\nqueue="+n.queue+"\n", 0o644)
	rig.Write(n.t, task.Path()+"/pid", strconv.Itoa(rig.Process(n.t, "sge_shepherd").Pid), 0o644)
	job.Task, job.Slots = task.Name, 1
	call, reply := control.NewCall(control.Request{Kind: control.Admit, Job: &job}, n.clock)
	n.handleCall(call)
	return reply
}

// start returns a job's devices, or why it was refused.
func (n *node) start(number int, requests string) (string, error) {
	reply := n.arrive(number, request.Job{Resources: consuming(requests)})
	for n.settle(); len(n.jobs.waiting) > 0; n.settle() {
		n.clock, n.asked = n.clock.Add(retryTime), true
	}
	if r := <-reply; r.Error != "" {
		require.NoError(n.t, os.RemoveAll(n.task(number).Path()))
		return "", errors.New(r.Error)
	}
	return n.devicesOf(number), nil
}

func (n *node) mustStart(number int, requests string) string {
	n.t.Helper()
	devices, err := n.start(number, requests)
	require.NoError(n.t, err)
	return devices
}

func (n *node) devicesOf(number int) string {
	g, err := n.task(number).Granted()
	require.NoError(n.t, err)
	require.NotNil(n.t, g)
	return strings.Join(g.Devices, ",")
}

func (n *node) end(number int) {
	require.NoError(n.t, os.RemoveAll(n.task(number).Path()))
	n.pass(interval)
}
