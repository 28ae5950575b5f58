package why

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

func (c *Cell) explained(t *testing.T, request string) string {
	job := c.job(request)
	job.Owner = "user1"
	lines, err := c.ExplainRequest(job)
	require.NoError(t, err)
	return strings.Join(lines, "\n")
}

func (c *Cell) answer(command, output string) { c.scheduler.(fakeScheduler).outputs[command] = output }

// listed is a job of user1's as qstat has it. A running one started at the time given.
func listed(number int, requests, started string) string {
	text := fmt.Sprintf("<job_list><JB_job_number>%d</JB_job_number><JB_owner>user1</JB_owner><state>qw</state><slots>1</slots><JAT_start_time>%s</JAT_start_time>", number, started)
	for _, r := range (sge.Complexes{}).Requests(requests) {
		text += fmt.Sprintf("<hard_request name='%s'>%s</hard_request>", r.Name, r.Text)
	}
	return text + "</job_list>"
}

func (c *Cell) list(queue, waiting string) {
	c.answer("qstat -q", "<a><queue_info><Queue-List><name>q@n1</name>"+queue+"</Queue-List></queue_info><job_info>"+waiting+"</job_info></a>")
	c.answer("qstat -j", "<JB_job_number>1</JB_job_number>")
}

func TestRequestAboveAQuotaIsNeverMet(t *testing.T) {
	const never = "can never be met in this cell: the quota site/"
	for rules, want := range map[string]string{
		"users {*} to gpu=2":                                 never + "1 allows gpu=2.\nThe nearest request that can: -l gpu=2",
		"users {*} to gpu=3":                                 "Such cards are free",
		"users user2 to gpu=2":                               "Such cards are free",
		"users {*,!user1} to gpu=2":                          "Such cards are free",
		"users user1 to slots=9\nlimit users {*} to gpu=2":   "Such cards are free",
		"users @staff to gpu=9\nlimit name rest to gpu=1":    never + "rest allows gpu=1",
		"users @students to gpu=2":                           never + "1",
		"users @unreadable to gpu=9\nlimit users * to gpu=2": "Such cards are free",
		"hosts n1 to gpu=2":                                  "Such cards are free on n2",
		"queues q hosts n* to gpu=2":                         never + "1",
		"projects big to gpu=9\nlimit users {*} to gpu=2":    "Such cards are free",
		"pes mpi to gpu=2":                                   "Such cards are free",
		"hosts {*} to gpu=$num_proc":                         "Such cards are free",
	} {
		c := newCell(newNode(false, "t4", "t4", "t4"), newNode(false, "t4", "t4", "t4"))
		c.answer("qconf -srqs", "name site\nenabled TRUE\nlimit "+rules)
		c.answer("qconf -su staff", "name staff\nentries user2")
		c.answer("qconf -su students", "name students\nentries user3,user1")
		require.Contains(t, c.explained(t, "gpu=3"), want, rules)
	}
	c := newCell(newNode(true, "t4"))
	c.answer("qconf -srqs", "name gpusensor_closed_for_site\nenabled TRUE\nlimit users {*} to gpu_share=0")
	require.Contains(t, c.explained(t, "gpu_share=1G"), "never be met in this cell: the site limits gpu, so the quota gpusensor_closed_for_site/1 closes gpu_share")

	c.Complexes.Rows = c.Complexes.Rows.With("gpu", "gpu gpu INT <= FORCED JOB 0 0")
	require.Contains(t, c.explained(t, "gpu_per_slot=1"), "never be met in this cell: gpu is FORCED")
}

