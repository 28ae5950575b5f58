package sensor

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const gib = 1 << 30

var (
	noon   = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	policy = Policy{IdleMemory: gib / 2, MaxShares: 3, FatalXids: []int{79}}
	kinds  = map[string]Device{
		"t4":   spec("Tesla T4", 15, Capability{7, 5}, 2560, 1590, 5001, 256),
		"a10":  spec("NVIDIA A10", 22, Capability{8, 6}, 9216, 1695, 6251, 384),
		"v100": spec("Tesla V100-SXM2-32GB", 32, Capability{7, 0}, 5120, 1530, 877, 4096),
		"a100": spec("NVIDIA A100-SXM4-40GB", 40, Capability{8, 0}, 6912, 1410, 1215, 5120),
		"big":  spec("NVIDIA A100-SXM4-80GB", 80, Capability{8, 0}, 6912, 1410, 1593, 5120),
		"l40s": spec("NVIDIA L40S", 45, Capability{8, 9}, 18176, 2520, 9001, 384),
	}
)

func spec(name string, size uint64, cc Capability, cores, clock, memClock, bits int) Device {
	return Device{
		Identity: Identity{Name: name}, Spec: Spec{Capability: &cc, Cores: &cores, MaxClockMHz: &clock, MaxMemClockMHz: &memClock, MemBusBits: &bits},
		Usage: Usage{Listed: true, Memory: &Memory{Total: size * gib, Free: size * gib, Used: new(uint64(0))}},
	}
}

// reading has a card of each named kind, whose UUIDs are "0", "1" and so on.
func reading(names ...string) Reading {
	r := Reading{Time: noon, Driver: Driver{Status: OK}}
	for i, name := range names {
		d := kinds[name]
		d.Index, d.UUID, d.BusID = i, fmt.Sprint(i), fmt.Sprintf("0000:%02x:00.0", i)
		r.Devices, r.Bus = append(r.Devices, d), append(r.Bus, BusCard{BusID: d.BusID, NUMA: new(i / 4)})
	}
	return r
}

func states(s *Snapshot) (all []State) {
	for _, c := range s.Cards {
		all = append(all, c.State)
	}
	return all
}

func granted(id string, gid uint32, g Grant) Job {
	return Job{ID: id, Groups: []uint32{gid}, Grant: &g}
}

func TestStrangerNeedsTwoReadingsRunning(t *testing.T) {
	idle, taken := reading("t4"), reading("t4")
	taken.Devices[0].Processes = []Process{{PID: 7}}
	require.Equal(t, []State{Busy}, states(Decide(taken, Claims{}, policy, nil)), "a first reading counts alone")

	s := Decide(idle, Claims{}, policy, nil)
	require.Equal(t, []State{Busy}, states(Decide(taken, Claims{}, policy, s.Recollection())))
	for i, step := range []struct {
		r    Reading
		want State
	}{{taken, Free}, {idle, Free}, {taken, Free}, {taken, Busy}, {taken, Busy}, {idle, Free}} {
		s = Decide(step.r, Claims{}, policy, s)
		require.Equal(t, []State{step.want}, states(s), i)
		_, err := s.Choose(Request{Cards: 1})
		require.Equal(t, len(step.r.Devices[0].Processes) > 0, err != nil, "one reading is enough to keep a card from a job")
	}
	require.Empty(t, taken.Devices[0].Processes[0].Job, "the reading is not changed")
}

func TestWhoIsOnACard(t *testing.T) {
	r := reading("t4", "t4", "t4", "t4", "t4", "t4", "t4")
	r.Devices[0].Processes = []Process{{PID: 1, Groups: []uint32{5, 100}}}
	r.Devices[1].Processes = []Process{{PID: 2, Groups: []uint32{101}}}
	r.Devices[2].Processes = []Process{{PID: 3, Name: "miner"}}
	for i := 3; i < 7; i++ {
		r.Devices[i].Memory = &Memory{Total: 15 * gib, Used: new(uint64(gib))}
	}
	r.Devices[4].SystemMemory, r.Devices[5].Memory.Used, r.Devices[6].Listed = true, nil, false
	s := Decide(r, Claims{Jobs: []Job{{ID: "8.1", Groups: []uint32{100}}, granted("9.1", 101, Grant{Devices: []string{"2"}})}}, policy, nil)

	require.Equal(t, []State{InJob, Busy, InJob, Busy, Free, Free, Free}, states(s))
	require.Equal(t, "in use by job 8.1", s.Cards[0].Reason)
	require.Equal(t, "process 2 belongs to job 9.1, which was not granted it", s.Cards[1].Reason)
	require.Equal(t, []string{"stranger on a granted card: process 3 (miner) belongs to no job"}, s.Cards[2].Warnings)
}

func TestScoreRanksAsUsersWould(t *testing.T) {
	s := Decide(reading("t4", "v100", "a10", "a100", "l40s"), Claims{}, policy, nil)
	for i := 1; i < len(s.Cards); i++ {
		require.Greater(t, *s.Cards[i].Score, *s.Cards[i-1].Score, s.Cards[i].Model)
	}
}

func TestScoreByAnotherRate(t *testing.T) {
	r := reading("a100", "t4", "t4")
	r.Devices[1].Spec = spec("", 16, Capability{8, 9}, 10240, 3165, 11501, 256).Spec // RTX 4080 SUPER
	r.Devices[2].Spec = spec("", 288, Capability{10, 0}, 40960, 2100, 8000, 8192).Spec
	for rate, want := range map[Rate][]float64{"": {174.1, 218.4, 1678.7}, FP32: {174.1, 218.4, 1678.7}, Tensor: {696.6, 436.8, 4999}, FP64: {123.1, 27.3, 1187}} {
		p := policy
		p.ScoreBy = rate
		cards := Decide(r, Claims{}, p, nil).Cards
		require.Equal(t, want, []float64{*cards[0].Score, *cards[1].Score, *cards[2].Score}, rate)
	}
}
