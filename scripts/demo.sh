#!/bin/bash
# demo.sh BINARY: runs the sensor on a simulated host.
set -euo pipefail
here=$(dirname "$0")
binary=$(readlink -f "$1")
dir=$(mktemp -d)
sleep 60 &
stranger=$!
timeout 60 sh -c "echo \$\$ >'$dir/job.pid'; exec sleep 60" &
shepherd=$!
trap 'kill $stranger $shepherd 2>/dev/null || :; rm -rf "$dir"' EXIT
"$here/simulate.sh" "$here/../testdata/hosts/mixed" "$dir"
cd "$dir"
printf '%s\n' 'interval = "250ms"' 'idle_after = "2s"' "records_dir = \"$dir/records\"" >>gpusensor.toml
export GPUSENSOR_CONFIG=$dir/gpusensor.toml HOST=node1

run() {
	printf '\n$ gpusensor %s\n' "$*"
	"$binary" "$@"
}

# in_cell runs a command with stand-ins for the scheduler's, of which qhost repeats the sensor's report.
in_cell() {
	mkdir -p sge/default/common sge/bin
	touch sge/default/common/act_qmaster
	printf '#!/bin/sh\ncat qhost.xml\n' >sge/bin/qhost
	printf '#!/bin/sh\n"%s" complexes\n' "$binary" >sge/bin/qconf
	printf '#!/bin/sh\necho "<none/>"\n' | tee sge/bin/qstat >sge/bin/qrstat
	chmod 755 sge/bin/*
	{
		echo '<qhost><host name="node1">'
		sed -En 's|^node1:([^:]*):(.*)|<resourcevalue name="\1" dominance="hl">\2</resourcevalue>|p' report
		echo '<queue name="all.q"><queuevalue name="slots">8</queuevalue></queue></host></qhost>'
	} >qhost.xml
	SGE_ROOT=$dir/sge PATH=$dir/sge/bin:$PATH "$@"
}

echo "All of this is SIMULATED: the cards, the scheduler, and a job that holds two cards for 6 s and works on one."
printf '\nexecd sends a newline, and the sensor answers:\n\n$ echo | gpusensor\n'
echo | "$binary" | sed '/:gpu_kept_for:/,/^end$/c...\nend'
printf '\nOne line in qconf -mconf makes it a load sensor:\n\nload_sensor  /usr/local/bin/gpusensor\n'
printf '\nFrom cron, which mails whatever it prints:\n'
run check
printf '\nBy hand, once a job and a stranger have begun:\n'
printf '%s\n' "gpu 3 compute=$stranger:30000" "gpu 1 compute=$(<job.pid):6144 util=95 period_ms=2500 duty=60 busy_watts=90" >>host
mkdir -p records/node2 active_jobs/4711.1
printf '%s\n' job_owner=user1 job_name=train.sh acct_project=vision add_grp_id=0 >active_jobs/4711.1/config
echo $shepherd >active_jobs/4711.1/pid
cards=$("$binary" show --format csv --no-header | cut -d, -f6 | sed -n '1,2s/.*/"&"/p' | paste -sd,)
echo "{\"version\": 1, \"data\": {\"devices\": [$cards], \"shepherd\": {\"pid\": $shepherd}}}" >active_jobs/4711.1/gpusensor.grant
chmod -R go-w .
{ sleep 3; echo; sleep 3; kill $shepherd; rm -r active_jobs/4711.1; sleep 1; } | timeout 30 "$binary" >report &
sleep 4
run show
in_cell run cluster
in_cell run cluster --free
wait $!
run job 4711

printf '\nAnother host has these made-up records from the last week.\n'
while read -r job user days hours util idle; do
	printf '{"version":1,"job":"%d.1","host":"node2","owner":"%s","start":"%s","end":"%s","gpus":[{"model":"a100","gpu_seconds":%d,"util_percent":%d,"idle_seconds":%d,"energy_joules":%d}]}\n' \
		"$job" "$user" "$(date -ud "-$days days" +%FT%TZ)" "$(date -ud "-$days days +$hours hours" +%FT%TZ)" \
		$((hours * 3600)) "$util" $((idle * 3600)) $((hours * 3600 * (70 + 3 * util)))
done >"records/node2/$(date -u +%Y-%m).jsonl" <<-END
	4690 user1 6 120 88 0
	4702 user2 4 72 6 61
	4705 user3 2 20 54 3
END
run usage --since 7d
