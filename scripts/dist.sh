#!/bin/bash
# dist.sh TOOLS VERSION NATIVE_BINARY DIR: builds the release into DIR. "make dist" runs it.
set -euo pipefail
umask 022
tools=$(readlink -f "$1") native=$(readlink -f "$3") out=$(readlink -m "$4")
export VERSION=$2
cd "$(dirname "$0")/.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$out"
mkdir -p "$out"
scripts/stage.sh "$native" "$work/tree"

for target in amd64:x86_64 arm64:aarch64; do
	arch=${target%:*} cc=$tools/cross/bin/${target#*:}-conda-linux-gnu-gcc
	# This compiler's specs add an RPATH to its own directory, where root must not look for libraries.
	sed -E 's/-rpath [^ }]+//g' "$("$cc" -print-file-name=specs)" >"$work/specs"
	CC=$cc CGO_ENABLED=1 GOARCH=$arch go build -trimpath -o "$work/tree/bin/gpusensor" \
		-ldflags "-s -w -X gpusensor/cmd/internal/config.version=$VERSION -extldflags '-specs=$work/specs -Wl,-z,lazy'" ./cmd/gpusensor
	scripts/check-binary.sh "$work/tree/bin/gpusensor"

	name=gpusensor-$VERSION-linux-$arch
	tar -C "$work" --owner=0 --group=0 --sort=name --transform "s/^tree/$name/" -czf "$out/$name.tar.gz" tree
	for packager in deb rpm; do
		(cd "$work" && GOARCH=$arch "$tools/bin/nfpm" package -f "$root/scripts/package/nfpm.yaml" -p $packager -t "$out/")
	done
done
(cd "$out" && sha256sum gpusensor* >SHA256SUMS)
