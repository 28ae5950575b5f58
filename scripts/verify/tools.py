"""Runs the programs that are compared."""
import json
import re
import select
import subprocess
import sys

MIB = 1 << 20


def output(*command, stderr=None):
    """Return what a command prints, or None if it fails."""
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, encoding="utf-8", errors="replace", timeout=120)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout if done.returncode == 0 else None


def smi(*args):
    return output("nvidia-smi", *args) or ""


def query(kind, fields):
    """Return a row for each card or process, with None for what the card does not support."""
    text = smi("--query-%s=%s" % (kind, ",".join(fields)), "--format=csv,noheader,nounits")
    return [{f: None if v.startswith("[") or v == "N/A" else v for f, v in zip(fields, line.split(", "))} for line in text.splitlines()]


def listed_instances():
    """Return the profile and UUID of each compute instance, by its card's UUID and its index."""
    cards = {}
    for text in re.split(r"(?m)^GPU ", smi("-L")):
        for profile, index, uuid in re.findall(r"MIG (\S+)\s+Device\s+(\d+): \(UUID: (\S+)\)", text):
            cards.setdefault(re.search(r"UUID: (\S+)\)", text).group(1), {})[index] = profile, uuid
    return cards


def show(gpusensor, *flags):
    """Return the cards of show's JSON."""
    return json.loads(output(*gpusensor, "show", "--format", "json", *flags) or '{"gpus": []}')["gpus"]


class Sensor:
    def __init__(self, gpusensor, directory):
        self.process = subprocess.Popen(gpusensor, cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def ask(self):
        self.process.stdin.write(b"\n")
        text = b""
        while not text.endswith(b"\nend\n"):
            ready = select.select([self.process.stdout], [], [], 30)[0]
            more = self.process.stdout.read(1 << 20) if ready else b""
            if not more:
                sys.exit("verify-gpu: the sensor does not answer")
            text += more
        return dict(line.split(":", 2)[1:] for line in text.decode().splitlines()[1:-1])
