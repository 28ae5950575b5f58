"""Compares the sensor's values with nvidia-smi's. Each row has a name, ours, theirs and whether they agree, or None."""
import collections
import re
import statistics
import time
from xml.etree import ElementTree

from . import cuda
from .tools import MIB, listed_instances, output, query, show, smi

# A load value, nvidia-smi's field, the factor that turns that into our unit, and the difference allowed in our unit.
# Text has no factor. Figures that move between the two looks get room for it.
PER_CARD = [
    ("gpu.N.uuid", "uuid", None, 0),
    ("gpu.N.name", "name", None, 0),
    ("gpu.N.mem_total", "memory.total", MIB, MIB),
    ("gpu.N.mem_free", "memory.free", MIB, 64 * MIB),
    ("gpu.N.mem_used", "memory.used", MIB, 64 * MIB),
    ("gpu.N.temp", "temperature.gpu", 1, 3),
    ("gpu.N.power", "power.draw", 1, 15),
    ("gpu.N.fanspeed", "fan.speed", 1, 5),
    ("gpu.N.clockspeed", "clocks.gr", 1, 60),
    ("gpu.cuda.N.clock", "clocks.max.sm", 1, 0),
    ("gpu.N.sbiteccerror", "ecc.errors.corrected.volatile.total", 1, 0),
    ("gpu.N.dbiteccerror", "ecc.errors.uncorrected.volatile.total", 1, 0),
    ("gpu.N.util", "utilization.gpu", 1, 5),
    ("gpu.N.mem_util", "utilization.memory", 1, 5),
]
MEANS = {"utilization.gpu", "utilization.memory"}
# A key of show's JSON, nvidia-smi's element, and our value for each of its words. None means that we leave the key out.
HEALTH = [
    ("fabric_state", "fabric/state", {"not started": "not started", "in progress": "in progress", "completed": "completed"}),
    ("sram_threshold_exceeded", ".//sram_threshold_exceeded", {"no": None, "yes": True}),
    ("recovery_action", "gpu_recovery_action", {
        "none": None, "reset": 1, "gpu reset": 1, "reboot": 2, "node reboot": 2, "drain p2p": 3, "drain and reset": 4,
        "recover imex domain": 5, "bus reset": 6, "system reboot": 7}),
]


