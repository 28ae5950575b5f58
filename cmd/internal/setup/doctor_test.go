package setup

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/test/rig"
)

func TestDoctorNamesEachMistake(t *testing.T) {
	q := newQmaster(t, "t4x2", "no-gpu")
	require.Contains(t, q.doctor(), "no host runs the sensor\n  mend: gpusensor setup --apply\n")
	q.do(Run, plan.Options{Apply: true, Assign: plan.On, JSV: plan.On})
	sound := rig.Copy(t, q.root)
	remove := func(path string) func() { return func() { require.NoError(t, os.RemoveAll(path)) } }

	for problem, mistake := range map[string]func(){
		"t4x2 is silent: its execd does not report":              remove(q.root + "/qmaster/load/t4x2"),
		"t4x2 is silent: execd reports, but the sensor does not": func() { q.write("load/t4x2", "") },
		"t4x2 cannot start the gpusensor binary":                 func() { q.write("load/t4x2", "gpu_status=crashed\ngpu_launcher=cannot_start\n") },
		"gpu_status=paused\n  mend: on t4x2: gpusensor resume":   func() { q.setValue("load/t4x2", "gpu_status", "paused") },
		"t4x2 has GPUs in its complex_values, but the sensor":    func() { q.set("conf/t4x2", "load_sensor", "none") },
		"no job can ask for them: gpu_cc":                        func() { q.replaceComplex("gpu_cc", "") },
		"gpu_mem does not suit: its type is INT, not MEMORY":     func() { q.replaceComplex("gpu_mem", "gpu_mem m INT <= YES NO 0 0") },
		"gpu does not suit: it is not consumable":                func() { q.replaceComplex("gpu", "gpu gpu INT <= YES NO 0 0") },
		"t4x2 lacks gpusensor's shepherd_cmd":                    func() { q.set("conf/t4x2", "shepherd_cmd", "none") },
		"t4x2 does not run the global shepherd_cmd":              func() { q.set("conf/global", "shepherd_cmd", "/site/new") },
		"t4x2 does not find its shepherd_cmd":                    remove(q.common("gpusensor/sge_shepherd")),
		"t4x2 has a load_report_time above 1s":                   func() { q.set("conf/t4x2", "load_report_time", "0:0:40") },
		"t4x2 may not run qstat":                                 func() { q.write("clients", "master") },
		"t4x2 starts its jobs without a fence: why":              func() { q.setValue("load/t4x2", "gpu_unfenced", "why") },
		"the job records of t4x2 do not arrive, and wait":        func() { q.setValue("load/t4x2", "gpu_records", "full") },
		"the quota gpusensor_free is missing":                    remove(q.root + "/qmaster/quota/gpusensor_free"),
		"the quota gpusensor_free is out of date":                func() { q.write("quota/gpusensor_free", "name gpusensor_free\nlimit hosts {t4x2} to gpu=2\n") },
		"which runs gpusensor manage, is missing":                remove(q.cronDir()),
		"nothing runs gpusensor manage":                          remove(q.common("gpusensor/manage")),
		"gpusensor manage has completed no pass since 2020-01-01": func() {
			rig.Write(t, q.common("gpusensor/manage.json"), `{"version":1,"data":{"time":"2020-01-01T12:00:00Z","host":"master"}}`, 0o644)
			require.NoError(t, os.Chtimes(q.common("gpusensor/manage"), time.Time{}, time.Now().Add(-time.Hour)))
		},
		"the folder for job records":                                                   remove(q.common("gpusensor-records")),
		"so GPU requests are not checked at submission":                                remove(q.common("sge_request")),
		"load_formula uses gpu_util, which hosts lack at times":                        func() { q.set("scheduler", "load_formula", "gpu_util") },
		"reporting_params has no usage_patterns for gpu_*":                             func() { q.configure("job_summary = true") },
		"gpusensor.toml:2":                                                             func() { q.configure("shar = true") },
		"all.q@no-gpu has gpu_util in its load_thresholds":                             func() { q.set("queue/all.q", "load_thresholds", "gpu_util=90") },
		"the sensor on t4x2 still runs an older binary than the one that is installed": func() { q.setValue("load/t4x2", "gpu_binary", "replaced") },
		"the sensor on t4x2 runs an older binary than this one":                        func() { q.setValue("load/t4x2", "gpu_binary", "") },
		"note: the driver on t4x2 takes longer than timeout to start":                  func() { q.setValue("load/t4x2", "gpu_slow_start", "41") },
		"note: the login script is missing on t4x2":                                    func() { q.setValue("load/t4x2", "gpu_login", "none") },
		"t4x2 has gpu_cuda=12.2 in its complex_values":                                 func() { q.setValue("host/t4x2", "gpu_cuda", "12.2") },
		"no-gpu reports gpu, which is FORCED":                                          func() { q.replaceComplex("gpu", "gpu gpu INT <= FORCED JOB 0 0") },
		"the quota gpusensor_closed_for_site does not follow your limits":              func() { q.write("quota/site", "name site\nlimit users {*} to gpu=2\n") },
		"the starter_method /usr/bin/env CUDA_VISIBLE_DEVICES=0 sets": func() {
			q.set("queue/all.q", "starter_method", "/usr/bin/env CUDA_VISIBLE_DEVICES=0")
		},
		"the prolog root@" + q.common("prolog") + " $job_id sets CUDA": func() {
			rig.Write(t, q.common("prolog"), "export CUDA_VISIBLE_DEVICES=0", 0o755)
			q.set("queue/all.q", "prolog", "root@"+q.common("prolog")+" $job_id")
		},
		"the parallel environment mpi has control_slaves FALSE": func() {
			q.write("pe/mpi", "pe_name mpi\nallocation_rule $fill_up\ncontrol_slaves FALSE\n")
			q.set("queue/all.q", "pe_list", "mpi")
		},
	} {
		mistake()
		require.Contains(t, q.doctor(), problem)
		require.NoError(t, os.RemoveAll(q.root))
		rig.Must(t, rig.Command(t, "cp", "-a", sound, q.root))
	}
	require.Equal(t, "no problem found: 1 of 2 hosts have GPUs\n", q.doctor())
}

