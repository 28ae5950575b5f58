"""Prints this host as a file for the fake NVML library. It asks NVML itself, so that the file is not the sensor's opinion."""
import ctypes
import errno
import glob
import os
import re
import select
import subprocess
import sys
import time
from ctypes import byref, c_int, c_uint, c_ulonglong, c_void_p

NO_PERMISSION, NOT_FOUND, GPU_IS_LOST = 4, 6, 15
# The fake's key for each code, and for any other.
TROUBLES, OTHER_TROUBLE = {3: "unsupported", 13: "unsupported", 4: "forbidden", 10: "timeout", 16: "reset"}, "unknown"
# A key, and the function that answers for it with one number, after these arguments.
NUMBERS = [
    ("cores", "NumGpuCores"), ("sm_mhz", "MaxClockInfo", 1), ("mem_mhz", "MaxClockInfo", 2), ("bus_bits", "MemoryBusWidth"),
    ("minor", "MinorNumber"), ("display", "DisplayActive"), ("persistence", "PersistenceMode"), ("mode", "ComputeMode"),
    ("temp", "Temperature", 0), ("fan", "FanSpeed"), ("corrected", "TotalEccErrors", 0, 0), ("uncorrected", "TotalEccErrors", 1, 0),
    ("retire_pending", "RetiredPagesPendingStatus"), ("clock_reasons", "CurrentClocksThrottleReasons"),
]
RECOVERY_FIELD = 230
# How long the driver's start and any other call may take, and after how many hangs or crashes no more cards are tried.
START_SECONDS, CALL_SECONDS, MOST_FAULTS = 120, 10, 8


def host(library, root):
    """Return the file's lines. A child asks the driver, and says what it is about to call, so that a hang or a crash goes into the file too."""
    faults, lines = [], []
    while len(faults) <= MOST_FAULTS:
        skipped = ["driver"] if len(faults) == MOST_FAULTS else [subject for subject, _ in faults]
        child = subprocess.Popen([sys.executable, "-I", __file__, library, root, *skipped], stdout=subprocess.PIPE, bufsize=0)
        lines, last = [], None
        while select.select([child.stdout], [], [], CALL_SECONDS if last and last[0] != "driver" else START_SECONDS)[0]:
            line = child.stdout.readline().decode("ascii", "replace").rstrip("\n")
            if not line:
                fault = "crash" if child.wait() < 0 else None
                break
            if line.startswith("calling\t"):
                last = line.split("\t")[1:]
            else:
                lines.append(line)
        else:
            fault = "hang"
            child.kill()
        if not (fault and last):
            break
        faults.append((last[0], "%s=%s" % (fault, last[1])))
    return lines + [" ".join(fault) for fault in faults]


def announce(subject, function):
    print("calling", subject, function, sep="\t", flush=True)


def quote(text):
    return '"%s"' % re.sub(r'[^ -~]|["\\]', lambda m: "\\x%02x" % (ord(m.group()) & 0xff), text)


