#!/bin/bash -p
# Written by "gpusensor setup --assign", which will overwrite any edit.
#
# execd runs this in place of each job's shepherd, in the job's directory and with its own environment.
# Whatever becomes of the binary, it must end in the shepherd or with status 2 (requeue) or 30 (Eqw):
# most others lose the job or put the queue in error. -p keeps the effective user, which the shepherd needs.
# shellcheck disable=SC2093 # with execfail, a failed exec does return
binary=@BINARY@
settings=@SETTINGS@
next=@NEXT@
binaries=@BINARIES@
names=@NAMES@
defaults=@DEFAULTS@
fence=@FENCE@
consumable=@CONSUMABLE@

# As root's prolog or epilog: see keep_fence. It has the job's environment, so it runs no program but the site's.
if [[ $1 == --outside ]]; then
	echo $$ >"$2/cgroup.procs"
	# Out here the fence's indices would name other jobs' cards.
	if [[ $SGE_GPU ]]; then
		for name in SGE_GPU {,APPTAINERENV_,SINGULARITYENV_}CUDA_VISIBLE_DEVICES; do export "$name=$NVIDIA_VISIBLE_DEVICES"; done
		[[ -z $consumable || $consumable == *.* ]] || export "SGE_HGR_$consumable=${NVIDIA_VISIBLE_DEVICES//,/ }"
	fi
	exec "${@:3}"
fi

# As the starter of a refused session: see refuse.
[[ -z $GPUSENSOR_REFUSAL ]] || { echo "$GPUSENSOR_REFUSAL" >&2; exit 1; }

