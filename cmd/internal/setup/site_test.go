package setup

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/test/rig"
)

// addQueue copies all.q, with other values for some attributes.
func (q *qmaster) addQueue(name string, attributes ...string) {
	q.write("queue/"+name, q.read("queue/all.q"))
	q.set("queue/"+name, "qname", name)
	for _, attribute := range attributes {
		key, value, _ := strings.Cut(attribute, " ")
		q.set("queue/"+name, key, value)
	}
}

func (q *qmaster) rules(set string) string {
	if sets := sge.ParseQuotaSets(q.read("quota/" + set)); len(sets) > 0 {
		return sets[0].Lines()
	}
	return ""
}

func (q *qmaster) policy() sge.Policy {
	policy, err := (&sge.Cell{Common: q.common("")}).Policy()
	require.NoError(q.t, err)
	return policy
}

// settles checks that a further run changes nothing, and that an undo leaves the cell as it was.
func (q *qmaster) settles(before []string) {
	q.t.Helper()
	require.Contains(q.t, q.do(Run, applying), "# nothing to change\n")
	q.do(Undo, applying)
	require.Equal(q.t, before, q.dump())
}

func TestSitesQuotaClosesTheOtherWays(t *testing.T) {
	q := newQmaster(t, "mig")
	q.addComplex("gpu gpu INT <= YES JOB 0 0")
	q.write("quota/site", `{
		name site
		enabled TRUE
		limit name staff users @staff to slots=500
		limit users {*} projects p queues a.q,b.q to gpu=2, gpu_share=10G
		limit users {*,!user2} hosts {@gpus} to gpu=4
		limit to slots=9
	}`)
	q.write("quota/off", "name off\nenabled FALSE\nlimit to gpu=1\n")
	q.write("host/global", "gpu=20\n")
	q.addComplex("gpu_share gpu_share MEMORY <= YES JOB 0 0")
	before := q.dump()
	require.Contains(t, q.do(Run, plan.Options{}), "rule 3 of your quota site limits gpu, so gpusensor_closed_for_site closes gpu_per_slot, gpu_share to the same jobs. To open one")
	q.do(Run, applying)
	require.Regexp(t, `^limit name staff users @staff to gpu_share=9000000000000000
limit users \{\*\} projects p queues a.q,b.q to (gpu_mig\S+=0,)+gpu_per_slot=0
limit users \{\*,!user2\} hosts \{@gpus\} to (gpu_mig\S+=0,)+gpu_per_slot=0,gpu_share=0
$`, q.rules("gpusensor_closed_for_site"))
	require.Empty(t, q.rules("gpusensor_closed_for_off"))
	require.Contains(t, q.rules("gpusensor_closed_global"), "gpu_per_slot=0")
	q.settles(before)
}

func TestBookingStaysOnTheQueues(t *testing.T) {
	for subordinates, guests := range map[string][]string{"NONE": nil, "all.q=1": nil, "low.q=1": {"low.q"}, "slots=8(all.q:0:sr, low.q:1:lr)": {"low.q"}} {
		q := newQmaster(t, "t4x2")
		q.addComplex("gpu gpu INT <= YES JOB 0 0")
		q.addComplex("gpu_per_slot gpu_per_slot DOUBLE <= YES YES 0 0")
		q.addQueue("low.q", "complex_values gpu=2,gpu_per_slot=2", "suspend_method /site/requeue")
		q.addQueue("gpu.q", "complex_values gpu=2", "subordinate_list "+subordinates)
		before := q.dump()
		require.Contains(t, q.do(Run, assigning), "t4x2: gpu is booked on your queues")
		require.NotRegexp(t, `(?m)^gpu=`, q.read("host/t4x2"))
		require.Equal(t, guests, q.policy().For("t4x2").From("gpu.q").Guests, subordinates)
		require.Equal(t, guests == nil, strings.Contains(q.rules("gpusensor_free"), "gpu=$gpu_book_cards"), "only without guests do the queues share one count")
		require.Equal(t, "limit queues all.q hosts t4x2 to gpu=0,gpu_per_slot=0,gpu_share=0\nlimit queues gpu.q to gpu_per_slot=0,gpu_share=0\nlimit queues low.q to gpu_share=0\n",
			q.rules("gpusensor_closed_queues"))
		require.Contains(t, q.doctor(), "no problem found")
		q.settles(before)
	}
}

