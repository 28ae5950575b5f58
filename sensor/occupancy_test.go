package sensor_test

import (
	"testing"

	"gpusensor/sensor"
	"gpusensor/sensor/sensortest"

	"github.com/stretchr/testify/require"
)

func TestDesktopAndUnaccountedMemory(t *testing.T) {
	p := sensortest.Policy
	p.DesktopMemory, p.IgnoreProcesses = 2*sensortest.GiB, []string{"Xorg"}
	client := func(name string, mib uint64) sensor.Process {
		return sensor.Process{Name: name, Graphics: true, Bytes: new(mib * sensor.Mebibyte)}
	}
	desktop := []sensor.Process{client("plasmashell", 200), client("firefox", 400), client("X", 100)}
	for _, c := range []struct {
		processes []sensor.Process
		usedMiB   uint64
		reason    string
	}{
		{desktop, 750, ""},
		{append(desktop, client("blender", 9216)), 9966, "(blender) belongs to no job, and such graphics clients hold 9916 MiB"},
		{[]sensor.Process{{Name: "miner", Bytes: new(uint64(1))}}, 1, "(miner) belongs to no job"},
		{[]sensor.Process{client("Xorg", 3000)}, 3100, ""},
		{[]sensor.Process{client("Xorg", 100)}, 9100, "9000 MiB in use beyond what its processes hold"},
		{desktop, 5700, "5000 MiB in use beyond"},
		{[]sensor.Process{{Name: "firefox", Graphics: true}}, 700, ""},
		{[]sensor.Process{{Name: "blender", Graphics: true}}, 9000, "hold 9000 MiB"},
	} {
		r := sensortest.Reading("t4")
		r.Devices[0].Processes, r.Devices[0].Memory = c.processes, &sensor.Memory{Total: 15 * sensortest.GiB, Used: new(c.usedMiB * sensor.Mebibyte)}
		card := sensor.Decide(r, sensor.Claims{}, p, nil).Cards[0]
		require.Equal(t, c.reason == "", card.State == sensor.Free, card.Reason)
		require.Contains(t, card.Reason, c.reason)
	}
}

func TestFailingListFreesNoCard(t *testing.T) {
	claims := sensor.Claims{Jobs: []sensor.Job{{ID: "1.1", Groups: []uint32{100}}}}
	old := func() sensor.Reading { // with no figure for used memory
		r := sensortest.Reading("t4", "t4", "t4", "t4")
		for i := range r.Devices {
			r.Devices[i].Memory = &sensor.Memory{Total: 15 * sensortest.GiB, Free: 15*sensortest.GiB - 300*sensor.Mebibyte}
		}
		return r
	}
	r := old()
	r.Devices[0].Processes, r.Devices[1].Processes = []sensor.Process{{PID: 1}}, []sensor.Process{{PID: 2, Groups: []uint32{100}}}
	s := sensor.Decide(r, claims, sensortest.Policy, nil)

	r = old()
	r.Devices[2].Memory.Free = sensortest.GiB
	for i := range r.Devices {
		r.Devices[i].Listed, r.Devices[i].ListFailed = false, true
	}
	hung := sensor.Reading{Time: sensortest.Noon, Driver: sensor.Driver{Status: sensor.Hung}}
	for _, previous := range []func() *sensor.Snapshot{
		func() *sensor.Snapshot { return s }, func() *sensor.Snapshot { return s.Recollection() }, func() *sensor.Snapshot { return sensor.Decide(hung, claims, sensortest.Policy, s) },
	} {
		s = sensor.Decide(r, claims, sensortest.Policy, previous())
		require.Equal(t, []sensor.State{sensor.Busy, sensor.Busy, sensor.Busy, sensor.Free}, states(s))
	}
	require.Equal(t, []sensor.State{sensor.Free, sensor.Free, sensor.Free, sensor.Free}, states(sensor.Decide(old(), claims, sensortest.Policy, s)))
}

func TestJobWithNoGroupIsKnownByScopeOrDescent(t *testing.T) {
	r := sensortest.Reading("t4", "t4", "t4")
	for i, p := range []sensor.Process{{PID: 1, Scope: "jobs.slice/7.scope"}, {PID: 2, Parents: []int{30, 20, 1}}, {PID: 3, Scope: "jobs.slice/8.scope", Parents: []int{1}}} {
		r.Devices[i].Processes = []sensor.Process{p}
	}
	claims := sensor.Claims{Jobs: []sensor.Job{{ID: "7.1", Scopes: []string{"jobs.slice/7.scope"}, Shepherds: []int{20}}}}
	require.Equal(t, []sensor.State{sensor.InJob, sensor.InJob, sensor.Busy}, states(sensor.Decide(r, claims, sensortest.Policy, nil)))
}
