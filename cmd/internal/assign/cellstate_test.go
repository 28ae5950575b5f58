package assign

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
	"gpusensor/cmd/internal/store"
)

func TestHostKeepsItsCardsForAReservingJobUnlessAnotherDoes(t *testing.T) {
	n := newNode(t, "t4x2", "share = true")
	n.answer("complexes", rig.Read(rig.Root+"/testdata/ocs/qconf-sc.txt"))
	n.answer("scheduler", "schedule_interval 0:0:20\nmax_reservation 8\n")
	n.answer("qstat -u * -s p -r -xml", `<job_info><job_info><job_list><JB_job_number>7</JB_job_number><hard_request name="gpu">2</hard_request></job_list></job_info></job_info>`)
	n.answer("qstat -j 7 -xml", "<JB_reserve>true</JB_reserve>")
	n.answer("qselect -l gpu=2", "all.q@"+nodeName)
	const keepers = "qhost -F gpu_kept_for,gpu_free -l gpu_kept_for=7 -xml"
	n.answer(keepers, "<qhost/>")

	var state CellState
	look := func() {
		state.QueueDue = time.Time{}
		state.Renew(store.Origin{Common: n.common("")}, n.loaded(), twoCards(1))
		require.NoError(t, state.Err)
	}
	look()
	require.Equal(t, 20*time.Second, state.ScheduleInterval)
	require.Empty(t, state.Waiting, "one look does not show that it is overtaken")
	look()
	require.Equal(t, "7", state.Waiting)
	require.Equal(t, 2, state.KeepFor.Cards)

	n.answer(keepers, `<qhost><host name="node0"><hostvalue name="load_avg">0</hostvalue><resourcevalue name="gpu_kept_for">7</resourcevalue><resourcevalue name="gpu_free">1</resourcevalue></host></qhost>`)
	look()
	require.Nil(t, state.KeepFor)
}

func TestSlowLookAtFewJobsIsSoonRepeated(t *testing.T) {
	require.Equal(t, 20*time.Second, queueRest(2*time.Second, 4, nil))
	require.Equal(t, 200*time.Second, queueRest(2*time.Second, 5000, nil))
	require.Equal(t, 200*time.Second, queueRest(2*time.Second, 0, errors.New("no answer")))
}
