#!/bin/bash
# demo.sh BINARY: runs the sensor on a simulated host.
set -euo pipefail
here=$(dirname "$0")
dir=$(mktemp -d)
sleep 60 &
stranger=$!
trap 'kill $stranger; rm -rf "$dir"' EXIT
"$here/simulate.sh" "$here/../testdata/hosts/mixed" "$dir"
printf '%s\n' "gpu 1 compute=$stranger:30000" 'gpu 2 remap_pending=1' >>"$dir/host"
echo 'per_device = false' >>"$dir/gpusensor.toml"
export GPUSENSOR_CONFIG=$dir/gpusensor.toml HOST=node1

echo "This host is SIMULATED: a fake NVML library supplies every figure below."
printf '\n$ gpusensor show\n'
"$1" show
printf '\n$ echo | gpusensor   # what Grid Engine is told, without the per-card values\n'
echo | "$1"
