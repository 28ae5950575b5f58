package shepherd

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/test/rig"
)

func TestJobsGetCardsUntilThereAreNone(t *testing.T) {
	n := newNode(t, "t4x2")
	first := n.mustStart(1, asking("gpu=1"), "CUDA_VISIBLE_DEVICES=0,1", "GPUSENSOR_SHARE_BYTES=9")
	require.Equal(t, []string{uuids(0), ""}, []string{devices(first), variable(first, "GPUSENSOR_SHARE_BYTES")})
	require.Contains(t, FindSession(first.Spool).Variables(), "CUDA_VISIBLE_DEVICES="+uuids(0))
	require.Equal(t, "1", devices(n.mustStart(2, recorded("scope-global"), "GPUSENSOR_IDS=index")))

	refused, err := n.start(3, asking("gpu=1"))
	require.EqualError(t, err, "requeued from node1.cell.test: the job needs 1 of this host's cards, and the number that are free and suit it is 0 (gpu 0 job, gpu 1 job)")
	require.Equal(t, 99, Status(err))
	require.Equal(t, "unset", devices(refused))

	_, err = n.start(4, asking("gpu=0.5"))
	require.Equal(t, 100, Status(err), err)
	_, err = n.start(5, "<unknown_jobs/>")
	require.NoError(t, err, "nothing in its file asks for a card")
	require.Empty(t, devices(n.mustStart(6, asking("h_rt=60"), "CUDA_VISIBLE_DEVICES=0")))
}

func TestOnlyGPUJobsWaitForQmasterOrTheSensor(t *testing.T) {
	n := newNode(t, "t4x2")
	unanswered := func(number int, requests string) error {
		n.prepare(n.dispatch(number, asking(requests)))
		require.NoError(t, os.RemoveAll(n.root+"/qmaster"))
		return Admit(n.source(), n.names)
	}
	require.NoError(t, unanswered(1, "tf-gpu=1"))
	require.ErrorContains(t, unanswered(2, "gpu=1"), "cannot reach qmaster")
	n.sensor.Await("gpu:0", "gpu_free:2")

	n.sensor.Quit()
	n.mustStart(3, asking("h_rt=60"))
	_, err := n.start(4, asking("gpu=1"))
	require.ErrorContains(t, err, "the sensor is not running")
}

func TestSchedulersIDsAreFollowed(t *testing.T) {
	for name, c := range map[string]struct {
		ids    [2]string
		dead   int
		cards  []int
		listed string
	}{
		"UUIDs":       {[2]string{rig.UUID(1), rig.UUID(2)}, -1, []int{1, 2}, rig.UUID(1) + " " + rig.UUID(2)},
		"indices":     {[2]string{"3", "6"}, -1, []int{3, 6}, "3 6"},
		"gpuN":        {[2]string{"gpu5", "gpu2"}, -1, []int{2, 5}, "gpu2 gpu5"},
		"a dead card": {[2]string{"gpu0", "gpu1"}, 0, []int{1, 7}, "gpu1 gpu7"},
		"no card":     {[2]string{rig.UUID(4), "GPU-deadbeef"}, -1, []int{4, 7}, rig.UUID(4) + " " + rig.UUID(7)},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, "h100x8")
			if c.dead >= 0 {
				n.Change(fmt.Sprintf("gpu %d remap_failed=1", c.dead))
				n.sensor.Await("gpu:7")
			}
			qstat := strings.NewReplacer(rig.UUID(1), c.ids[0], rig.UUID(2), c.ids[1]).Replace(recorded("rsmap"))
			task := n.mustStart(58, qstat, "SGE_HGR_gpu=0")
			require.Equal(t, []string{uuids(c.cards...), c.listed}, []string{devices(task), variable(task, "SGE_HGR_gpu")})
		})
	}
}

func TestTaskGetsTheIDsOfItsOwnHost(t *testing.T) {
	n := newNode(t, "h100x8")
	job := n.dispatch(61, recorded("rsmap-multihost"))

	// The scheduler's variable has the ids of the job's last host.
	task := n.prepare(spool.Task{Spool: job.Spool, Name: job.Name + "/1.node1"}, "SGE_HGR_gpu=GPU-22220000 GPU-22220001")
	require.NoError(t, Admit(n.source(), n.names))
	require.Equal(t, []string{uuids(0, 1), rig.UUID(0) + " " + rig.UUID(1)}, []string{devices(task), variable(task, "SGE_HGR_gpu")})
}

func TestRemarksGoToTheErrorFile(t *testing.T) {
	n := newNode(t, "t4x2")
	n.prepare(n.dispatch(1, asking("gpu_model=t4")), "GPUSENSOR_IDS=\x1b[2J")
	require.NoError(t, StartWithoutGPU(n.source(), n.names, true))
	require.Equal(t, `gpusensor: the job gets no GPU: it asks for gpu_model=t4, but not for gpu=N or gpu_share=SIZE
gpusensor: GPUSENSOR_IDS="\x1b[2J" is ignored: it can be index or uuid
`, rig.Read(n.Path("train.e1")))

	spread := n.prepare(n.dispatch(2, recorded("multihost")))
	rig.Write(t, spread.Path()+"/pe_hostfile", "node1 1 q UNDEFINED\nnode2 1 q UNDEFINED\n", 0o644)
	require.NoError(t, Admit(n.source(), n.names))
	require.Contains(t, rig.Read(n.Path("train.e2")), "gpu=1 is for this host alone")

	require.ErrorContains(t, spool.ErrorFile{Owner: n.owner, Path: "/dev/null"}.Append("text", 0), "not a regular file")
	require.ErrorIs(t, spool.ErrorFile{Owner: n.owner, Dir: n.Dir, Path: "removed"}.Append("text", 0), os.ErrNotExist)
}
