#!/bin/bash
# test-release.sh TOOLS DIST: installs and runs what "make dist" built, and a fresh clone. Needs root.
set -euo pipefail
tools=$(readlink -f "$1") dist=$(readlink -f "$2")
root=$(readlink -f "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# expect WHAT COUNT PATTERN: standard input must have so many lines that match.
expect() {
	local text
	text=$(cat)
	[[ $(grep -cE -- "$3" <<<"$text") == "$2" ]] || { printf 'FAIL: %s: wanted %s of %s in\n%s\n' "$@" "$text"; exit 1; }
	echo "ok: $1"
}
# The pause lets a slow machine finish its first reading, so two of the three reports are sure to be the same.
reports() { { echo; sleep 3; echo; echo; echo quit; } | timeout 60 "$@" | sed '1,/^end$/d'; }

(cd "$dist" && sha256sum -c SHA256SUMS) | expect checksums 6 ': OK$'
"$root/scripts/simulate.sh" "$root/testdata/hosts/h100x8" sim
export GPUSENSOR_CONFIG=$work/sim/gpusensor.toml HOST=node1

# dpkg really installs the package, but into overlays that end with the mount namespace.
mkdir layers
# shellcheck disable=SC2016 # the inner shell expands these
reports unshare --mount bash -ec '
	mount -t tmpfs tmpfs layers
	for dir in usr var etc; do
		mkdir layers/$dir layers/$dir.work
		mount -t overlay overlay -o lowerdir=/$dir,upperdir=layers/$dir,workdir=layers/$dir.work /$dir
	done
	dpkg --no-triggers -i "$0"/gpusensor_*_amd64.deb </dev/null >&2
	ls /etc/profile.d/gpusensor.sh /etc/csh/login.d/gpusensor.csh >&2
	exec /usr/bin/gpusensor' "$dist" | expect 'the .deb' 2 '^node1:gpu.h100:8$'
for package in "$dist"/*.rpm; do
	rpm -qlp "$package" | expect "${package##*/}" 6 '/bin/gpusensor$|/profile.d/gpusensor.c?sh$|/gpusensor-setup.1$|/completions/gpusensor$|/gpusensor.toml$'
done

git -c safe.directory='*' clone -q "file://$root" clone
timeout 600 make -s -C clone install PREFIX=/opt/gs DESTDIR="$work/staged"
reports staged/opt/gs/bin/gpusensor | expect 'make install from a clone' 2 '^node1:gpu.h100:8$'
(unset GPUSENSOR_CONFIG; timeout 600 make -s -C clone demo) | expect 'make demo' 4 '^begin$|^GPU OK|job 4711.1 of user1, idle|^card 0 was never used$'
GOBIN=$work/gobin timeout 600 go install -C clone ./cmd/gpusensor
reports gobin/gpusensor | expect 'go install from a clone' 2 '^node1:gpu.h100:8$'

# Under a loader or an emulator the binary cannot start itself again, so the worker is run directly.
for target in amd64:x86_64 arm64:aarch64; do
	arch=${target%:*} triple=${target#*:}-conda-linux-gnu
	sysroot=$tools/cross/$triple/sysroot
	mkdir "$arch"
	tar -C "$arch" --strip-components=1 -xzf "$dist"/*-"$arch".tar.gz
	CC=$tools/cross/bin/$triple-gcc "$root/scripts/fake-nvml.sh" "$arch"
	cp sim/host "$arch"
	runner=("$sysroot/lib64/ld-linux-x86-64.so.2" --library-path "$sysroot/lib64")
	[[ $arch == amd64 ]] || runner=(qemu-aarch64 -L "$sysroot")
	echo "{\"Library\":\"$work/$arch/580.so\",\"SysfsRoot\":\"$work/sim\",\"Timeout\":60000000000}" |
		timeout 60 "${runner[@]}" "$arch/bin/gpusensor" __worker 3<&0 4>&1 | grep -o '"Total":[0-9]*' |
		expect "the $arch tarball on glibc 2.17" 8 ':85520809984$'
done

echo 'int main(void) { return 0; }' | cc -x c -o unfit -Wl,-z,now,-rpath,/tmp -
{ "$root/scripts/check-binary.sh" unfit 2>&1 || true; } | expect 'an unfit binary is refused' 3 '^unfit '

# As root, NVIDIA's library would try to load the kernel module.
chmod 755 "$work"
for release in 470 535; do
	library=$(find "$tools/nvidia/$release" -type f -name "libnvidia-ml.so.$release*")
	sed "s|^nvml_library.*|nvml_library = \"$library\"|" sim/gpusensor.toml >real.toml
	echo 'interval = "100ms"' >>real.toml
	real=(setpriv --reuid 65534 --regid 65534 --clear-groups amd64/bin/gpusensor --config real.toml)
	reports "${real[@]}" | expect "NVIDIA's $release library" 2 '^node1:gpu_status:no_driver$'
	"${real[@]}" show | expect "its reason" 1 'kernel driver is not loaded'
done
