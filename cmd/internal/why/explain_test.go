package why

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

func TestCausesOfALargeCellFitInAFewLines(t *testing.T) {
	var nodes []*node
	for i := range 40 {
		n := newNode(false, "h100", "h100", "t4")
		nodes = append(nodes, n)
		switch {
		case i < 30:
			n.hold([]string{"user1", "user1", "user2"}[i%3], sensor.Grant{Devices: []string{"GPU-0", "GPU-1"}})
		case i < 35:
			n.claims.Drains["GPU-0"], n.claims.Drains["GPU-2"] = sensor.Drain{Reason: "fan"}, sensor.Drain{Reason: "of no use to the job"}
		case i < 39:
			n.queue = "E"
		default:
			n.reading.Driver.Status = sensor.Paused
		}
	}
	c := newCell(nodes...)
	lines, err := c.ExplainRequest(c.job("gpu=2,gpu.h100=2"))
	require.NoError(t, err)
	require.Equal(t, `the job asks for gpu=2,gpu.h100=2, which can be met on n1, n2, n3 and 37 more.
It waits for:
  held          40 cards by user1 on n1, n2, n4 and 17 more (job 1.1)
                20 cards by user2 on n3, n6, n9 and 7 more (job 1.1)
  drained       n31 gpu 0: fan
                n32 gpu 0: fan
                and 3 more
  hosts         n40 is paused
  queues        n36: q is in error
                n37: q is in error
                and 2 more`, strings.Join(lines, "\n"))
}

func TestOtherUsersQuotaIsFoundFromWhatIsInUse(t *testing.T) {
	c := newCell(newNode(false, "t4"))
	outputs := c.scheduler.(fakeScheduler).outputs
	outputs["qstat -j"] = "<JB_job_number>7</JB_job_number><JB_owner>user2</JB_owner>"
	outputs["qstat -q"] = "<a><job_info><job_list><JB_job_number>7</JB_job_number><JB_owner>user2</JB_owner><state>qw</state>" +
		"<hard_request name='gpu'>1</hard_request></job_list></job_info></a>"
	outputs["qquota -u user2"] = "<a><qquota_rule name='few/rest'><limit resource='gpu' limit='2' value='2'/></qquota_rule>" +
		"<qquota_rule name='other/host'><hosts>n9</hosts><limit resource='gpu' limit='1' value='1'/></qquota_rule>" +
		"<qquota_rule name='other/project'><projects>p</projects><limit resource='gpu' limit='1' value='1'/></qquota_rule></a>"
	lines, err := c.ExplainJob("7")
	require.NoError(t, err)
	require.Equal(t, []string{"It waits for:", "  quota         few/rest allows gpu=2, and 2 is in use"}, lines[1:])
}

func TestFreeCardsAreNoUseWithoutSlots(t *testing.T) {
	for slots, want := range map[string]string{"16": "Such cards are free on n1, n2.", "20": "can take only 16 of its 20 slots now"} {
		c := newCell(newNode(false, "t4", "t4"), newNode(false, "t4", "t4"))
		lines, err := c.ExplainRequest(c.job("-pe mpi " + slots + " -l gpu_per_slot=0.125"))
		require.NoError(t, err)
		require.Contains(t, lines[len(lines)-1], want)
	}
}

func TestRejectionQuotesTheScope(t *testing.T) {
	c := newCell(newNode(false, "t4", "t4"))
	job := c.job("-pe mpi 2 -l gpu=3")
	job.Resources[0].Scope = sge.MasterScope
	require.NoError(t, c.Read())
	verdict, err := c.Judge(job)
	require.NoError(t, err)
	require.Equal(t, "-pe mpi 2 -scope master -l gpu=3 can never be met in this cell: the largest host has 2 cards", verdict.String())
}

func TestBadRequestIsNamed(t *testing.T) {
	c := newCell(newNode(false, "t4"))
	for _, request := range []string{"gpu", "gpu=true", "gpu=TRUE"} {
		require.Contains(t, c.explained(t, request), "Such cards are free on n1")
	}
	for request, want := range map[string]string{"gpus=1": `no complex "gpus"`, "gpu=1,gpu_mem=80GB": "gpu_mem=80GB: expected a number"} {
		_, err := c.ExplainRequest(c.job(request))
		require.ErrorContains(t, err, want)
	}
}
