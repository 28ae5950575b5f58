"""Checks what a job meets: the ids that it is given, its fence, and its processes' figures."""
import os
import statistics
import time

from . import cuda
from .tools import MIB, output, query, show


def units(cards):
    """Return what can be granted, as pairs of a card and itself or an instance."""
    return [(card, unit) for card in cards for unit in card.get("mig_instances", [card]) if unit.get("uuid")]


def trial(gpusensor, uuids, *flags):
    return [*gpusensor, "trial", *flags, *("--device=" + uuid for uuid in uuids), "--"]


def sees(name, uuids, wrapper):
    """CUDA gives its UUIDs no prefix, so that does not count."""
    found = cuda.seen(*wrapper)
    ours, theirs = [uuid[4:] for uuid in uuids], [uuid[4:] for uuid in found or ()]

    def short(ids):
        return ",".join(uuid[:8] for uuid in ids) or "none"

    return name, short(ours), "CUDA does not start" if found is None else short(theirs), found is not None and ours == theirs


def grants(cards):
    """Return each unit alone, the whole cards together, and nothing."""
    whole = [unit["uuid"] for card, unit in units(cards) if unit is card]
    return [("gpu %d%s" % (card["index"], "" if unit is card else " " + unit["uuid"][:17]), [unit["uuid"]]) for card, unit in units(cards)] + \
        [("all cards", whole)] * (len(whole) > 1) + [("no card", [])]


def compare_ids(gpusensor, cards):
    for name, uuids in grants(cards):
        yield sees(name + " by UUID", uuids, trial(gpusensor, uuids))
        if uuids and uuids[0].startswith("GPU-"):
            yield sees(name + " by index", uuids, trial(gpusensor, uuids, "--index"))


def compare_fence(gpusensor, cards):
    if os.geteuid() != 0:
        yield "the fence needs root", None, None, None
    elif output(*trial(gpusensor, [], "--fence"), "true") is None:
        yield "this host cannot raise a fence", None, None, None
    else:
        for name, uuids in grants(cards):
            fenced = trial(gpusensor, uuids, "--fence", "--index")
            yield sees(name + " as granted", uuids, fenced)
            if not uuids or uuids[0].startswith("GPU-"):
                yield sees(name + " with no variable", uuids, fenced + ["env", "-u", "CUDA_VISIBLE_DEVICES"])
            else:  # CUDA shows one instance at most, so it must be asked for another
                for other in [unit["uuid"] for _, unit in units(cards) if unit["uuid"] not in uuids][-1:]:
                    yield sees(name + " naming another", [], fenced + ["env", "CUDA_VISIBLE_DEVICES=" + other])


def compare_processes(gpusensor, card, worker, rester, window):
    """The sensor has figures by process only where a card has several, so one rests beside the one that works."""
    utils, listed, end = {worker: [], rester: []}, {}, time.monotonic() + window
    while time.monotonic() < end:
        listed = {p["pid"]: p for _, unit in units(show(gpusensor)) for p in unit.get("processes", [])}
        for pid in utils.keys() & listed.keys():
            utils[pid] += [listed[pid]["util_percent"]] if "util_percent" in listed[pid] else []
        time.sleep(0.25)
    sizes = {app["pid"]: app["used_memory"] for app in query("compute-apps", ["pid", "used_memory"])}
    for name, pid, duty in ("working process", worker, cuda.DUTY), ("resting process", rester, 0):
        if pid is None:
            yield name + " did not start", None, None, None
            continue
        yield name + " is listed", pid in listed, True, pid in listed
        size, theirs = listed.get(pid, {}).get("memory_used_bytes"), sizes.get(str(pid))
        yield name + " MiB", size and size // MIB, theirs, theirs and size is not None and abs(size / MIB - int(theirs)) <= 1
        mean = round(statistics.mean(utils[pid]), 1) if utils[pid] else None
        yield name + " util", mean, duty, None if mean is None or "mig_instances" in card else abs(mean - duty) <= 10
