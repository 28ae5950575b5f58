package spool

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/test/rig"
	"gpusensor/sensor"
)

func TestJobsCountWhileTheirShepherdLives(t *testing.T) {
	dir := safefs.Dir{Path: t.TempDir()}
	path := func(name string) string { return dir.Join(filepath.Join(jobsDir, name)) }
	me, dead := strconv.Itoa(os.Getpid())+"\n", "4194305\n"
	for name, content := range map[string]string{
		"1.1/pid": me, "1.1/addgrpid": "100\n", "1.1/1.node1/pid": me, "1.1/1.node1/addgrpid": "101", "1.1/2.node1/pid": dead, "1.1/2.node1/addgrpid": "102",
		"2.1/pid": dead, "2.1/addgrpid": "103", "3.1/pid": me, "4.1/pid": me, "5.1/config": "", "6.1/pid": me, "6.1/addgrpid": "104",
	} {
		rig.Write(t, path(name), content, 0o644)
	}
	stat, _ := proc.ReadStat(os.Getpid())
	grant := sensor.Grant{Devices: []string{"GPU-1"}}
	require.NoError(t, state.Save(dir, jobsDir+"/3.1/"+GrantFile, grantRecord{Grant: Grant{Grant: grant}, Shepherd: shepherd{os.Getpid(), stat.Started}}))
	require.NoError(t, state.Save(dir, jobsDir+"/4.1/"+GrantFile, grantRecord{Grant: Grant{Grant: grant}, Shepherd: shepherd{os.Getpid(), stat.Started - 1}})) // the pid was reused
	require.NoError(t, os.Chtimes(path("6.1"), time.Time{}, time.Now().Add(-time.Hour)))

	var r Reader
	pid, fence := os.Getpid(), "gpusensor-"+strconv.Itoa(os.Getpid())
	for range 2 {
		jobs, err := r.Jobs(dir)
		require.NoError(t, err)
		require.Equal(t, []sensor.Job{
			{ID: "1.1", Groups: []uint32{100, 101}, Shepherds: []int{pid, pid}, Fences: []string{fence, fence}},
			{ID: "3.1", Grant: &grant, Shepherds: []int{pid}, Fences: []string{fence, "gpusensor-login-3.1-0"}},
			{ID: "5.1"},
			{ID: "6.1", Groups: []uint32{104}, Shepherds: []int{pid}, Fences: []string{fence}},
		}, jobs)
	}

	rig.Write(t, path("6.1/"+GrantFile), "{", 0o644)
	_, err := r.Jobs(dir)
	require.ErrorContains(t, err, "damaged", "a grant that cannot be read may be for any card")
}

func TestGrantStandsInMemoryWhenItsFileIsLost(t *testing.T) {
	task, grant := Task{safefs.Dir{Path: t.TempDir()}, "7.1"}, sensor.Grant{Devices: []string{"GPU-1"}}
	rig.Write(t, task.Path()+"/pid", strconv.Itoa(os.Getpid()), 0o644)
	require.NoError(t, task.Grant(Grant{Grant: grant}))
	var r Reader
	for range 2 {
		jobs, err := r.Jobs(task.Spool)
		require.NoError(t, err)
		require.Len(t, jobs, 1)
		require.Equal(t, &grant, jobs[0].Grant)
		require.NoError(t, os.RemoveAll(task.Path()+"/"+GrantFile))
	}

	require.NoError(t, os.RemoveAll(task.Path()))
	jobs, err := r.Jobs(task.Spool)
	require.NoError(t, err)
	require.Empty(t, jobs)
	require.Error(t, task.Grant(Grant{Grant: grant}))
	require.NoDirExists(t, task.Path(), "a late grant does not bring a job back")
}

func TestOrphanIsFoundThoughALaterJobHasItsGroup(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a process a group")
	}
	const group = 64999
	start := func() (*exec.Cmd, uint64) {
		time.Sleep(20 * time.Millisecond) // start times are counted in hundredths of a second
		cmd := rig.Command(t, "sleep", "600")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Groups: []uint32{group}}}
		require.NoError(t, cmd.Start())
		stat, _ := proc.ReadStat(cmd.Process.Pid)
		return cmd, stat.Started
	}
	orphan, since := start()
	later, _ := start()
	task := Task{safefs.Dir{Path: t.TempDir()}, "8.1"}
	rig.Write(t, task.Path()+"/pid", strconv.Itoa(later.Process.Pid), 0o644)
	rig.Write(t, task.Path()+"/addgrpid", strconv.Itoa(group), 0o644)

	var r Reader
	r.Recall([]state.Holding{{Job: "7.1", Grant: sensor.Grant{Devices: []string{"GPU-1"}}, Groups: []uint32{group}, Since: since}})
	jobs, err := r.Jobs(task.Spool)
	require.NoError(t, err)
	require.Len(t, jobs, 2)
	require.Equal(t, orphan.Process.Pid, jobs[1].Survivor)

	require.NoError(t, orphan.Process.Kill())
	require.Error(t, orphan.Wait())
	jobs, err = r.Jobs(task.Spool)
	require.NoError(t, err)
	require.Len(t, jobs, 1, "the later job's process holds no card")
}

