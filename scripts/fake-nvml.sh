#!/bin/bash
# fake-nvml.sh DIR: builds the fake NVML library into DIR, once for each driver release that it imitates, and a fake libcuda.
set -euo pipefail
mkdir -p "$1"
out=$(readlink -f "$1")
cd "$(dirname "$0")/.."
go mod download github.com/NVIDIA/go-nvml
headers=$(go list -m -f '{{.Dir}}' github.com/NVIDIA/go-nvml)/pkg/nvml
for release in 470 535 580; do
	"${CC:-cc}" -O1 -Wall -Werror -Wno-deprecated-declarations -shared -fPIC -Wl,-Bsymbolic -DDRIVER=$release \
		-isystem "$headers" -o "$out/$release.so" testdata/fakenvml/*.c -ldl -lpthread
done
"${CC:-cc}" -O1 -Wall -Werror -shared -fPIC -Wl,-Bsymbolic -isystem "$headers" -o "$out/cuda.so" testdata/fakecuda/cuda.c testdata/fakenvml/host.c -ldl
