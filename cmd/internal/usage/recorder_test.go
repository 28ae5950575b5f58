package usage

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
	"gpusensor/cmd/internal/store"
)

// site is a host with disks. Its tests run in a bubble, where Wait returns once the disks have been seen to.
type site struct {
	*host
	recorder *Recorder
	warnings []string
}

func onSite(t *testing.T, test func(*site)) {
	dir := rig.TempDir(t)
	synctest.Test(t, func(t *testing.T) {
		s := &site{host: newHost(t)}
		s.settings.StateDir, s.settings.RecordsDir = dir+"/state", dir+"/records"
		s.boot()
		defer func() { s.recorder.Close() }()
		test(s)
	})
}

func (s *site) boot() {
	if s.recorder != nil {
		s.recorder.Close()
	}
	s.recorder = &Recorder{Warn: func(what string, _ error) { s.warnings = append(s.warnings, what) }}
}

func (s *site) step() {
	s.recorder.Observe(s.read(), s.claims.Jobs, s.settings)
	synctest.Wait()
}

func (s *site) runJob(n uint32) {
	s.start(n, cards("GPU-0"))
	s.step()
	s.end(n)
	s.step()
}

func (s *site) mount() { require.NoError(s.t, os.Mkdir(s.settings.RecordsDir, 0o755)) }

func (s *site) month() string { return s.settings.RecordsDir + "/n1/2026-03.jsonl" }

// recorded lists the jobs that a reader finds.
func (s *site) recorded() (jobs []string) {
	f := Folder{Path: s.settings.RecordsDir}
	require.NoError(s.t, f.eachRecord(time.Time{}, "", func(r *Record) {
		if r.Running {
			r.Job += " running"
		}
		jobs = append(jobs, r.Job)
	}))
	return jobs
}

func TestRecordsWaitForTheShare(t *testing.T) {
	onSite(t, func(s *site) {
		s.runJob(1)
		s.boot()
		s.runJob(2)
		require.Contains(t, s.recorder.Status(), "no such file or directory")
		require.NoDirExists(t, s.settings.RecordsDir, "it may be a share that is not mounted")

		s.mount()
		s.start(3, cards("GPU-0"))
		s.step()
		require.Equal(t, Arriving, s.recorder.Status())
		require.Equal(t, []string{"1.1", "2.1", "3.1 running"}, s.recorded())
		s.end(3)
		s.boot()
		s.step()
		require.Equal(t, []string{"1.1", "2.1", "3.1"}, s.recorded())
		require.NoFileExists(t, s.settings.RecordsDir+"/n1/"+runningFile)
	})
}

func TestNoRecordIsWrittenTwice(t *testing.T) {
	onSite(t, func(s *site) {
		s.runJob(1)
		waiting, err := filepath.Glob(usageDir(s.settings).Join(outbox + "/*"))
		require.NoError(t, err)
		sent := line{filepath.Base(waiting[0]), rig.Read(waiting[0])}
		s.mount()
		s.runJob(2)

		// As if killed before it had struck the line from the outbox or from its state, and in the middle of another.
		s.boot()
		rig.Write(t, waiting[0], sent.Text, 0o644)
		require.NoError(t, store.Save(usageDir(s.settings), stateFile, state{Lines: []line{sent}}))
		rig.Append(t, s.month(), sent.Text[:50])
		s.runJob(3)
		require.Equal(t, []string{"1.1", "2.1", "3.1"}, s.recorded())
	})
}

func TestRebootEndsTheRuns(t *testing.T) {
	onSite(t, func(s *site) {
		s.mount()
		s.start(1, cards("GPU-0"))
		s.step()
		s.boot()
		path := usageDir(s.settings).Join(stateFile)
		rig.Write(t, path, strings.Replace(rig.Read(path), store.Boot(), "earlier", 1), 0o644)
		s.step() // with the job requeued to this host
		require.Equal(t, []string{"1.1", "1.1 running"}, s.recorded())
	})
}

func TestSecondSensorWaitsForTheFirst(t *testing.T) {
	onSite(t, func(s *site) {
		s.mount()
		s.start(1, cards("GPU-0"))
		s.step()
		s.end(1)
		second := &Recorder{}
		second.Observe(s.read(), nil, s.settings)
		s.step()
		s.recorder.Close()
		s.recorder = second
		s.step()
		require.Equal(t, []string{"1.1"}, s.recorded())
	})
}

func TestRecordsOutlastAnUnusableStateDir(t *testing.T) {
	onSite(t, func(s *site) {
		s.mount()
		rig.Write(t, usageDir(s.settings).Path, "", 0o644)
		s.runJob(1)
		require.Contains(t, s.recorder.Status(), "state_dir: cannot write")
		require.NoError(t, os.Remove(usageDir(s.settings).Path))
		s.step()
		require.Equal(t, []string{"1.1"}, s.recorded())
	})
}

func TestOutboxHasALimit(t *testing.T) {
	onSite(t, func(s *site) {
		s.runJob(1)
		dir := usageDir(s.settings).Join(outbox)
		first, err := filepath.Glob(dir + "/*")
		require.NoError(t, err)
		for i := range mostWaiting - 2 {
			require.NoError(t, os.Link(first[0], dir+"/"+time.Duration(i).String()+"_2026-03.jsonl"))
		}
		s.runJob(2)
		require.Empty(t, s.warnings)
		s.runJob(3)
		require.Equal(t, []string{"records are lost"}, s.warnings)
		waiting, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, waiting, mostWaiting)
	})
}

func TestOffKeepsNoRecords(t *testing.T) {
	onSite(t, func(s *site) {
		s.settings.RecordsDir = "off"
		s.runJob(1)
		require.Equal(t, Off, s.recorder.Status())
		require.NoDirExists(t, usageDir(s.settings).Join(outbox))
	})
}

func TestStateOfFormatVersion1Opens(t *testing.T) {
	onSite(t, func(s *site) {
		s.mount()
		require.NoError(t, os.CopyFS(usageDir(s.settings).Path, os.DirFS("../../../testdata/stored/usage-v1/state")))
		rig.Must(s.t, rig.Command(s.t, "chmod", "-R", "go-w", s.settings.StateDir))
		s.step()
		require.Equal(t, []string{"1.1", "2.1"}, s.recorded())
		job, err := (&Folder{Path: s.settings.RecordsDir}).Job("2")
		require.NoError(t, err)
		require.Equal(t, Figures{10, new(50.0), new(25.0), new(uint64(0)), new(2000.0), new(0.0)}, job.Figures)
		require.Contains(t, rig.Read(s.settings.RecordsDir+"/n1/2026-03.events.jsonl"), `"event":"back"`, "it had a card as drained")
	})
}