func TestDoctorsCommandsMendCapacities(t *testing.T) {
	q := newQmaster(t, "t4x2")
	q.do(Run, plan.Options{Apply: true})
	for value, problem := range map[string]string{
		"gpu_cc=6":       "t4x2 has gpu_cc=6 in its complex_values, which caps the true 7.5",
		"gpu_model=a100": "t4x2 has gpu_model=a100 in its complex_values, which hides the reported t4",
	} {
		name, wrong, _ := strings.Cut(value, "=")
		q.setValue("host/t4x2", name, wrong)
		q.mend(problem)
	}
	for value, problem := range map[string]string{
		"gpu=":             "t4x2 has no capacity for the consumable gpu, so jobs are not counted against it",
		"gpu=3":            "t4x2 has a capacity of gpu=3, but should have 2; that blocks reservations or idles cards",
		"gpu_book_count=1": "of t4x2 are not those that the quota needs",
	} {
		name, wrong, _ := strings.Cut(value, "=")
		q.setValue("host/t4x2", name, wrong)
		require.Contains(t, q.doctor(), problem+"\n  mend: gpusensor setup --apply --hosts t4x2\n")
		q.do(Run, plan.Options{Apply: true, Hosts: []string{"t4x2"}})
		require.Contains(t, q.doctor(), "no problem found")
	}
	q.setValue("host/t4x2", "gpu", "1")
	require.Contains(t, q.doctor(), "note: t4x2 keeps your capacity gpu=1, though its cards come to 2")
}

func TestSetupStopsBeforeAnyChange(t *testing.T) {
	for reason, obstacle := range map[string]func(*qmaster){
		"the cell's complex gpu does not suit: its type is BOOL": func(q *qmaster) { q.addComplex("gpu g BOOL == YES NO 0 0") },
		"gpu is the shortcut of the cell's complex ngpus":        func(q *qmaster) { q.addComplex("ngpus gpu INT <= YES JOB 0 0") },
		"can be written by other users":                          func(q *qmaster) { require.NoError(t, os.Chmod(q.common("bootstrap"), 0o666)) },
	} {
		q := newQmaster(t, "t4x2")
		obstacle(q)
		before := q.dump()
		_, err := q.try(Run, plan.Options{Apply: true})
		require.ErrorContains(t, err, reason)
		require.Equal(t, before, q.dump())
	}
}
