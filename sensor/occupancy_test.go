package sensor_test

import (
	"testing"

	"gpusensor/sensor"
	"gpusensor/sensor/sensortest"

	"github.com/stretchr/testify/require"
)

func TestDesktopAndUnaccountedMemory(t *testing.T) {
	p := sensortest.Policy
	p.DesktopMemory, p.IgnoreProcesses = 2*sensortest.GiB, append(sensor.DefaultIgnored(), "agent")
	computing := func(name string, uid int, mib uint64) sensor.Process {
		return sensor.Process{Name: name, UID: &uid, Bytes: new(mib * sensor.Mebibyte)}
	}
	both := func(mib uint64) sensor.Process {
		return sensor.Process{Name: "remote-desktop", Graphics: true, AlsoComputes: true, Bytes: new(mib * sensor.Mebibyte)}
	}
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
		{append(desktop, client("blender", 9216)), 9966, "(blender) belongs to no job, and such graphics clients and ignored programs hold 9916 MiB"},
		{[]sensor.Process{{Name: "miner", Bytes: new(uint64(1))}}, 1, "(miner) belongs to no job"},
		{[]sensor.Process{client("Xorg", 3000)}, 3100, "(Xorg) belongs to no job"},
		{[]sensor.Process{client("Xorg", 1500), computing("gnome-shell", 1000, 1500)}, 3000, "hold 3000 MiB"},
		{[]sensor.Process{computing("nvidia-cuda-mps-server", 0, 30)}, 30, ""},
		{[]sensor.Process{computing("nvidia-cuda-mps-server", 0, 9000)}, 9000, "hold 9000 MiB"},
		{[]sensor.Process{computing("agent", 0, 9000)}, 9000, ""},
		{[]sensor.Process{computing("agent", 1000, 9000)}, 9000, "hold 9000 MiB"},
		{[]sensor.Process{{Name: "Xorg"}}, 9000, "hold 9000 MiB"},
		{append(desktop, both(176)), 900, ""},
		{[]sensor.Process{both(9000)}, 9000, "hold 9000 MiB"},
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

func TestDesktopThatComputesHasAnExclusiveCardsOnlyContext(t *testing.T) {
	r, p := sensortest.Reading("t4"), sensor.Policy{DesktopMemory: sensortest.GiB}
	r.Devices[0].ComputeMode, r.Devices[0].Processes = new(3), []sensor.Process{{Graphics: true, AlsoComputes: true, Bytes: new(uint64(1))}}
	require.Equal(t, []sensor.State{sensor.Busy}, states(sensor.Decide(r, sensor.Claims{}, p, nil)))
}

func TestDesktopLeavesACardFreeOnlyWhileThatRests(t *testing.T) {
	r, p := sensortest.Reading("t4", "t4", "t4"), sensor.Policy{DesktopMemory: sensortest.GiB}
	for i, percent := range [][2]float64{{10, 100}, {100, 100}, {100, 0}} { // in the window, and of late
		d := &r.Devices[i]
		d.Processes = []sensor.Process{{Graphics: true, AlsoComputes: true, Bytes: new(uint64(1))}}
		d.Util, d.Recent = &percent[0], &sensor.Activity{Core: []sensor.Span{{Length: 1, Percent: percent[1]}}}
	}
	require.Equal(t, []sensor.State{sensor.Free, sensor.Busy, sensor.Free}, states(sensor.Decide(r, sensor.Claims{}, p, nil)))
}

func TestJobsProcessOnAnotherCard(t *testing.T) {
	p := sensor.Policy{DesktopMemory: 2 * sensortest.GiB, IgnoreProcesses: sensor.DefaultIgnored()}
	for _, c := range []struct {
		name     string
		graphics bool
		mib      uint64
		uses     bool
	}{
		{"renderer", true, 4, false}, {"renderer", true, 900, true}, {"trainer", false, 4, true},
		{"nvidia-cuda-mps-server", false, 30, false}, {"Xorg", false, 9000, true},
	} {
		r := sensortest.Reading("t4", "t4")
		r.Devices[1].Processes = []sensor.Process{{Name: c.name, Graphics: c.graphics, Bytes: new(c.mib * sensor.Mebibyte), Groups: []uint32{100}}}
		for used, grant := range map[sensor.State]*sensor.Grant{sensor.Busy: {Devices: []string{"0"}}, sensor.InJob: nil} {
			card := sensor.Decide(r, sensor.Claims{Jobs: []sensor.Job{{ID: "1.1", Groups: []uint32{100}, Grant: grant}}}, p, nil).Cards[1]
			require.Equal(t, map[bool]sensor.State{true: used, false: sensor.Free}[c.uses], card.State, "%+v", c)
			require.Equal(t, c.mib == 4 && c.graphics, len(card.Tenants) == 0, "a stray context is not billed")
		}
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