func TestNoAssignmentWhereGuestsResumeBySlots(t *testing.T) {
	q := newQmaster(t, "t4x2")
	q.addComplex("gpu gpu INT <= YES JOB 0 0")
	q.addQueue("low.q", "complex_values gpu=2")
	q.addQueue("gpu.q", "complex_values gpu=2", "subordinate_list slots=2(low.q:0:sr)")
	_, err := q.try(Run, assigning)
	require.ErrorContains(t, err, "gpu.q suspends and resumes the jobs of low.q by their slots")
	q.do(Run, applying)
	require.Contains(t, q.read("host/t4x2"), "gpu.t4=4\n", "an owner may book a model that guests have booked")
}

func TestQueueLimitThatIsAddedLaterClosesNoOtherQueue(t *testing.T) {
	q := newQmaster(t, "t4x2")
	q.do(Run, applying)
	q.addQueue("short.q", "complex_values gpu=1")
	q.do(Run, applying)
	require.Contains(t, q.read("host/t4x2"), "gpu=2\n")
	require.Equal(t, "limit queues short.q to gpu_per_slot=0,gpu_share=0\n", q.rules("gpusensor_closed_queues"))
}

func TestForcedComplexIsGivenToNoFurtherHost(t *testing.T) {
	q := newQmaster(t, "t4x2", "a100x2", "no-gpu")
	q.addComplex("gpu gpu INT <= FORCED JOB 0 0")
	q.write("host/t4x2", "gpu=2\n")
	q.setValue("load/a100x2", "gpu", "") // as their sensors are told
	q.setValue("load/no-gpu", "gpu", "")
	before := q.dump()
	require.Contains(t, q.do(Run, plan.Options{Apply: true, Rank: "pack"}), "a100x2: gpu is FORCED, so the host is given none")
	require.NotRegexp(t, `(?m)^gpu=`, q.read("host/a100x2")+q.read("host/no-gpu"))
	require.Equal(t, "gpu_host*5000+gpu_free*100+np_load_avg", q.get("scheduler", "load_formula"))
	for host, reports := range map[string]bool{"t4x2": true, "t4x2.cell.test": true, "a100x2": false, "new": false} {
		require.Equal(t, reports, len(q.policy().Omitted(q.policy().For(host))) == 0, host)
		launcher := rig.Command(t, "sh", "-c", `sed 's/^sensor=.*/sensor=false/' "$0" >"$0.copy"; echo | HOST=$1 sh "$0.copy"; rm "$0.copy"`, q.common(sge.SensorLauncher), host)
		require.Equal(t, reports, strings.Contains(rig.Must(t, launcher), ":gpu:0"), host)
	}
	q.settles(before)
}

func TestSitesOwnValuesStayUnlessOursServeTheSameJobs(t *testing.T) {
	q := newQmaster(t, "t4x2", "a100x2")
	q.addComplex("gpu_model model RESTRING == YES NO NONE 0")
	q.addComplex("gpu_mem gpu_mem MEMORY <= YES NO 0 0")
	q.write("host/t4x2", "gpu_model=T4\ngpu_mem=16G\n")
	q.write("host/a100x2", "gpu_model=Tesla_A100\ngpu_mem=96G\n")
	before := q.dump()
	require.Contains(t, q.do(Run, applying), "a100x2: your gpu_mem=96G stands")
	require.Contains(t, q.read("complexes"), "gpu_model model CSTRING")
	require.Empty(t, q.policy().For("t4x2").Own)
	require.Equal(t, "gpu_model=Tesla_A100,gpu_mem=96G", q.policy().For("a100x2").Own.List())
	require.Contains(t, q.read("host/a100x2"), "gpu_model=Tesla_A100\ngpu_mem=96G\n")
	q.settles(before)
}

