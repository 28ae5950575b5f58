package sensor

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDesktopAndUnaccountedMemory(t *testing.T) {
	p := policy
	p.DesktopMemory, p.IgnoreProcesses = 2*gib, []string{"Xorg"}
	client := func(name string, mib uint64) Process {
		return Process{Name: name, Graphics: true, Bytes: new(mib * mebibyte)}
	}
	desktop := []Process{client("plasmashell", 200), client("firefox", 400), client("X", 100)}
	for _, c := range []struct {
		processes []Process
		usedMiB   uint64
		reason    string
	}{
		{desktop, 750, ""},
		{append(desktop, client("blender", 9216)), 9966, "(blender) belongs to no job, and such graphics clients hold 9916 MiB"},
		{[]Process{{Name: "miner", Bytes: new(uint64(1))}}, 1, "(miner) belongs to no job"},
		{[]Process{client("Xorg", 3000)}, 3100, ""},
		{[]Process{client("Xorg", 100)}, 9100, "9000 MiB in use beyond what its processes hold"},
		{desktop, 5700, "5000 MiB in use beyond"},
		{[]Process{{Name: "firefox", Graphics: true}}, 700, ""},
		{[]Process{{Name: "blender", Graphics: true}}, 9000, "hold 9000 MiB"},
	} {
		r := reading("t4")
		r.Devices[0].Processes, r.Devices[0].Memory = c.processes, &Memory{Total: 15 * gib, Used: new(c.usedMiB * mebibyte)}
		card := Decide(r, Claims{}, p, nil).Cards[0]
		require.Equal(t, c.reason == "", card.State == Free, card.Reason)
		require.Contains(t, card.Reason, c.reason)
	}
}

func TestFailingListFreesNoCard(t *testing.T) {
	claims := Claims{Jobs: []Job{{ID: "1.1", Groups: []uint32{100}}}}
	old := func() Reading { // with no figure for used memory
		r := reading("t4", "t4", "t4", "t4")
		for i := range r.Devices {
			r.Devices[i].Memory = &Memory{Total: 15 * gib, Free: 15*gib - 300*mebibyte}
		}
		return r
	}
	r := old()
	r.Devices[0].Processes, r.Devices[1].Processes = []Process{{PID: 1}}, []Process{{PID: 2, Groups: []uint32{100}}}
	s := Decide(r, claims, policy, nil)

	r = old()
	r.Devices[2].Memory.Free = gib
	for i := range r.Devices {
		r.Devices[i].Listed, r.Devices[i].ListFailed = false, true
	}
	hung := Reading{Time: noon, Driver: Driver{Status: Hung}}
	for _, previous := range []func() *Snapshot{
		func() *Snapshot { return s }, func() *Snapshot { return s.Recollection() }, func() *Snapshot { return Decide(hung, claims, policy, s) },
	} {
		s = Decide(r, claims, policy, previous())
		require.Equal(t, []State{Busy, Busy, Busy, Free}, states(s))
	}
	require.Equal(t, []State{Free, Free, Free, Free}, states(Decide(old(), claims, policy, s)))
}

func TestJobWithNoGroupIsKnownByScopeOrDescent(t *testing.T) {
	r := reading("t4", "t4", "t4")
	for i, p := range []Process{{PID: 1, Scope: "jobs.slice/7.scope"}, {PID: 2, Parents: []int{30, 20, 1}}, {PID: 3, Scope: "jobs.slice/8.scope", Parents: []int{1}}} {
		r.Devices[i].Processes = []Process{p}
	}
	claims := Claims{Jobs: []Job{{ID: "7.1", Scopes: []string{"jobs.slice/7.scope"}, Shepherds: []int{20}}}}
	require.Equal(t, []State{InJob, InJob, Busy}, states(Decide(r, claims, policy, nil)))
}
