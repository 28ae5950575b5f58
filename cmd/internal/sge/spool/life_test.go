package spool

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/sensor"
)

var oneCard = Grant{Grant: sensor.Grant{Devices: []string{"GPU-1"}}}

// keptJob is job 7.1 in a spool whose directories stay, as under KEEP_ACTIVE.
type keptJob struct {
	Task
	t      *testing.T
	reader Reader
}

func newKeptJob(t *testing.T) *keptJob {
	j := &keptJob{Task: Task{safefs.Dir{Path: rig.TempDir(t)}, "7.1"}, t: t, reader: Reader{Releases: true}}
	require.NoError(t, os.MkdirAll(j.Path(), 0o755))
	j.dispatch()
	return j
}

func (j *keptJob) file() string { return j.Spool.Join("jobs/00/0000/0007.1") }

func (j *keptJob) dispatch() { rig.Write(j.t, j.file(), "", 0o644) }

func (j *keptJob) drop() { require.NoError(j.t, os.Remove(j.file())) }

// run starts the shepherd of the script or of a task, and returns a function that ends it.
func (j *keptJob) run(task, config string) (end func()) {
	p := rig.Process(j.t, "shepherd")
	rig.Write(j.t, j.Path()+"/"+task+"/config", config, 0o644)
	rig.Write(j.t, j.Path()+"/"+task+"/pid", strconv.Itoa(p.Pid), 0o644)
	return func() { kill(j.t, p) }
}

func kill(t *testing.T, p *os.Process) {
	require.NoError(t, p.Kill())
	rig.Await(t, "its end", func() (bool, string) { return !proc.Exists(p.Pid), "" })
}

// holders returns the jobs that hold a card.
func (j *keptJob) holders() (held []sensor.Job) {
	jobs, err := j.reader.Jobs(j.Spool)
	require.NoError(j.t, err)
	for _, job := range jobs {
		if job.Grant != nil {
			held = append(held, job)
		}
	}
	return held
}

func (j *keptJob) granted() bool {
	g, err := j.Granted()
	require.NoError(j.t, err)
	return g != nil
}

func TestNextRunDoesNotTakeUpAGrant(t *testing.T) {
	for _, scripts := range [][2]bool{{true, true}, {true, false}, {false, true}, {false, false}} {
		j, end := newKeptJob(t), func() {}
		if scripts[0] {
			end = j.run(".", "")
		}
		require.NoError(t, j.Grant(oneCard))
		first := j.holders()
		require.Len(t, first, 1, scripts)
		end()
		j.drop()
		require.Empty(t, j.holders(), scripts)

		j.dispatch()
		if scripts[1] {
			j.run(".", "")
		}
		require.Equal(t, !scripts[1], j.Remote(), scripts)
		require.False(t, j.granted(), scripts)
		require.Empty(t, j.holders(), scripts)
		require.NoError(t, j.Grant(oneCard))
		require.NotEqual(t, first[0].Serial, j.holders()[0].Serial, scripts)
	}
}

func TestSetAsideGrantIsReleasedUnlessATaskHasCome(t *testing.T) {
	j := newKeptJob(t)
	require.NoError(t, j.Grant(oneCard))
	serial := j.holders()[0].Serial
	require.Len(t, j.reader.SetAside(), 1)
	end := j.run("1.node2", "")
	require.NoError(t, j.reader.Release(j.Task, serial))
	require.Len(t, j.holders(), 1)
	end()
	require.NoError(t, j.reader.Release(j.Task, serial))
	require.Empty(t, j.holders())
}

func TestProcessesThatOutliveARunKeepItsCards(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a process a group")
	}
	for name, start := range map[string]func(j *keptJob) *os.Process{
		"one of a task that has ended": func(j *keptJob) *os.Process {
			endTask := j.run("1.node1", "add_grp_id=64998\n")
			j.holders() // as when the task joins
			endTask()
			cmd := rig.Command(t, "sleep", "600")
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Groups: []uint32{64998}}}
			require.NoError(t, cmd.Start())
			go func() { _ = cmd.Wait() }()
			return cmd.Process
		},
		"a shepherd's child with no group yet": func(j *keptJob) *os.Process {
			j.holders()
			rig.Write(t, j.Spool.Join("sge_shepherd"), rig.Read("/bin/sleep"), 0o755)
			cmd := rig.Command(t, j.Spool.Join("sge_shepherd"), "600")
			cmd.Dir = j.Path()
			require.NoError(t, cmd.Start())
			go func() { _ = cmd.Wait() }()
			return cmd.Process
		},
	} {
		j := newKeptJob(t)
		end := j.run(".", "add_grp_id=64997\n")
		require.NoError(t, j.Grant(oneCard))
		survivor := start(j)
		end()
		require.NoError(t, os.RemoveAll(j.Path()))
		require.Equal(t, survivor.Pid, j.holders()[0].Survivor, name)
		kill(t, survivor)
		require.Empty(t, j.holders(), name)
	}
}

func TestJobOfTheLastBootIsOverWhoeverHasItsProcessID(t *testing.T) {
	j := newKeptJob(t)
	j.run(".", "")
	require.NoError(t, j.Grant(oneCard))
	path := j.Path() + "/" + GrantFile
	rig.Write(t, path, strings.Replace(rig.Read(path), state.Boot(), "earlier", 1), 0o644)
	jobs, err := j.reader.Jobs(j.Spool)
	require.NoError(t, err)
	require.Empty(t, jobs)
}
