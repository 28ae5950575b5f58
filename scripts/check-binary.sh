#!/bin/bash
# check-binary.sh BINARY: fails unless the binary is fit for the old systems that clusters run.
set -euo pipefail
status=0
unfit() { echo "$binary $*" >&2; status=1; }
binary=$1
dynamic=$(readelf -d "$binary")

newest=$({ readelf -V "$binary" | grep -o 'GLIBC_[0-9][0-9.]*'; echo GLIBC_2.17; } | sort -V | tail -n 1)
[[ $newest == GLIBC_2.17 ]] || unfit "needs $newest"
# NVML's functions do not exist until the library is loaded, and some never do.
! grep -qE 'BIND_NOW|Flags:.* NOW' <<<"$dynamic" || unfit "does not bind lazily"
! grep -qE 'RPATH|RUNPATH' <<<"$dynamic" || unfit "carries an RPATH"
exit $status
