"""Uses the cards through the driver's own libcuda. It runs as a child, since CUDA reads its variables once and holds the cards open."""
import collections
import ctypes
import json
import os
import subprocess
import sys
import time
import uuid

DUTY, PERIOD = 30, 4  # the load works for this % of so many seconds
LOAD_MIB = 256
BURST = 0.1  # seconds for one kernel, well within a display's watchdog
NO_DEVICE = 100
COMMAND = [sys.executable, "-I", os.path.abspath(__file__)]
# The driver compiles this itself, so no toolkit is needed.
SPIN = b"""
.version 5.0
.target sm_30
.address_size 64
.visible .entry spin(.param .u64 nanoseconds)
{
    .reg .u64 length, now, until;
    .reg .pred early;
    ld.param.u64 length, [nanoseconds];
    mov.u64 now, %globaltimer;
    add.u64 until, now, length;
again:
    mov.u64 now, %globaltimer;
    setp.lt.u64 early, now, until;
    @early bra again;
    ret;
}
"""


def seen(*wrapper):
    """Return the bytes of each device that CUDA sees, by its id and in its order, or None if CUDA does not start."""
    done = subprocess.run([*wrapper, *COMMAND, "list"], stdout=subprocess.PIPE, timeout=120)
    return collections.OrderedDict(json.loads(done.stdout.decode())) if done.returncode == 0 else None


def installed():
    return subprocess.run([*COMMAND, "find"], stderr=subprocess.DEVNULL, timeout=120).returncode == 0


class Driver:
    def __init__(self):
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            sys.exit("verify-gpu: %s" % error)

    def call(self, name, *arguments):
        code = getattr(self.library, name)(*arguments)
        if code:
            sys.exit("verify-gpu: %s failed with CUDA error %d" % (name, code))

    def get(self, name, kind, *arguments):
        result = kind()
        self.call(name, ctypes.byref(result), *arguments)
        return result

    def devices(self):
        if self.library.cuInit(0) == NO_DEVICE:
            return
        self.call("cuInit", 0)
        # Only the second version gives a MIG instance its own UUID.
        get_uuid = "cuDeviceGetUuid_v2" if hasattr(self.library, "cuDeviceGetUuid_v2") else "cuDeviceGetUuid"
        for n in range(self.get("cuDeviceGetCount", ctypes.c_int).value):
            device = self.get("cuDeviceGet", ctypes.c_int, n)
            name = uuid.UUID(bytes=self.get(get_uuid, ctypes.c_char * 16, device).raw)
            yield "GPU-%s" % name, self.get("cuDeviceTotalMem_v2", ctypes.c_size_t, device).value

    def hold(self, works):
        """Take memory on the first device and print a line. Then work or rest, until the parent has gone."""
        parent = os.getppid()
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.get("cuDevicePrimaryCtxRetain", ctypes.c_void_p, self.get("cuDeviceGet", ctypes.c_int, 0)))
        self.get("cuMemAlloc_v2", ctypes.c_uint64, ctypes.c_size_t(LOAD_MIB << 20))
        kernel = self.get("cuModuleGetFunction", ctypes.c_void_p, self.get("cuModuleLoadData", ctypes.c_void_p, SPIN), b"spin")
        length = ctypes.c_uint64(int(BURST * 1e9))
        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(length))
        print("ready", flush=True)
        while os.getppid() == parent:
            start = time.monotonic()
            for _ in range(round(PERIOD * DUTY / 100 / BURST) if works else 0):
                self.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
            self.call("cuCtxSynchronize")
            time.sleep(max(0, start + PERIOD - time.monotonic()))


if __name__ == "__main__":
    driver = Driver()
    if sys.argv[1] == "list":
        print(json.dumps(list(driver.devices())))
    elif sys.argv[1] != "find":
        driver.hold(sys.argv[1] == "work")
