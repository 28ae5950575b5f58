# shellcheck shell=bash
# What cell.sh and slurm.sh share: a first process in private namespaces, whose end ends all others there.
# The script that sources this sets "what" to its word for the whole.

die() { echo "${0##*/}: $*" >&2; exit 1; }

# await TENTHS CMD...: poll until CMD succeeds.
await() {
	local left=$1; shift
	until "$@" >/dev/null 2>&1; do
		((left-- > 0)) || return 1
		sleep 0.1
	done
}

# Sets pid to the outer one of that first process, if it is still the one we started. It forks nothing, since tests poll through it.
init_pid() {
	local words
	{ read -r pid <"$1/init.pid" && mapfile -d '' words <"/proc/$pid/cmdline"; } 2>/dev/null && [[ "${words[*]} " == *"_init $1 "* ]]
}

enter() {
	local dir=$1 pid; shift
	init_pid "$dir" || die "no ${what:?} is running in $dir"
	# shellcheck disable=SC2016 # the inner shell expands these
	nsenter -t "$pid" -m -u -n -p -i --wd="$dir" env -i bash -c '. "$0/env"; exec "$@"' "$dir" "$@"
}

down() {
	local pid
	init_pid "$1" || return 0
	kill -KILL "$pid"
	await 100 test ! -e "/proc/$pid"
}
