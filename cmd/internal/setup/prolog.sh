#!/bin/bash -p
# Written by "gpusensor setup --assign", which will overwrite any edit.
#
#   prolog HOST [SITE_PROLOG [ARGUMENT...]]   from execd, with the submitter's environment and limits
#   prolog --relayed HOST                     from the sensor, with neither
#
# Not sh, since dash exits on a bad OPTIND before it reads a line. With -p, bash runs no code from the environment.
unset FUNCNEST EXECIGNORE POSIXLY_CORRECT
clean() { /usr/bin/env -i PATH=/usr/bin:/bin "$@"; }

direct() {
	cd / && clean @ENVIRONMENT@ HOST="$1" SGE_JOB_SPOOL_DIR="$SGE_JOB_SPOOL_DIR" \
		@BINARY@ prolog --config @SETTINGS@ ${2+"$2"} </dev/null
}

# Under a limit such as h_vmem=1G the binary cannot start, so the sensor is asked to start it.
relayed() {
	# shellcheck disable=SC2016 # the inner shell expands these
	clean timeout 180 sh -ec '
		cd -P "$1"
		# A submitter can forge SGE_JOB_SPOOL_DIR, by setting it twice with the help of a newline.
		[ "$(stat -c %U .)" = "$3" ] && [ "$(cat pid)" = "$2" ] || { echo "gpusensor: not the directory of this job" >&2; exit 99; }
		[ -p ../../@RELAY@ ] || { echo "gpusensor: the sensor is not running" >&2; exit 1; }
		mkfifo -m 600 @REPLY@
		chown --reference=. @REPLY@
		exec 3<>@REPLY@
		echo "${PWD##*/}" >../../@RELAY@
		while read -r line <&3; do
			case $line in "status "*) exit "${line#status }" ;; esac
			printf "%s\n" "$line" >&2 || :
		done' - "$SGE_JOB_SPOOL_DIR" "$PPID" @ADMIN@
}

if [ "$1" = --relayed ]; then
	{ direct "$2" --relayed; echo "status $?"; } 1<>"$SGE_JOB_SPOOL_DIR/@REPLY@" 2>&1
	exit
fi

# The site's own prolog comes first, and its status stands.
[ $# -lt 2 ] || (shift && exec "$@") || exit

trap '' XFSZ
case $(ulimit -v)$(ulimit -d)$(ulimit -f):$(ulimit -s) in
unlimitedunlimitedunlimited:????*) direct "$1" ;;
*) relayed ;;
esac
status=$?
case $status in 0 | 99 | 100) exit $status ;; esac
# Any other status would put the queue into its error state.
echo "gpusensor: requeued from $1: the prolog ended with status $status" >&2
exit 99
