package setup

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/test/rig"
)

func TestOpenClusterSchedulerFromBareCellToUndo(t *testing.T) {
	q := newQmaster(t, "t4x2", "mig", "desktop", "no-gpu")
	q.configure("job_summary = true")
	q.write("host/t4x2", "slots=8\n")
	before := q.dump()
	all := plan.Options{Assign: plan.On, JSV: plan.On, Rank: "pack"}
	printed := q.do(Run, all)
	require.Contains(t, printed, "# wait for reports from desktop, mig, no-gpu, t4x2; then, for each that has GPUs:")
	require.Contains(t, printed, "the scheduler's load_formula, which holds for all jobs, goes from np_load_avg to gpu_host*5000+gpu*100+np_load_avg")
	require.Equal(t, before, q.dump(), "a plan changes nothing")

	all.Apply = true
	out := q.do(Run, all)
	require.Contains(t, out, "# done: 3 of 4 hosts have GPUs\n")
	require.Contains(t, q.read("host/t4x2"), "slots=8\ngpu=2\ngpu.t4=2\n")
	require.Equal(t, "gpu_mig.1g.10gb INT <= YES JOB 0 0", q.get("complexes", "gpu_mig.1g.10gb"))
	require.Equal(t, q.common("gpusensor/sge_shepherd"), q.get("conf/mig", "shepherd_cmd"))
	require.Equal(t, "-jsv "+q.common("gpusensor/jsv")+"\n", rig.Read(q.common("sge_request")))
	require.Regexp(t, `sharelog=00:00:00 usage_patterns=gpusensor:gpu_\*$`, q.get("conf/global", "reporting_params"))
	require.DirExists(t, q.common("gpusensor-records"))
	require.Equal(t, "no problem found: 3 of 4 hosts have GPUs\n", q.doctor())
	require.True(t, strings.HasSuffix(q.do(Run, plan.Options{Apply: true}), "# nothing to change\n"))

	q.do(Run, plan.Options{Apply: true, Assign: plan.Off, Hosts: []string{"mig"}})
	require.Empty(t, q.read("conf/mig"))
	require.NotEmpty(t, q.read("conf/t4x2"))

	q.write("quota/site", "{\nname site\nlimit users {*} to gpu=4\n}\n")
	_, err := q.try(Undo, plan.Options{Apply: true})
	require.ErrorContains(t, err, "the cell still uses gpu in a quota")
	require.NoError(t, os.Remove(q.root+"/qmaster/quota/site"))
	q.do(Undo, plan.Options{Apply: true})
	require.Equal(t, before, q.dump())
}

func TestUniva(t *testing.T) {
	for header, rest := range map[string]string{
		"aapre": "NO", "aapre affinity": "NO 0.000000", "aapre affinity do_report is_static": "NO 0.000000 YES NO",
	} {
		q := newQmaster(t, "t4x2", "no-gpu")
		q.configure("job_summary = true")
		q.write("version", "UGE 8.7.0\n")
		sites := "slots s INT <= YES YES 1 1000 " + strings.Replace(rest, "NO", "YES", 1)
		q.write("complexes", "#name shortcut type relop requestable consumable default urgency "+header+"\n"+sites+"\n")
		q.write("scheduler", "schedule_interval 0:0:15\nhost_sort_formula np_load_avg\nweight_host_sort 0.000000\nweight_queue_host_sort 0.500000\nmax_reservation 0\n")
		before := q.dump()

		q.do(Run, plan.Options{Apply: true, Rank: "power", Hosts: []string{"t4x2"}})
		require.Contains(t, q.read("complexes"), sites+"\ngpu gpu INT <= YES JOB 0 0 "+rest+"\n")
		require.Equal(t, "schedule_interval 0:0:15\nhost_sort_formula gpu_host*5000-gpu_score+np_load_avg\nweight_host_sort 1.000000\n"+
			"weight_queue_host_sort 0.500000\nmax_reservation 0\n", q.read("scheduler"))
		require.NotContains(t, q.read("conf/global"), "usage_patterns")

		q.write("host/no-gpu", "gpu_host=0\n")
		q.mend("no-gpu lacks gpu_score, which host_sort_formula uses")
		q.do(Undo, plan.Options{Apply: true})
		require.Equal(t, before, q.dump())
	}
}

func TestRSMAP(t *testing.T) {
	q := newQmaster(t, "t4x2", "a100x2", "mixed")
	q.addComplex("gpu gpu RSMAP <= YES HOST 0 0")
	q.addComplex("gpu_total gpu_total INT <= YES NO 0 0")
	const sites = "gpu=1(gpu1[device=/dev/nvidia1,cuda_id=1])\n"
	q.write("host/t4x2", sites+"gpu_total=7\n")
	q.write("host/mixed", "gpu=4(0-3)\n")
	before := q.dump()
	q.do(Run, plan.Options{Apply: true, Assign: plan.On})
	require.Contains(t, q.read("host/t4x2"), sites)
	require.Contains(t, q.read("host/t4x2"), "gpu_per_slot=1\n")
	require.Contains(t, q.read("host/a100x2"), "gpu=2("+rig.UUID(0)+" "+rig.UUID(1)+")\n", "a host with no ids gets its UUIDs")
	require.Equal(t, "# nothing to change\n", q.do(Run, plan.Options{Apply: true}))
	require.Equal(t, "note: t4x2 has no id of gpu for its card 0, which can still stand in for another; to keep jobs off it, use exclude\n"+
		"no problem found: 3 of 3 hosts have GPUs\n", q.doctor())

	kept := q.read("host/mixed")
	for ids, problem := range map[string]string{
		"5(0 gpu1 GPU-A2020202 7 GPU-deadbeef)": "mixed has ids of gpu that match no whole card: 7 GPU-deadbeef",
		"4(0 0 1 gpu1)":                         "mixed has 2 ids of gpu for its card 1",
		"5":                                     "mixed has ids of gpu that match no whole card: 4",
	} {
		q.write("host/mixed", strings.Replace(kept, "4(0-3)", ids, 1))
		q.mend(problem)
	}
	q.write("host/mixed", strings.Replace(kept, "4(0-3)", "3(gpu1 gpu3 gpu9)", 1))
	q.mend("mixed has ids of gpu that match no whole card: gpu9")
	require.Contains(t, q.read("host/mixed"), "gpu=2(gpu1 gpu3)", "the cards that the site left out stay out")

	q.setValue("load/a100x2", "gpu.1.uuid", rig.UUID(5))
	require.Contains(t, q.doctor(), "the ids of gpu that setup gave a100x2 are no longer those of its cards")
	q.do(Run, plan.Options{Apply: true, Hosts: []string{"a100x2"}})
	require.Contains(t, q.read("host/a100x2"), "gpu=2("+rig.UUID(0)+" "+rig.UUID(5)+")\n")

	q.write("host/mixed", strings.Replace(kept, "4(0-3)", "4(0-2 "+rig.UUID(3)+")", 1))
	q.write("load/mixed", regexp.MustCompile(`(?m)^gpu\.\d\..*\n`).ReplaceAllString(q.read("load/mixed"), ""))
	require.Contains(t, q.doctor(), "note: the ids of gpu on mixed cannot be checked, since it has per_device = false\n")
	q.write("host/mixed", kept)

	q.configure(`consumable = ""`)
	require.Contains(t, q.doctor(), `note: gpu is an RSMAP, and with consumable = "" a failed card is still handed out`)
	q.do(Undo, plan.Options{Apply: true})
	require.Equal(t, before, q.dump())
}