func TestPlaceInLineAndEarliestStart(t *testing.T) {
	n := newNode(false, "a100", "a100", "t4")
	n.hold("user1", sensor.Grant{Devices: []string{"GPU-0"}})
	n.hold("user1", sensor.Grant{Devices: []string{"GPU-1"}})
	c := newCell(n)
	waiting := listed(5, "gpu=1,gpu.t4=1", "") + listed(6, "gpu=1,gpu_mem=40G", "") + listed(7, "gpu=2,gpu.a100=2", "") + listed(8, "gpu=3", "") + listed(9, "", "")
	first := listed(1, "gpu=1,h_rt=600", "2040-01-01T10:00:00")
	c.list("<resource name='h_rt' type='qf'>1:00:00:00</resource>"+first+listed(2, "gpu=1", "2040-01-01T09:00:00"), waiting)
	lines, err := c.ExplainJob("7")
	require.NoError(t, err)
	require.Equal(t, []string{
		"  in line       number 2 of 3 that want such cards, after job 6",
		"  earliest      2040-01-02 09:00:00 on n1, if the holders run to their h_rt and no other job comes first",
	}, lines[3:])
	require.Contains(t, c.explained(t, "gpu=1,gpu.a100=1"), "number 4 of 4 that want such cards, after job 6, 7, 8\n  earliest      2040-01-01 10:10:00 on n1")

	c.list(first+listed(2, "gpu=1", "2040-01-01T09:00:00"), waiting)
	require.Contains(t, c.explained(t, "gpu=2,gpu.a100=2"), "earliest      not known, for want of an h_rt on job 2")
	lines, err = c.ExplainAll("user1")
	require.NoError(t, err)
	require.Len(t, lines, 4)
	require.Equal(t, "7  gpu=2,gpu.a100=2  number 2 in line; held 2 cards by user1 on n1 (job 1.1, 2.1)", lines[2])
}

func TestQueuesOwnCapacityIsACause(t *testing.T) {
	c := newCell(newNode(false, "t4", "t4"))
	c.list("<resource name='gpu' type='qc'>0</resource>"+listed(1, "gpu=1,h_rt=600", "2040-01-01T10:00:00"), "")
	require.Contains(t, c.explained(t, "gpu=1"), "queues        n1: q has only gpu=0 left of its own (job 1 of user1)\n  earliest      2040-01-01 10:10:00 on n1")
}

func TestReservationsAreCauses(t *testing.T) {
	c := newCell(newNode(false, "a100", "a100", "t4"))
	start := time.Now().Add(time.Hour)
	c.answer("qrstat", fmt.Sprintf(`<a><ar_summary><id>4</id><owner>user2</owner><start_time>%d</start_time><end_time>%d</end_time>
		<resource_list><resource name="gpu" type="2"/><resource name="gpu.a100" type="2"/></resource_list>
		<granted_slots_list><granted_slots queue_instance="q@n1" slots="1"/></granted_slots_list></ar_summary></a>`, start.Unix(), start.Unix()+60))
	c.Complexes.Rows = c.Complexes.Rows.With("h_rt", "h_rt h_rt TIME <= YES NO 0:0:0 0")
	for request, reserved := range map[string]bool{"gpu=2": true, "gpu=1,gpu_mem=40G": true, "gpu_per_slot=2": true, "gpu=1": false, "gpu=3,h_rt=600": false} {
		said := c.explained(t, request)
		require.Equal(t, reserved, strings.Contains(said, "reserved      n1: advance reservation 4 of user2"), said)
	}

	c.answer("qrstat", strings.NewReplacer(`"gpu.a100" type="2"`, `"gpu_mem" type="40G"`).Replace(c.scheduler.(fakeScheduler).outputs["qrstat"]))
	require.Contains(t, c.explained(t, "gpu=1,gpu.a100=1"), "advance reservation 4", "one by a figure")

	c = newCell(newNode(false, "t4", "t4"))
	c.list("", listed(1, "gpu=2", ""))
	c.answer("qstat -j", "<JB_job_number>1</JB_job_number><JB_reserve>true</JB_reserve>")
	require.Contains(t, c.explained(t, "gpu=1"), "reserved      job 1 is ahead with -R y")
}

func TestSitesOwnValuesCanBeMet(t *testing.T) {
	c := newCell(newNode(false, "l40s"))
	*c.scheduler.(fakeScheduler).policy = sge.Policy{Hosts: []sge.HostPolicy{{Name: "n1", Own: sge.Object{{Name: "gpu_model", Value: "NVIDIA_L40S"}, {Name: "gpu_mem", Value: "50G"}}}}}
	require.Contains(t, c.explained(t, "gpu=1,gpu_model=nvidia_l40s,gpu_mem=50G"), "Such cards are free on n1")
	require.Contains(t, c.explained(t, "gpu=1,gpu_mem=51G"), "never")
}