func TestNoAssignmentUnderAScriptThatSetsTheCards(t *testing.T) {
	q := newQmaster(t, "t4x2", "a100x2")
	script := q.common("starter")
	rig.Write(t, script, "#!/bin/sh\nCUDA_VISIBLE_DEVICES=0 exec \"$@\"\n", 0o755)
	q.write("pe/mpi", "pe_name mpi\nstart_proc_args "+script+" $pe_hostfile\n")
	q.addQueue("mpi.q", "pe_list mpi")
	before := q.dump()
	_, err := q.try(Run, assigning)
	require.ErrorContains(t, err, "the start_proc_args "+script+" $pe_hostfile sets CUDA_VISIBLE_DEVICES")
	require.Equal(t, before, q.dump())

	require.NoError(t, os.Remove(q.root+"/qmaster/pe/mpi"))
	q.write("conf/t4x2", "prolog "+script+"\n")
	require.Contains(t, q.do(Run, assigning), "t4x2: assignment stays off, since the prolog "+script)
	require.Equal(t, []bool{false, true}, []bool{q.get("conf/t4x2", "shepherd_cmd") != "", q.get("conf/a100x2", "shepherd_cmd") != ""})
	require.Equal(t, sge.HostPolicy{Name: "t4x2"}, q.policy().For("t4x2"))
	require.Contains(t, q.doctor(), "t4x2 does not assign cards, since the prolog")
}

func TestNewHostGetsItsHookFirst(t *testing.T) {
	q := newQmaster(t, "t4x2")
	said := q.do(Run, assigning)
	hook, capacity, told := strings.Index(said, "+ shepherd_cmd"), strings.Index(said, "complex_values gpu=2"), strings.LastIndex(said, "cell.json")
	require.True(t, 0 < hook && hook < capacity && capacity < told, said)
	require.Equal(t, []bool{false, true}, []bool{q.policy().For("t4x2").Waits, q.policy().For("new").Waits})

	q.addQueue("gpu.q", "complex_values gpu=2")
	q.write("host/new", "")
	q.write("load/new", q.read("load/t4x2"))
	q.do(Run, plan.Options{Apply: true, Hosts: []string{"t4x2"}})
	require.True(t, q.policy().For("new").Waits, "a capacity from a queue is no sign that it has run GPU jobs")
}

func TestCountUnderAnotherNameStopsAssignment(t *testing.T) {
	q := newQmaster(t, "t4x2")
	q.addComplex("ngpus ngpus INT <= YES JOB 0 0")
	q.write("host/t4x2", "ngpus=2\n")
	_, err := q.try(Run, assigning)
	require.ErrorContains(t, err, `set consumable = "ngpus"`)
}

func TestSetupWaitsOnlyForCardsThatAreWithheld(t *testing.T) {
	for name, c := range map[string]struct {
		load  string
		waits bool
	}{
		"on offer":        {"", false},
		"a free card":     {"gpu=0 gpu_per_slot=0 gpu.a100=0 gpu.1.mig=none", true},
		"a free instance": {"gpu=0 gpu_per_slot=0 gpu.a100=0 gpu_free=0", true},
		"per_device off":  {"gpu=0 gpu_per_slot=0 gpu.a100=0 gpu_free=0 gpu.1.mig=", true},
		"all in use":      {"gpu=0 gpu_per_slot=0 gpu.a100=0 gpu_free=0 gpu.1.mig=1g.10gb:0/2", false},
	} {
		q := newQmaster(t, "mig")
		if c.load != "" {
			for _, v := range sge.ParseList(c.load+" gpu_share=0 gpu_mig.1c.3g.40gb=0 gpu_mig.1g.10gb=0 gpu_mig.2g.20gb=0", " ") {
				q.setValue("load/mig", v.Name, v.Value)
			}
		}
		require.Equal(t, c.waits, strings.Contains(q.do(Run, assigning), "mig offers no card yet"), name)
		require.NotContains(t, q.do(Run, applying), "waiting", name)
	}
}
