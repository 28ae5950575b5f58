#!/bin/sh
# Written by "gpusensor setup", which will overwrite any edit. qsub runs it for every job, and refuses
# them all if it is missing: take it away with "gpusensor setup --apply --jsv=false".
#
# Whatever keeps the binary from answering, the job is accepted.
sensor=@BINARY@
GPUSENSOR_CONFIG=@SETTINGS@
[ -r "$GPUSENSOR_CONFIG" ] || GPUSENSOR_CONFIG=
export GPUSENSOR_CONFIG
unset LD_BIND_NOW

# An empty file would run as a script, and succeed.
[ -s "$sensor" ] && "$sensor" jsv --shortcuts=@SHORTCUTS@ 2>/dev/null && exit 0
while read -r line; do
	case $line in
	START) echo STARTED ;;
	BEGIN) echo RESULT STATE ACCEPT ;;
	QUIT) exit 0 ;;
	esac
done
