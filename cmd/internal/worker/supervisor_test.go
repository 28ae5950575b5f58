package worker

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/sensor"
)

// TestMain makes the test binary its own worker.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == Argument {
		Main()
		return
	}
	rig.MainWithoutBinary(m)
}

type supervised struct {
	*rig.Host
	*Supervisor
	t   *testing.T
	req Request
}

func supervise(t *testing.T, host string, settings ...string) *supervised {
	s := &supervised{Host: rig.NewHost(t, host, settings...), Supervisor: Supervise(), t: t}
	t.Cleanup(func() { s.Stop() })
	loaded, err := config.Source{Path: s.Settings()}.Load()
	require.NoError(t, err)
	s.req = NewRequest(loaded)
	return s
}

func (s *supervised) result() Result {
	for {
		select {
		case r := <-s.Results:
			if r.Driver.Status != sensor.Starting {
				return r
			}
		case <-time.After(rig.Deadline):
			require.Fail(s.t, "no result")
		}
	}
}

// until asks for readings until one has the status, and returns the workers that there then are.
func (s *supervised) until(status sensor.Status) []int {
	rig.Await(s.t, string(status), func() (bool, string) {
		s.Ask(s.req)
		r := s.result()
		return r.Driver.Status == status, r.Driver.Reason
	})
	return rig.Children(os.Getpid())
}

func (s *supervised) awaitNoWorker() {
	rig.Await(s.t, "the worker to go", func() (bool, string) { return len(rig.Children(os.Getpid())) == 0, "" })
}

func TestWorkerIsKeptUntilItFails(t *testing.T) {
	s := supervise(t, "t4x2")
	first := s.until(sensor.OK)
	require.Len(t, first, 1)
	require.Equal(t, first, s.until(sensor.OK))

	s.Change("driver crash=GetCount")
	require.Empty(t, s.until(sensor.Crashed))
	s.Change("driver crash=")
	second := s.until(sensor.OK)

	s.req.Timeout = time.Second
	s.Change("driver wedge=GetCount")
	s.until(sensor.Hung)
	s.Change("driver wedge=")
	require.NotEqual(t, second, s.until(sensor.OK))
	s.Stop()
	s.awaitNoWorker()
}

func TestRequestDuringAReadingGetsTheNext(t *testing.T) {
	s := supervise(t, "t4x2")
	s.until(sensor.OK)
	s.Change("driver trace=1 hang=GetCount")
	time.Sleep(20 * time.Millisecond) // for the fake to look at its file
	s.Ask(s.req)
	rig.AwaitText(t, "GetCount", func() string { return rig.Read(s.Path("host.calls")) })

	came, thorough := time.Now(), s.req
	thorough.Thorough = true
	s.Ask(thorough)
	s.Ask(s.req)
	s.Change("driver hang=\ngpu 0 remap_pending=1 retire_pending=1")
	require.True(t, s.result().Asked.Before(came))
	next := s.result()
	require.True(t, next.Asked.After(came))
	require.True(t, next.Devices[0].Health.RetirePending, "a later request does not make it less thorough")
}

func TestLackingCardRenewsTheWorker(t *testing.T) {
	s := supervise(t, "t4x2", `interval = "10ms"`, `timeout = "1s"`)
	s.Change("gpu 1 hidden=1")
	s.until(sensor.OK)
	s.Change("gpu 1 hidden=0")
	s.req.Lacking = true
	rig.Await(t, "a worker that lists the card", func() (bool, string) {
		s.Ask(s.req)
		return len(s.result().Devices) == 2, ""
	})
}

func TestNoWorkerRunsInAPauseOrWithoutCards(t *testing.T) {
	s := supervise(t, "no-gpu", `interval = "100ms"`)
	s.until(sensor.NoDriver)
	s.awaitNoWorker()
	s.Change("driver init=0\ngpu 0 name=T4")
	require.Len(t, s.until(sensor.OK), 1)

	require.NoError(t, state.SavePause(s.req.Run, state.Pause{Until: time.Now().Add(time.Hour)}))
	s.until(sensor.Paused)
	s.awaitNoWorker()
}

func TestLibraryThatUsersCanReplaceIsNotLoaded(t *testing.T) {
	s := supervise(t, "t4x2")
	s.Change("driver trace=1")
	rig.Write(t, s.Path("libnvidia-ml.so.1"), rig.Read(s.Path("libnvidia-ml.so.1")), 0o666)
	t.Setenv("LD_LIBRARY_PATH", "/nowhere:"+s.Dir)
	for _, s.req.Library = range []string{s.Path("libnvidia-ml.so.1"), "libnvidia-ml.so.1"} {
		require.Contains(t, Probe(s.req).Driver.Reason, s.Path("libnvidia-ml.so.1")+" can be written by other users: run chmod")
	}
	require.NoFileExists(t, s.Path("host.calls"))
}
