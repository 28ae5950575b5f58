package sensor_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
	"gpusensor/sensor/sensortest"
)

func states(s *sensor.Snapshot) (all []sensor.State) {
	for _, c := range s.Cards {
		all = append(all, c.State)
	}
	return all
}

func TestStrangerNeedsTwoReadingsRunning(t *testing.T) {
	idle, taken := sensortest.Reading("t4"), sensortest.Reading("t4")
	taken.Devices[0].Processes = []sensor.Process{{PID: 7}}
	require.Equal(t, []sensor.State{sensor.Busy}, states(sensor.Decide(taken, sensor.Claims{}, sensortest.Policy, nil)), "a first reading counts alone")

	s := sensor.Decide(idle, sensor.Claims{}, sensortest.Policy, nil)
	require.Equal(t, []sensor.State{sensor.Busy}, states(sensor.Decide(taken, sensor.Claims{}, sensortest.Policy, s.Recollection())))
	for i, step := range []struct {
		r    sensor.Reading
		want sensor.State
	}{{taken, sensor.Free}, {idle, sensor.Free}, {taken, sensor.Free}, {taken, sensor.Busy}, {taken, sensor.Busy}, {idle, sensor.Free}} {
		s = sensor.Decide(step.r, sensor.Claims{}, sensortest.Policy, s)
		require.Equal(t, []sensor.State{step.want}, states(s), i)
		_, err := alloc.Choose(s, alloc.Need{Cards: 1})
		require.Equal(t, len(step.r.Devices[0].Processes) > 0, err != nil, "one reading is enough to keep a card from a job")
	}
	require.Empty(t, taken.Devices[0].Processes[0].Job, "the reading is not changed")
}

func TestWhoIsOnACard(t *testing.T) {
	r := sensortest.Reading("t4", "t4", "t4", "t4", "t4", "t4", "t4")
	r.Devices[0].Processes = []sensor.Process{{PID: 1, Groups: []uint32{5, 100}}}
	r.Devices[1].Processes = []sensor.Process{{PID: 2, Groups: []uint32{101}}}
	r.Devices[2].Processes = []sensor.Process{{PID: 3, Name: "miner"}}
	for i := 3; i < 7; i++ {
		r.Devices[i].Memory = &sensor.Memory{Total: 15 * sensortest.GiB, Used: new(uint64(sensortest.GiB))}
	}
	r.Devices[4].SystemMemory, r.Devices[5].Memory.Used, r.Devices[6].Listed = true, nil, false
	s := sensor.Decide(r, sensor.Claims{Jobs: []sensor.Job{{ID: "8.1", Groups: []uint32{100}}, sensortest.Granted("9.1", 101, sensor.Grant{Devices: []string{"2"}})}}, sensortest.Policy, nil)

	require.Equal(t, []sensor.State{sensor.InJob, sensor.Busy, sensor.InJob, sensor.Busy, sensor.Free, sensor.Free, sensor.Free}, states(s))
	require.Equal(t, "in use by job 8.1", s.Cards[0].Reason)
	require.Equal(t, "process 2 belongs to job 9.1, which was not granted it", s.Cards[1].Reason)
	require.Equal(t, []string{"stranger on a granted card: process 3 (miner) belongs to no job"}, s.Cards[2].Warnings)
}

func TestScoreRanksAsUsersWould(t *testing.T) {
	s := sensor.Decide(sensortest.Reading("t4", "v100", "a10", "a100", "l40s"), sensor.Claims{}, sensortest.Policy, nil)
	for i := 1; i < len(s.Cards); i++ {
		require.Greater(t, *s.Cards[i].Score, *s.Cards[i-1].Score, s.Cards[i].Model)
	}
}

func TestScoreByAnotherRate(t *testing.T) {
	r := sensortest.Reading("a100", "t4", "t4")
	r.Devices[1].Spec = sensortest.Spec("", 16, 89, 10240, 3165, 11501, 256).Spec // RTX 4080 SUPER
	r.Devices[2].Spec = sensortest.Spec("", 288, 100, 40960, 2100, 8000, 8192).Spec
	for rate, want := range map[sensor.Rate][]float64{"": {174.1, 218.4, 1678.7}, sensor.FP32: {174.1, 218.4, 1678.7}, sensor.Tensor: {696.6, 436.8, 4999}, sensor.FP64: {123.1, 27.3, 1187}} {
		p := sensortest.Policy
		p.ScoreBy = rate
		cards := sensor.Decide(r, sensor.Claims{}, p, nil).Cards
		require.Equal(t, want, []float64{*cards[0].Score, *cards[1].Score, *cards[2].Score}, rate)
	}
}
