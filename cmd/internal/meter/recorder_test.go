package meter

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/test/rig"
)

const marchFile = "2026-03.jsonl"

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

func (s *site) backlog() string { return usageDir(s.settings).Join(backlogFile) }

// recorded lists the jobs in the host's files, without damaged lines.
func (s *site) recorded() (jobs []string) {
	for text := range strings.Lines(rig.Read(s.month()) + rig.Read(s.settings.RecordsDir+"/n1/"+records.RunningFile)) {
		var r records.Record
		if json.Unmarshal([]byte(text), &r) != nil {
			continue
		}
		if r.Running {
			r.Job += " running"
		}
		jobs = append(jobs, r.Job)
	}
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
		require.NoFileExists(t, s.settings.RecordsDir+"/n1/"+records.RunningFile)
	})
}

func TestNoRecordIsWrittenTwice(t *testing.T) {
	onSite(t, func(s *site) {
		s.runJob(1)
		waiting := rig.Read(s.backlog())
		_, text, _ := strings.Cut(waiting, marchFile+" ")
		sent := line{marchFile, text}
		s.mount()
		s.runJob(2)

		// As if killed before it had noted the line as copied or dropped it from its state, and in the middle of another.
		s.boot()
		rig.Write(t, s.backlog(), waiting+marchFile+" "+sent.Text[:70], 0o644)
		require.NoError(t, state.Save(usageDir(s.settings), stateFile, savedState{Lines: []line{sent}}))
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
		rig.Write(t, path, strings.Replace(rig.Read(path), state.Boot(), "earlier", 1), 0o644)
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

func TestLongBacklogIsCopiedOnceThoughTheCopyIsCutShort(t *testing.T) {
	onSite(t, func(s *site) {
		s.step()
		var lines []line
		var want []string
		for i := range 20_000 {
			want = append(want, fmt.Sprint(i, ".1"))
			lines = append(lines, newLine(s.now, records.JobsSuffix, records.Record{Job: want[i]}))
		}
		april := newLine(s.now.AddDate(0, 1, 0), records.JobsSuffix, records.Record{})
		require.NoError(t, new(backlog).add(usageDir(s.settings), slices.Insert(lines, 15_000, april)))
		obstacle := s.settings.RecordsDir + "/n1/" + april.Name
		require.NoError(t, os.MkdirAll(obstacle, 0o755))
		s.step()
		require.Equal(t, want[:15_000], s.recorded())

		require.NoError(t, os.Remove(obstacle))
		s.boot()
		s.step()
		require.Equal(t, want, s.recorded())
		require.NoFileExists(t, s.backlog())
	})
}

func TestOffKeepsNoRecords(t *testing.T) {
	onSite(t, func(s *site) {
		s.settings.RecordsDir = "off"
		s.runJob(1)
		require.Equal(t, Off, s.recorder.Status())
		require.NoFileExists(t, s.backlog())
	})
}

func TestStateOfFormatVersion1Opens(t *testing.T) {
	onSite(t, func(s *site) {
		s.mount()
		require.NoError(t, os.CopyFS(usageDir(s.settings).Path, os.DirFS("../../../testdata/stored/usage-v1/state")))
		rig.Must(s.t, rig.Command(s.t, "chmod", "-R", "go-w", s.settings.StateDir))
		s.step()
		require.Equal(t, []string{"1.1", "2.1"}, s.recorded())
		job, err := (&records.Folder{Path: s.settings.RecordsDir}).Job("2")
		require.NoError(t, err)
		require.Equal(t, records.Figures{GPUSeconds: 10, Util: new(50.0), MemUtil: new(25.0), PeakBytes: new(uint64(0)), Joules: new(2000.0), IdleSeconds: new(0.0)}, job.Figures)
		require.Contains(t, rig.Read(s.settings.RecordsDir+"/n1/2026-03.events.jsonl"), `"event":"drained"`)
		require.NoDirExists(t, usageDir(s.settings).Join("outbox"))
		require.Contains(t, rig.Read(s.settings.RecordsDir+"/n1/2026-03.events.jsonl"), `"event":"back"`, "it had a card as drained")
	})
}

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == Argument {
		Main()
		return
	}
	m.Run()
}

func TestRestartLosesNoRecordWhileStateDirIsFull(t *testing.T) {
	onSite(t, func(s *site) {
		s.mount()
		s.start(1, cards("GPU-0"))
		s.step()
		dir := usageDir(s.settings).Path
		require.NoError(t, os.Rename(dir, dir+".kept"))
		rig.Write(t, dir, "", 0o644)
		s.pass(time.Minute)
		s.step()
		s.end(1)
		s.runJob(2)
		require.Equal(t, []string{"1.1", "2.1"}, s.recorded())

		// The next sensor finds job 1 running in the last state that could be saved.
		s.boot()
		require.NoError(t, errors.Join(os.Remove(dir), os.Rename(dir+".kept", dir)))
		s.step()
		require.Equal(t, []string{"1.1", "2.1"}, s.recorded())
	})
}

func TestUnreadableRecordBlocksNoOther(t *testing.T) {
	onSite(t, func(s *site) {
		s.mount()
		waiting := newLine(s.now, records.JobsSuffix, records.Record{Job: "8.1"})
		rig.Write(t, usageDir(s.settings).Join("outbox/1_"+marchFile), waiting.Text, 0o666)
		rig.Write(t, s.backlog(), "\x00\x00\n../elsewhere {}\n"+marchFile+" {\"job\n"+marchFile+" "+waiting.Text, 0o644)
		s.runJob(1)
		require.Equal(t, []string{"8.1", "1.1"}, s.recorded())
		require.Len(t, s.warnings, 1)
	})
}

func TestNextSensorKnowsOfAJobOnceItIsLetStart(t *testing.T) {
	onSite(t, func(s *site) {
		s.start(7, cards("GPU-0"))
		s.recorder.Observe(s.read(), s.claims.Jobs, s.settings)
		onDisk := make(chan string)
		s.recorder.OnceStored(func() { onDisk <- rig.Read(usageDir(s.settings).Join(stateFile)) })
		require.Contains(t, <-onDisk, `"job":"7.1"`)
	})
}

func TestNoRecordIsDroppedWhileADiskHasRoom(t *testing.T) {
	onSite(t, func(s *site) {
		s.step()
		lines := slices.Repeat([]line{newLine(s.now, records.JobsSuffix, records.Record{})}, mostUnsaved+1)
		s.recorder.saver.post(savedState{Lines: lines}, s.settings)
		synctest.Wait()
		require.Equal(t, len(lines), strings.Count(rig.Read(s.backlog()), marchFile))
	})
}

func TestEachGrantOfARequeuedJobHasItsRecord(t *testing.T) {
	onSite(t, func(s *site) {
		s.mount()
		for serial := range int64(2) {
			s.end(1)
			s.start(1, cards("GPU-0"))
			s.claims.Jobs[0].Serial = serial + 1
			s.pass(time.Second)
			s.step()
		}
		require.Equal(t, []string{"1.1", "1.1 running"}, s.recorded())
	})
}

func TestFailureAfterABootNamesNoJobOfTheLast(t *testing.T) {
	onSite(t, func(s *site) {
		s.start(1, cards("GPU-0"))
		s.step()
		s.boot()
		path := usageDir(s.settings).Join(stateFile)
		rig.Write(t, path, strings.Replace(rig.Read(path), state.Boot(), "earlier", 1), 0o644)
		s.recorder.resume(s.settings)
		for _, card := range s.recorder.meter.Cards {
			require.Empty(t, card.Jobs)
		}
		require.NotEmpty(t, s.recorder.meter.Cards)
	})
}