def compare(sensor, window, loaded):
    """Watch the cards for one window. loaded is the index of the card under load, or None."""
    fields = [field for _, field, _, _ in PER_CARD]
    looks, end = [], time.monotonic() + window
    while time.monotonic() < end:
        looks.append(query("gpu", fields + ["pci.bus_id", "driver_version", "compute_mode", "mig.mode.current"]))
        time.sleep(0.05)
    ours, cards, rows = sensor.ask(), looks[-1], []

    def add(name, lowest, highest, shown, allowed=0, mine=None):
        mine = mine or ours.get(name)
        if mine is None or shown is None or isinstance(shown, str):
            rows.append((name, mine, shown, mine == shown))
        else:
            rows.append((name, mine, "%.12g" % round(shown, 1), lowest - allowed <= float(mine) <= highest + allowed))

    def add_exact(name, value, allowed=0):
        add(name, value, value, value, allowed)

    apps = query("compute-apps", ["gpu_uuid", "pid"])
    means = {field: [] for field in MEANS}
    for n, card in enumerate(cards):
        for name, field, factor, allowed in PER_CARD:
            name = name.replace("N", str(n), 1)
            if factor is None or card[field] is None:
                add_exact(name, card[field])
                continue
            seen = [float(look[n][field]) * factor for look in looks if len(look) > n and look[n][field] is not None]
            if field in MEANS:
                means[field].append(statistics.mean(seen))
                add_exact(name, means[field][-1], allowed)
            elif name in ours or field != "memory.used":  # which we leave out on a driver that counts its reserve in it
                add(name, min(seen), max(seen), seen[-1], allowed)
        add_exact("gpu.%d.busId" % n, re.sub(r"^0{4}(?=\w{4}:)", "", card["pci.bus_id"]))
        if card["mig.mode.current"] == "Enabled":  # NVML gives a compute mode only for its instances
            add_exact("gpu.%d.state" % n, "mig")
        else:
            add_exact("cuda.%d.computeMode" % n, {"Default": 0, "Prohibited": 2, "Exclusive_Process": 3}.get(card["compute_mode"]))
        add_exact("gpu.%d.procs" % n, sum(app["gpu_uuid"] == card["uuid"] for app in apps))
    for name, field in ("gpu_util", "utilization.gpu"), ("gpu_mem_util", "utilization.memory"):
        add_exact(name, statistics.mean(means[field]) if means[field] else None, 5)
    add_exact("gpu_total", len(cards))
    add_exact("gpu_driver", cards[0]["driver_version"])
    add_exact("gpu_status", "ok")
    release = re.search(r"CUDA Version\s*:\s*(\d+)\.(\d+)", smi("-q"))
    add_exact("gpu_cuda", release and "%s.%d" % (release.group(1), min(9, int(release.group(2)))))
    capabilities = query("gpu", ["compute_cap"])  # a field that old drivers lack
    for n, card in enumerate(capabilities):
        add("gpu %d capability" % n, 0, 0, card["compute_cap"], mine="%s.%s" % (ours.get("cuda.%d.major" % n), ours.get("cuda.%d.minor" % n)))
    free = [float(card["memory.free"]) * MIB for card in cards if card["memory.free"]]
    add_exact("gpu_mem_free", max(free) if free else None, 64 * MIB)
    if loaded is not None:
        name = "gpu.%d.util" % loaded
        if cards[loaded]["mig.mode.current"] == "Enabled":  # MIG has no utilisation
            rows.append((name + " against the load", ours.get(name), cuda.DUTY, None))
        else:
            add(name + " against the load", cuda.DUTY, cuda.DUTY, cuda.DUTY, 2, mine=ours.get(name))
            add_exact("gpu.%d.state" % loaded, "busy")
    else:
        offered = [n for n in range(len(cards)) if ours.get("gpu.%d.state" % n) == "free"]
        # nvidia-smi does not say what a card is sold as. That is at most ECC's sixteenth and a GiB above its total.
        total = max((float(cards[n]["memory.total"]) * MIB for n in offered if cards[n]["memory.total"]), default=None)
        add_exact("gpu_mem", total, total / 15 + 1024 * MIB if total else 0)
        if capabilities:
            add_exact("gpu_cc", max((float(capabilities[n]["compute_cap"]) for n in offered), default=None))
        # nvidia-smi has no figure for these. They are shown to be checked against a data sheet.
        derived = r"gpu(_(free|failed|host|share|model|tflops|mem_bw|score)|\.[a-z]\w*|\.\d+\.(model|state))?"
        rows += [(name, value, "(derived)", True) for name, value in ours.items() if re.fullmatch(derived, name)]
    return rows


def number(element, path):
    found = re.match(r"\d+", element.findtext(path, ""))
    return int(found.group()) if found else None


def compare_instances(card, gpu, listed):
    ours, groups = card.get("mig_instances", []), collections.OrderedDict()
    for device in gpu.iter("mig_device"):
        groups.setdefault(number(device, "gpu_instance_id"), []).append(device)
    if not (ours or groups or listed):
        return
    if None in groups or listed and not groups:
        yield "mig instances", len(ours), None, None
        return
    yield "mig instances", len(ours), len(groups), len(ours) == len(groups)
    for instance_id, devices in groups.items():
        name = "mig %d " % instance_id
        # We list a GPU instance once, under the name of its largest compute instance.
        largest = max(devices, key=lambda device: number(device, ".//multiprocessor_count") or 0)
        profile, uuid = listed.get(largest.findtext("index"), (None, None))
        uuids = [listed[device.findtext("index")][1] for device in devices if device.findtext("index") in listed]
        mine = next((instance for instance in ours if instance["uuid"] in uuids), {})
        yield name + "uuid", mine.get("uuid"), uuid, uuid and mine.get("uuid") == uuid
        if not mine:
            continue
        yield name + "profile", mine.get("profile"), profile, profile and mine.get("profile") == profile
        for kind, allowed in ("total", 1), ("used", 64):
            value, theirs = mine.get("memory_%s_bytes" % kind), number(largest, "fb_memory_usage/" + kind)
            value = value and value // MIB
            # Used memory is left out on a driver that counts its reserve in it.
            unknown = theirs is None or value is None and kind == "used"
            yield name + kind + " MiB", value, theirs, None if unknown else value is not None and abs(value - theirs) <= allowed
        pids = {process.findtext("pid") for process in gpu.iter("process_info") if number(process, "gpu_instance_id") == instance_id}
        count, theirs = len(mine.get("processes", [])), None if gpu.findtext("processes", "N/A").strip() else len(pids)
        yield name + "processes", count, theirs, None if theirs is None else count == theirs


