#!/bin/bash
# Lays out a simulated host for the fake NVML library, which "make fake" builds.
#
#   simulate.sh HOST DIR   copy the host file HOST to DIR/host, and make DIR/gpusensor.toml and a sysfs
#   simulate.sh DIR        bring the sysfs and the library in line with DIR/host again
#
# Then: gpusensor --config DIR/gpusensor.toml show. Lines added to DIR/host take effect at once.
# FAKE_NVML is where the libraries are (default: .build/fake).
set -euo pipefail
umask 022

(($# == 1 || $# == 2)) || { sed -n '2,/^set /s/^# \?//p' "$0" >&2; exit 2; }
dir=$(readlink -m "${!#}")
fakes=$(readlink -f "${FAKE_NVML:-$(dirname "$0")/../.build/fake}")
devices=$dir/sys/bus/pci/devices
mkdir -p "$devices" "$dir"/sys/bus/pci/drivers/{nvidia,nvidia-nvswitch,vfio-pci,nouveau} "$dir/dev"

if (($# == 2)); then
	cat "$1" >"$dir/host"
	cat >"$dir/gpusensor.toml" <<-END
		nvml_library = "$dir/libnvidia-ml.so.1"
		sysfs_root = "$dir"
		run_dir = "$dir/run"
		state_dir = "$dir/state"
		log = "$dir/log"
	END
	KMSG=$dir/dev/kmsg awk '$1 == "log" { print "4," NR ",1000,-;" substr($0, 5) >ENVIRON["KMSG"] }' "$dir/host"
fi

# One line for each card: its bus id, whether it is absent, driver, NUMA node, whether it is virtual.
# A host file may come from elsewhere, so all are checked before they name a path or enter a sum.
cards() {
	awk '$1 == "gpu" || $1 == "pci" {
		if (split($2, range, "-") == 1) range[2] = range[1]
		if ($2 == "*") { range[1] = 0; range[2] = count - 1 }
		if (range[2] >= count) count = range[2] + 1
		for (i = range[1] + 0; i <= range[2] + 0 && i < 128; i++)
			for (f = 3; f <= NF; f++) if (split($f, pair, "=") == 2) set[i, pair[1]] = pair[2]
	}
	function get(key, otherwise) { return (i, key) in set ? set[i, key] : otherwise }
	END {
		for (i = 0; i < count + 0 && i < 128; i++)
			print tolower(substr(get("bus", sprintf("00000000:%02X:00.0", 26 + i)), 5)),
				get("absent", 0) + 0, get("driver", "nvidia"), get("numa", -1) + 0, get("virtual", 0) + 0
	}' "$dir/host"
}

# add_device BUS_ID VENDOR CLASS SUBCLASS DRIVER NUMA VIRTUAL PRESENCE, in one step since a sensor may be looking.
add_device() {
	local new=$dir/sys/devices/$1.$5.$7
	[[ $1 =~ ^[0-9a-f]+:[0-9a-f:]+\.[0-7]$ && $5 =~ ^[a-z_-]+$ && $7 == [01] ]] || { echo "simulate.sh: a bad bus id or driver" >&2; exit 1; }
	[[ $8 != absent ]] || { rm -f "$devices/$1"; return; }
	[[ -d $new ]] || {
		mkdir -p "$new"
		echo "pci:v0000$2d00002330sv0000$2sd000016C1bc$3sc$4i00" >"$new/modalias"
		echo "$6" >"$new/numa_node"
		[[ $5 == none ]] || ln -s "$dir/sys/bus/pci/drivers/$5" "$new/driver"
		(($7 == 0)) || ln -s . "$new/physfn"
	}
	[[ $new -ef $devices/$1 ]] || ln -sfn "$new" "$devices/$1"
}

add_device 0000:02:00.0 1A03 03 00 none -1 0 present # the management controller's VGA chip
while read -r bus absent driver numa virtual; do
	add_device "$bus" 10DE 03 02 "$driver" "$numa" "$virtual" "$([[ $absent == 0 ]] || echo absent)"
done < <(cards)
[[ ! -e $devices/0000:1a:00.0 ]] || add_device 0000:1a:00.1 10DE 04 03 none -1 0 present # a card's audio function

read -r switches driver < <(sed -n 's/^switches count=\([1-9][0-9]\?\) driver=/\1 /p' "$dir/host" | tail -n 1) || switches=0
for ((i = 0; i < switches; i++)); do add_device "$(printf '00ff:%02x:00.0' $i)" 10DE 06 80 "$driver" -1 0 present; done

# A folder stands in for a device that does not open.
case $(sed -n 's/^uvm //p' "$dir/host" | tail -n 1) in
dead) [[ -d $dir/dev/nvidia-uvm ]] || { rm -f "$dir/dev/nvidia-uvm" && mkdir "$dir/dev/nvidia-uvm"; } ;;
ok) rm -rf "$dir/dev/nvidia-uvm" && touch "$dir/dev/nvidia-uvm" ;;
esac

release=$(sed -n 's/^driver.* version=\([0-9]*\).*/\1/p' "$dir/host" | tail -n 1)
if ((release < 535)); then release=470; elif ((release < 570)); then release=535; else release=580; fi
[[ -e $fakes/$release.so ]] || { echo "simulate.sh: no fake library in $fakes: run 'make fake'" >&2; exit 1; }
[[ $fakes/cuda.so -ef $dir/libcuda.so.1 ]] || ln -sfn "$fakes/cuda.so" "$dir/libcuda.so.1"
[[ $fakes/$release.so -ef $dir/libnvidia-ml.so.1 ]] || ln -sfn "$fakes/$release.so" "$dir/libnvidia-ml.so.1"
