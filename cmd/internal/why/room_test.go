package why

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

func TestRoomThatJobsWouldLeave(t *testing.T) {
	n := newNode(true, "a100", "a100", "split")
	running := ""
	for i, job := range []struct {
		request string
		grant   sensor.Grant
	}{
		{"gpu=1", sensor.Grant{Devices: []string{"GPU-0"}}},
		{"gpu_share=10G", sensor.Grant{Devices: []string{"GPU-1"}, ShareBytes: 10 << 30}},
		{"gpu=0.5", sensor.Grant{Devices: []string{"GPU-1"}, ShareBytes: 20 << 30, Part: 0.5}},
		{"gpu_mig.3g.40gb=1", sensor.Grant{Devices: []string{"MIG-2-0"}, ShareBytes: 40192 << 20}},
		{"gpu_share=5G", sensor.Grant{Devices: []string{"MIG-2-1"}, ShareBytes: 9728 << 20}},
	} {
		n.hold("ann", job.grant)
		name, amount, _ := strings.Cut(job.request, "=")
		running += fmt.Sprintf("<job_list><JB_job_number>%d</JB_job_number><queue_name>q@n1</queue_name><slots>1</slots><hard_request name='%s'>%s</hard_request></job_list>", i+1, name, amount)
	}
	c := newCell(n)
	read := func() {
		c.scheduler.(fakeScheduler).outputs["qstat"] = "<job_info><queue_info>" + running + "</queue_info></job_info>"
		require.NoError(t, c.Read())
	}
	rooms := func(request string) []Room { return c.Rooms(sge.Job{Resources: c.Complexes.Requests(request)}) }
	fits := func(request string, before []Room, gone ...int) bool {
		var jobs []sge.Job
		for _, number := range gone {
			jobs = append(jobs, c.Jobs().Running[number-1])
		}
		return rooms(request)[0].HasCards(jobs, before)
	}
	read()
	require.Equal(t, []bool{false, true, false, true}, []bool{fits("gpu=1", nil), fits("gpu=1", nil, 1), fits("gpu=1", nil, 2), fits("gpu=1", nil, 2, 3)})
	require.Equal(t, []bool{false, false, true, true}, []bool{fits("gpu_share=25G", nil, 2), fits("gpu_share=25G", nil, 5), fits("gpu_share=25G", nil, 3), fits("gpu_share=25G", nil, 4)})
	require.Equal(t, []bool{false, true}, []bool{fits("gpu_mig.1g.10gb=2", nil, 4), fits("gpu_mig.1g.10gb=2", nil, 5)})
	require.False(t, fits("gpu=1", rooms("gpu=1"), 1), "another has been promised that card")
	require.False(t, fits("gpu_mig.1g.10gb=1", rooms("gpu_mig.1g.10gb=1")))
	require.InDelta(t, 0.25, rooms("gpu=1")[0].Holds(c.Jobs().Running[1]), 1e-9)

	running = strings.Replace(running, ">1</JB_job_number>", ">9</JB_job_number>", 1)
	read()
	require.Empty(t, rooms("gpu=1"), "the host has yet to tell of job 9")
	_, running, _ = strings.Cut(running, "</job_list>")
	read()
	require.True(t, fits("gpu=1", nil), "job 1 is on its way out")
}

func TestInstancesThatAreYetToComeBackAreNotNever(t *testing.T) {
	n := newNode(false, "split")
	c := newCell(n)
	n.reading.Devices[0].Instances = nil
	for _, request := range []string{"gpu_mig.3g.40gb=1", "gpu_share=5G"} {
		lines, err := c.ExplainRequest(sge.Job{Resources: c.Complexes.Requests(request)})
		require.NoError(t, err)
		require.Contains(t, strings.Join(lines, "\n"), "n1 gpu 0: MIG is on")
	}
}

func TestQuotasCloseSingleQueueInstances(t *testing.T) {
	const used = "<a><qquota_rule name='site/1'><hosts>n1</hosts><limit resource='slots' limit='2' value='2'/></qquota_rule></a>"
	for rule, want := range map[string][]bool{
		"users {*} hosts {*} to slots=2": {true, false},
		"users {*} hosts {*} to slots=3": {false, false},
		"users user2 to slots=0":         {false, false},
		"queues q hosts n2 to slots=0":   {false, true},
		"hosts {*} to slots=2":           {false, false}, // which those that hold the cards would free
	} {
		c := newCell(newNode(false, "t4"), newNode(false, "t4"))
		c.answer("qconf -srqs", "name site\nenabled TRUE\nlimit "+rule)
		c.answer("qquota", used)
		require.NoError(t, c.Read())
		job := sge.Job{Owner: "user1", Slots: 1, Resources: c.Complexes.Requests("gpu=1")}
		require.Equal(t, want, []bool{c.overQuota(job, "n1", "q", nil), c.overQuota(job, "n2", "q", nil)}, rule)
	}
}