shopt -s execfail nullglob
arguments=("$@") spool=${PWD%/active_jobs/*} task=${PWD##*/active_jobs/}
job=${task%%/*} number=${task%%.*}
found=("$binaries"/*/sge_shepherd)
((${#found[@]} < 2)) || found=("$binaries/$("$SGE_ROOT/util/arch")/sge_shepherd")
found+=("$binaries/sge_shepherd")

# Under KEEP_ACTIVE a job gets the directory of its earlier run back, and execd would act on what that has left.
[[ ! -e exit_status && ! -e pid ]] || command -p rm -f error exit_status failed usage job_pid addgrpid pid @GRANT@ @NO_GRANT@

# The fence for jobs that want no card, if the sensor has made one.
read -r version closed <"$spool/@FENCE_FILE@" && [[ $version == 1 ]] || closed=

requeue() {
	echo "$1" >error
	echo "${2:-2}" >exit_status # for an execd that has been restarted meanwhile
	exit "${2:-2}"
}

# keep_fence lets root's scripts look after all cards, and keeps the job's sshd from logind, which would move it out.
keep_fence() {
	[[ $consumable || -e $spool/active_jobs/$job/@GRANT@ ]] || return # with no consumable, only a slice is fenced
	local key value
	local -A values
	while IFS='=' read -r key value; do
		case $key in prolog | epilog | pe_start | pe_stop | qlogin_daemon | rlogin_daemon | rsh_daemon) values[$key]=$value ;; esac
	done <config
	for key in "${!values[@]}"; do
		case $key=${values[$key]} in
		*_daemon=/*) echo "$key=/usr/bin/env DBUS_SYSTEM_BUS_ADDRESS=unix:path=/dev/null ${values[$key]}" ;;
		"$key"=root@*) echo "$key=root@$0 --outside ${closed%/*} ${values[$key]#root@}" ;;
		esac
	done >>config
}

start() {
	[[ -z $closed || $closed == *[[:space:]]* ]] || keep_fence
	if [[ $next ]]; then
		command -p rm -f pid # Open Cluster Scheduler ends a job if this names no shepherd
		exec "$next" "${arguments[@]}"
		requeue "gpusensor: cannot run $next"
	fi
	for shepherd in "${found[@]}"; do exec -a "sge_shepherd-$number" "$shepherd" -bg; done
	requeue "gpusensor: cannot run sge_shepherd in $binaries"
}

# run_binary SECONDS ARGUMENT...
run_binary() (
	unset LD_BIND_NOW
	echo $$ >pid # for the binary, and for an execd that is restarted meanwhile
	PATH+=:/usr/bin:/bin exec timeout -s KILL "$1" "$binary" shepherd --config "$settings" "${@:2}" 2>&1
)

# start_without_gpu [ask]: the binary has a say only if there is a remark to make, or a fence to raise that the sensor has not made.
start_without_gpu() {
	[[ $consumable ]] || start
	local name submitted lines=(@NO_GPU@ "SGE_HGR_$consumable=") shares=(@SHARE_NAMES@)
	read -rd '' submitted <environment
	for name in "${shares[@]}"; do [[ $submitted != *"$name="* ]] || lines+=("$name="); done
	printf '%s\n' "${lines[@]}" >>environment
	echo -n >"$spool/active_jobs/$job/@NO_GRANT@"
	local raise=$fence limit=20
	if [[ $fence == false ]] || { [[ $closed ]] && (set +p && echo $$ >"$closed/cgroup.procs"); }; then raise=false limit=3; fi
	[[ $raise$1 == false ]] || run_binary $limit --no-gpu --fence="$raise" ${1:+--remark} || [[ $raise == false ]] ||
		echo "1 job $number, which wants no GPU, may have started without its fence, since $binary failed" >"$spool/@TROUBLE@"
	start
}

lacks() {
	LC_ALL=C command -p grep -qzE "$1\$" "$file"
	(($? == 1))
}

# A client hangs if its login or task is refused, or its command put in Eqw. Those run this script instead.
refuse() {
	local line tmp='' kind=batch
	while read -r line; do
		case $line in
		tmpdir=*) tmp=${line#*=} ;;
		qlogin_daemon=builtin | rlogin_daemon=builtin) kind=login ;;
		rsh_daemon=*) kind='command' ;;
		esac
	done <config
	[[ $task != "$job" || $kind == login || $kind$2 == command30 ]] || requeue "$@"
	[[ $kind != login ]] || printf '%s\n' script_file=QRSH rsh_daemon=builtin "qrsh_tmpdir=$tmp" "qrsh_pid_file=$tmp/pid" >>config
	printf '%s\n' "GPUSENSOR_REFUSAL=${1/requeued from/refused by}" "QRSH_WRAPPER=$0" QRSH_COMMAND=refused >>environment || requeue "$@"
	start
}

# The sensor keeps these up to date.
if read -r version more now_defaults now_fence now_consumable <"$spool/@NAMES_FILE@" && [[ $version == 1 ]]; then
	names+="|$more" defaults=$now_defaults fence=$now_fence consumable=${now_consumable#=}
fi

# A job whose file holds none of the names is a CPU job.
printf -v file '%s/jobs/%02d/%04d/%04d.%d' "$spool" $((number / 10 ** 8)) $((number / 10000 % 10000)) $((number % 10000)) "${job#*.}"
if [[ $defaults == false ]]; then
	! lacks "($names|@KINDS@)" || start_without_gpu
	! lacks "($names)" || start_without_gpu ask
fi

said=$(run_binary 600 --names "$names" --defaults="$defaults" --fence="$fence" --consumable "$consumable")
status=$?
case $status:$said in
0:*admitted) start ;;
99:*) refuse "${said%%$'\n'*}" 2 ;;
100:*) refuse "${said%%$'\n'*}" 30 ;;
*) trouble="$binary ended with status $status${said:+: ${said%%$'\n'*}}" ;;
esac

# The name may have been that of a queue, or the end of some other word.
if [[ $defaults == false ]]; then
	said=$(PATH=${found[0]%/*}:/usr/bin:/bin timeout -s KILL 3 qstat -j "$number" -xml)
	if [[ $said == *"<JB_job_number>"* ]]; then
		[[ $said =~ "<CE_name>"($names)"<" ]] || start_without_gpu
	else
		! lacks "(^|@BEFORE_NAME@)($names)" || start_without_gpu
	fi
fi
echo "1 $trouble" >"$spool/@TROUBLE@"
refuse "gpusensor: requeued from $HOSTNAME: $trouble" 2