def compare_health(card, gpu):
    for key, path, values in HEALTH:
        mine, theirs = card.get(key), gpu.findtext(path, "").strip()
        word, status = theirs.lower(), gpu.findtext("fabric/status")
        if not word or word == "completed" and not status:
            same = None
        elif word in ("n/a", "not supported"):
            same = mine is None
        elif word == "completed" and status != "Success":
            theirs, same = "%s: %s" % (theirs, status), mine == "failed"
        elif word in values:
            same = mine == values[word]
        else:  # a word that is new to this script: all we can tell is that the sensor should report something
            same = None if mine else False
        yield key, mine, theirs, same


def compare_xids(card, log):
    mine = " ".join("%sx%d" % pair for pair in sorted(card.get("xids", {}).items()))
    if log is None or "bus_id" not in card:
        return "xids (dmesg)", mine, None, None
    codes = re.findall(r"NVRM: Xid \(PCI:%s[^)]*\): (\d+)," % card["bus_id"].split(".")[0], log, re.I)
    theirs = " ".join("%sx%d" % pair for pair in sorted(collections.Counter(codes).items()))
    return "xids (dmesg)", mine, theirs, mine == theirs


def compare_probe(gpusensor, log):
    """Compare what is in show's JSON but in no load value."""
    cards = show(gpusensor, "--probe")
    if not cards:
        return [("gpusensor show failed", None, None, False)]
    try:
        gpus = {gpu.findtext("uuid"): gpu for gpu in ElementTree.fromstring(smi("-q", "-x")).iter("gpu")}
    except ElementTree.ParseError:
        gpus = {}
    listed, rows = listed_instances(), []
    for card in cards:
        gpu = gpus.get(card.get("uuid"), ElementTree.Element("gpu"))
        found = [*compare_health(card, gpu), compare_xids(card, log), *compare_instances(card, gpu, listed.get(card.get("uuid"), {}))]
        rows += [("gpu %d %s" % (card["index"], name), *rest) for name, *rest in found]
    return rows


def global_memory(ads):
    """Return GlobalMemoryMb by device id. What all devices share is in the ad named Common."""
    common = re.search(r"(?m)^Common=.* GlobalMemoryMb=(\d+)", ads or "")
    sizes = collections.OrderedDict()
    for device, ad in re.findall(r'\bid="([^"]+)"(.*)', ads or ""):
        size = re.search(r" GlobalMemoryMb=(\d+)", ad) or common
        sizes[device] = size and size.group(1)
    return sizes


def compare_condor(gpusensor, stock):
    ours = global_memory(output(*gpusensor, "condor", "discover", "-properties", "-uuid"))
    source, theirs = "stock tool", global_memory(stock and output(stock, "-properties", "-uuid"))
    if not theirs:  # rounded as that tool does
        source, theirs = "CUDA", {name: "%d" % (size / MIB + 0.5) for name, size in (cuda.seen() or {}).items()}
    theirs = {device: size for device in ours for name, size in theirs.items() if name[4:] == device[4:]} if ours else theirs
    if not ours:
        return [("GlobalMemoryMb", None, None, False if theirs else None)]
    return [("GlobalMemoryMb " + device[:17], size, "%s (%s)" % (theirs[device], source), size == theirs[device]) if theirs.get(device)
            else ("GlobalMemoryMb " + device[:17], size, None, None) for device, size in ours.items()]