def versioned(size, version):
    """Return room for a structure that begins with its size and version."""
    return (c_uint * (size // 4))(size | version << 24)


class Device:
    def __init__(self, library, handle, subject):
        self.library, self.handle, self.subject, self.keys, self.failed = library, handle, subject, {}, {}

    def call(self, name, *arguments):
        announce(self.subject, name)
        function = getattr(self.library, "nvmlDeviceGet" + name, None)
        code = function(self.handle, *arguments) if function else 13
        if code:
            self.failed[name] = code
        return code == 0

    def numbers(self, name, count, *arguments):
        results = [c_ulonglong() for _ in range(count)]
        return [r.value for r in results] if self.call(name, *arguments, *map(byref, results)) else [0] * count

    def text(self, name):
        buffer = ctypes.create_string_buffer(96)
        self.call(name, buffer, len(buffer))
        return buffer.value.decode("latin-1")

    def memory(self):
        """Return the total, reserved and used MiB. An old driver does not tell the last two apart."""
        new, old = (c_ulonglong * 5)(40 | 2 << 24), (c_ulonglong * 3)()
        if self.call("MemoryInfo_v2", new):
            return new[1] >> 20, new[2] >> 20, new[4] >> 20
        self.call("MemoryInfo", old)
        return old[0] >> 20, old[2] >> 20, 0

    def read(self):
        keys, pci = self.keys, ctypes.create_string_buffer(68)
        keys["name"], keys["uuid"] = quote(self.text("Name")), quote(self.text("UUID"))
        if self.call("PciInfo_v3", pci):
            keys["bus"] = pci.raw[36:].split(b"\0")[0].decode()
        for key, name, *arguments in NUMBERS:
            keys[key], = self.numbers(name, 1, *arguments)
        keys["cc"] = "%d%d" % tuple(self.numbers("CudaComputeCapability", 2))
        keys["mib"], keys["reserved"], keys["used"] = self.memory()
        keys["watts"] = self.numbers("PowerUsage", 1)[0] // 1000
        keys["ecc_off"] = 1 - self.numbers("EccMode", 2)[0]
        keys["remap_pending"], keys["remap_failed"] = self.numbers("RemappedRows", 4)[2:]
        self.numbers("TotalEnergyConsumption", 1)
        keys["numa_memory"] = int(self.call("NumaNodeId", byref(c_uint())))
        rates, count = (c_uint * 2)(), c_uint(256)
        self.call("UtilizationRates", rates)
        keys["util"], keys["mem_util"] = rates
        self.call("Samples", 1, c_ulonglong(0), byref(c_int()), byref(count), (c_ulonglong * 512)())
        keys["no_ring"] = int(self.failed.get("Samples") == NOT_FOUND)
        self.read_health()
        if self.numbers("MigMode", 2)[0]:
            keys["mig"] = ",".join(self.instance(n) for n in range(self.numbers("MaxMigDeviceCount", 1)[0])) or "-"
        for name, code in self.failed.items():
            if code not in (NOT_FOUND, GPU_IS_LOST):
                key = TROUBLES.get(code, OTHER_TROUBLE)
                keys[key] = keys[key] + ",Get" + name if key in keys else "Get" + name
        keys["lost"] = int(GPU_IS_LOST in self.failed.values())

    def read_health(self):
        sram, fabric, field = versioned(104, 1), (c_uint * 7)(), (c_uint * 10)(RECOVERY_FIELD)
        self.call("SramEccErrorStatus", sram)
        self.call("GpuFabricInfo", fabric)
        self.keys.update(sram_threshold=sram[24], fabric_status=fabric[4], fabric=fabric[6] & 0xff)
        if self.call("FieldValues", 1, field) and field[7] == 0:
            self.keys["recovery"] = field[8]

    def instance(self, index):
        handle = c_void_p()
        if self.library.nvmlDeviceGetMigDeviceHandleByIndex(self.handle, index, byref(handle)):
            return "-"
        instance = Device(self.library, handle, self.subject)
        profile = instance.text("Name").partition("MIG ")[2].replace(",", "")
        return "%s:%d:%d:%s" % (profile, instance.memory()[0], instance.numbers("GpuInstanceId", 1)[0], instance.text("UUID"))

    def links(self, other):
        """Return the keys by which the fake joins two cards."""
        level, status = c_int(50), c_int(1)
        announce(self.subject, "Topology,P2P")
        self.library.nvmlDeviceGetTopologyCommonAncestor(self.handle, other.handle, byref(level))
        self.library.nvmlDeviceGetP2PStatus(self.handle, other.handle, 2, byref(status))
        return [key for key, joined in (("nvlink", status.value == 0), ("pcie_switch", level.value <= 20), ("host_bridge", level.value <= 30)) if joined]


def read_cards(path, skipped):
    """Return the driver's line, and each card's keys."""
    if "driver" in skipped:
        return "driver version=580", []
    try:
        library, version, cuda, count = ctypes.CDLL(path), ctypes.create_string_buffer(96), c_int(), c_uint()
    except OSError as error:
        return "driver init=9 # %s" % error, []
    announce("driver", "Init")
    began = time.monotonic()
    code = library.nvmlInit_v2()
    if code:
        return "driver init=%d" % code, []
    took = time.monotonic() - began
    library.nvmlSystemGetDriverVersion(version, len(version))
    library.nvmlSystemGetCudaDriverVersion(byref(cuda))
    library.nvmlDeviceGetCount_v2(byref(count))
    cards, opened = [], []
    for n in range(count.value):
        device = Device(library, c_void_p(), "gpu %d" % n)
        cards.append(device.keys)
        if device.subject in skipped:
            continue
        announce(device.subject, "HandleByIndex")
        code = library.nvmlDeviceGetHandleByIndex_v2(n, byref(device.handle))
        if code:
            device.keys["denied" if code == NO_PERMISSION else "lost"] = 1
            continue
        device.read()
        for other in opened:
            for key in device.links(other):
                device.keys[key] = other.keys.setdefault(key, n)
        opened.append(device)
    return "driver version=%s cuda=%d start_ms=%d" % (version.value.decode(), cuda.value, 1000 * took), cards


def read_bus(root):
    """Return the address, class, driver and NUMA node of each of NVIDIA's devices."""
    for path in sorted(glob.glob(glob.escape(root) + "/sys/bus/pci/devices/*")):
        with open(path + "/modalias") as alias:
            found = re.match(r"pci:v000010DE.*bc(03|06sc80)", alias.read())
        if found:
            with open(path + "/numa_node") as numa:
                driver = os.path.basename(os.path.realpath(path + "/driver")) if os.path.exists(path + "/driver") else "none"
                yield os.path.basename(path), found.group(1), driver, int(numa.read())


def main(library, root, *skipped):
    driver, cards = read_cards(library, skipped)
    print(driver)
    devices = list(read_bus(root))
    on_bus = {"0000" + address.upper(): rest for address, kind, *rest in devices if kind == "03"}
    unnamed = [bus for bus in on_bus if bus not in [keys.get("bus") for keys in cards]]
    for n, keys in enumerate(cards):
        later = [bus for bus in unnamed if n == 0 or bus > cards[n - 1].get("bus", "")]
        if "bus" not in keys and later:  # NVML counts in the order of the bus
            keys["bus"] = later[0]
            unnamed.remove(later[0])
    for n, keys in enumerate(cards + [{"bus": bus, "hidden": 1} for bus in unnamed]):
        print("gpu", n, *("%s=%s" % pair for pair in keys.items()))
        if keys.get("bus") in on_bus:
            print("pci %d driver=%s numa=%d" % (n, *on_bus[keys["bus"]]))
    switches = [driver for _, kind, driver, _ in devices if kind != "03"]
    if switches:  # which matter to a replay only if they lack their manager
        managed = subprocess.run(["pgrep", "-f", "^[^ ]*nv-fabricmanager( |$)"], stdout=subprocess.DEVNULL).returncode == 0
        print("# nv-fabricmanager runs for these: " * managed + "switches count=%d driver=%s" % (len(switches), switches[0]))
    sys.stdout.flush()
    try:
        os.close(os.open(root + "/dev/nvidia-uvm", os.O_RDWR))
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENXIO, errno.ENODEV, errno.EACCES, errno.EPERM):
            print("uvm dead")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as failure:
        sys.exit("verify-gpu: cannot record the host: %s" % failure)