func TestJobUnderSystemdIsKnownByScopeAndShepherd(t *testing.T) {
	task := Task{safefs.Dir{Path: t.TempDir()}, "7.1"}
	rig.Write(t, task.Path()+"/pid", strconv.Itoa(os.Getpid()), 0o644)
	rig.Write(t, task.Path()+"/config", "add_grp_id=0\nenable_systemd=1\nsystemd_slice=ocs-jobs.slice\nsystemd_scope=ocs.7.scope\n", 0o644)
	jobs, err := new(Reader).Jobs(task.Spool)
	require.NoError(t, err)
	require.Equal(t, []sensor.Job{{ID: "7.1", Scopes: []string{"ocs-jobs.slice/ocs.7.scope"}, Shepherds: []int{os.Getpid()}, Fences: []string{"gpusensor-" + strconv.Itoa(os.Getpid())}}}, jobs)
}

func TestNotesOfFormatVersion1Open(t *testing.T) {
	dir := safefs.Dir{Path: rig.Copy(t, "../../../../testdata/stored/cell-v1")}
	require.Equal(t, &GPUNames{Names: []string{"gpu", "gpu.t4"}, Defaults: true, Consumable: "gpu"}, LoadNames(dir))
	require.Equal(t, "it ended with status 127", TakeTrouble(dir))
	require.Empty(t, TakeTrouble(dir))

	rig.Write(t, dir.Join(NamesFile), "2 gpu true false =\n", 0o644)
	require.Nil(t, LoadNames(dir))
}

func TestGrantOfFormatVersion1Opens(t *testing.T) {
	record, err := state.Load[grantRecord](safefs.Dir{Path: rig.Copy(t, "../../../../testdata/stored/v1")}, "grant.json")
	require.NoError(t, err)
	require.Equal(t, &grantRecord{
		Grant: Grant{Grant: sensor.Grant{Devices: []string{"GPU-1"}, ShareBytes: 1024, Booked: map[string]int{"a100": 1}}}, Shepherd: shepherd{PID: 42, Started: 7},
	}, record)
}

func TestGrantWithPlacesAndOwnerOpens(t *testing.T) {
	record, err := state.Load[grantRecord](safefs.Dir{Path: rig.Copy(t, "../../../../testdata/stored/cell-v1")}, jobsDir+"/1.1/"+GrantFile)
	require.NoError(t, err)
	require.Equal(t, Grant{
		Grant:  sensor.Grant{Devices: []string{rig.UUID(0)}, Booked: map[string]int{"t4": 1}},
		Places: []Place{{Index: new(0), Minor: new(3)}}, Info: sensor.JobInfo{Owner: "user1", Name: "train"}, Consumable: "gpu",
	}, record.Grant)
}

func TestSlotsAreThoseOfTheFirstHost(t *testing.T) {
	slots, spread := parseSlots("n1 2 a.q@n1 UNDEFINED\nn2 8 a.q@n2 UNDEFINED\nn1 3 b.q@n1 UNDEFINED\n")
	require.Equal(t, 5, slots)
	require.True(t, spread)
}

func TestRemoteTaskKnowsItsSlotsOnEitherFork(t *testing.T) {
	for config, want := range map[string]int{"pe_slots=8\nhost_slots=3\n": 3, "pe_slots=2\nhost_slots=0\n": 2, "": 1} {
		task := Task{safefs.Dir{Path: t.TempDir()}, "1.1/1.node2"}
		rig.Write(t, task.Path()+"/config", config, 0o644)
		slots, spread, err := task.Slots()
		require.NoError(t, err)
		require.True(t, spread)
		require.Equal(t, want, slots, config)
	}
}

func TestConfigValueThatIsContradictedIsUnknown(t *testing.T) {
	config := []byte("stderr_path=e\njob_owner=user2\njob_owner=user1\ncwd=/a\ncwd=/a\n")
	require.Equal(t, []string{"e", "", "/a"}, []string{configValue(config, "stderr_path"), configValue(config, "job_owner"), configValue(config, "cwd")})
	require.Equal(t, "user1", parseInfo(config).Owner, "a forged line does not hide whose job it is")
}

func FuzzSpoolFiles(f *testing.F) {
	for _, seed := range []string{"123\n", "-1", "n1 2 q UNDEFINED\n", `{"version":1,"data":{"devices":["a"],"shepherd":{"pid":-1}}}`} {
		f.Add(seed)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		slots, _ := parseSlots(text)
		require.Positive(t, slots)
		for _, name := range []string{"pid", "addgrpid", GrantFile} {
			rig.Write(t, filepath.Join(dir, jobsDir, "1.1", name), text, 0o644)
		}
		jobs, _ := new(Reader).Jobs(safefs.Dir{Path: dir})
		for _, j := range jobs {
			require.NotContains(t, j.Groups, uint32(0), "root's group would make every daemon a job")
		}
	})
}
