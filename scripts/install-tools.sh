#!/bin/bash
# install-tools.sh DIR TOOL...: puts what tests, benchmarks and releases need into DIR, unless it is there.
#
#   gridengine  Debian's Grid Engine          condor      Debian testing's HTCondor, as a root directory
#   monitoring  promtool, node_exporter, Nagios and cron   nvidia   NVIDIA's 470 and 535 libraries
#   lint        golangci-lint and shellcheck  release     nfpm, and compilers for glibc 2.17
#   inspect     rpm and qemu-user             slurm       Debian 13's Slurm, to measure against
#   jobs        Open MPI and tcsh             mpich       MPICH's launcher
#   vm          QEMU, and the image for vm.sh      browser     Chromium
#
# All but "release" need root on Debian 12, and "lint", "mpich" and "release" need micromamba.
# Daemons are only unpacked, so none is started.
set -euo pipefail
here=$(readlink -f "$(dirname "$0")")
mkdir -p "$1"
tools=$(readlink -f "$1")
shift

export DEBIAN_FRONTEND=noninteractive
apt=(timeout 600 apt-get -qq -o DPkg::Lock::Timeout=300)
updated=
refresh() { [[ $updated ]] || "${apt[@]}" update; updated=1; }
packages() { refresh; "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null; }

# unpack DIR ARGUMENT...: downloads packages and unpacks them into DIR.
unpack() {
	local debs deb
	debs=$(mktemp -d)
	chmod 777 "$debs"
	(cd "$debs" && "${apt[@]}" download "${@:2}")
	mkdir -p "$1"
	for deb in "$debs"/*.deb; do dpkg -x "$deb" "$1"; done
	rm -rf "$debs"
}

nvidia() {
	local state=$tools/nvidia/apt mirror
	refresh
	# shellcheck disable=SC2016 # apt expands this
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p)
	mkdir -p "$state"/{lists/partial,empty}
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm non-free" >"$state/sources.list"
	local private=(-o "Dir::Etc::sourcelist=$state/sources.list" -o "Dir::Etc::sourceparts=$state/empty"
		-o "Dir::State::lists=$state/lists" -o "Dir::Cache=$state")
	"${apt[@]}" "${private[@]}" update
	unpack "$tools/nvidia/535" "${private[@]}" libnvidia-ml1
	unpack "$tools/nvidia/470" "${private[@]}" libnvidia-tesla-470-ml1
}

for tool; do
	[[ ! -e $tools/$tool.done ]] || continue
	echo "installing $tool into $tools"
	case $tool in
	gridengine)
		packages procps
		timeout 600 "$here/cell.sh" fetch "$tools/gridengine" >/dev/null
		;;
	jobs) packages openmpi-bin libopenmpi-dev tcsh ;;
	browser) packages chromium fonts-dejavu-core ;;
	mpich) timeout 600 micromamba create -q -y -p "$tools/mpich" -c conda-forge --no-deps mpich=5.0.2 ;;
	vm)
		rm -rf "$tools/vm"
		"$here/vm.sh" build "$tools/vm"
		;;
	condor)
		packages iproute2
		# Sharing a card takes HTCondor 24.0.1, which is newer than Debian 13's.
		BASE=$tools/condor ROOT=$tools/condor/root SUITE=forky timeout 600 "$here/pool.sh" install
		;;
	monitoring)
		packages curl iproute2 libltdl7 python3
		unpack "$tools/monitoring" prometheus prometheus-node-exporter nagios4-core cron
		;;
	nvidia) nvidia ;;
	inspect) packages rpm qemu-user ;;
	lint)
		packages shellcheck
		timeout 600 micromamba create -q -y -p "$tools/linter" -c conda-forge golangci-lint=2.12.2
		;;
	slurm)
		refresh
		timeout 600 "$here/slurm.sh" fetch "$tools/slurm" >/dev/null
		;;
	release)
		GOBIN=$tools/bin timeout 600 go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2
		timeout 600 micromamba create -q -y -p "$tools/cross" -c conda-forge \
			gcc_impl_linux-64 sysroot_linux-64=2.17 gcc_impl_linux-aarch64 sysroot_linux-aarch64=2.17
		;;
	*) echo "install-tools.sh: unknown tool $tool" >&2; exit 2 ;;
	esac
	touch "$tools/$tool.done"
done
