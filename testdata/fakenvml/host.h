/*
 * The simulated host behind the fake NVML library, and its file.
 *
 * A line is "driver", "gpu WHICH" or "pci WHICH", followed by key=value words. WHICH is 3, 0-7 or *. Later lines
 * override earlier ones. Quotes keep blanks, and \xHH is any byte. After pci, switches, uvm, absent, version or a new
 * card, run scripts/simulate.sh DIR.
 *
 * driver:
 *   version, which also picks the functions that exist; cuda; init, an error code for every call (9 not loaded, 18
 *   mismatch, 4 no permission); delay_us for each call; start_ms for nvmlInit, unless card 0 has persistence; print=1
 *   to write to stdout; trace=1 to list calls in host.calls
 *
 * gpu, what it is:
 *   name, uuid, bus, cc (90 is 9.0), cores, sm_mhz, mem_mhz, bus_bits, mib, reserved, numa_memory, display, minor,
 *   persistence, ecc_off, mig=PROFILE:MIB[:ID[:UUID]],..., where - is a gap; cards with the same nvlink, pcie_switch
 *   or host_bridge number are joined so
 *
 * gpu, its load:
 *   util, mem_util, for duty % of each period_ms if that is set; no_ring, ring_stops while the card idles, used, temp,
 *   watts, busy_watts on top while it works, fan; compute, graphics or mps=PID:MIB[:INSTANCE[:UTIL]] adds a process
 *   for as long as it lives; unwritten and old_samples spoil the processes' samples
 *
 * gpu, its health:
 *   lost, hidden from the driver, absent from the bus, denied, mode, corrected, uncorrected, remap_pending,
 *   remap_failed, retire_pending, recovery, clock_reasons, sram_threshold, fabric (NVML's state), fabric_status,
 *   delay_us; xid=N or event=MASK raises an event
 *
 * driver or gpu:
 *   Each takes parts of function names, separated by commas, or *: unsupported, unknown, timeout, forbidden, reset
 *   required, crash, hang until the key is cleared, wedge for good, stuck as if SIGKILL had no effect
 *
 * pci:
 *   driver (nvidia, vfio-pci, nouveau or none), numa, virtual
 *
 * "switches count=6 driver=nvidia-nvswitch" puts NVSwitches on the bus; "(exec -a nv-fabricmanager sleep inf) &" then
 * stands in for their manager. "uvm dead" and "uvm ok" break and mend nvidia-uvm. A plain file "dev/kmsg" in the
 * host's directory stands in for the kernel's log, and begins with the text of each "log" line.
 */
#ifndef HOST_H
#define HOST_H

#define NVML_NO_UNVERSIONED_FUNC_DEFS 1
#include <nvml.h>

enum { MAX_GPUS = 128, MAX_PROCS = 256, MAX_MIG = 8, MAX_EVENTS = 1024, TEXT = 128 };

struct process {
	long pid, mib, instance, util; /* instance is -1 on a whole card */
	char list;		 /* 'C'ompute, 'G'raphics or 'M'PS */
};

struct instance {
	char profile[TEXT]; /* empty for a gap in the indices */
	char uuid[TEXT];    /* empty for one that follows from the card's */
	long mib, id;
};

/* What can go wrong in a call: each names a function, or is "*" for all. */
struct trouble {
	char hang[TEXT], wedge[TEXT], stuck[TEXT], crash[TEXT], unsupported[8 * TEXT], unknown[4 * TEXT];
	char timeout[4 * TEXT], forbidden[4 * TEXT], reset[4 * TEXT];
	long delay_us;
};

struct gpu {
	char name[TEXT], uuid[TEXT], bus[TEXT];
	long exists, hidden, absent, lost, denied;
	long cc, cores, sm_mhz, mem_mhz, bus_bits, mib, reserved, used, numa_memory, display;
	long util, mem_util, period_ms, duty, no_ring, ring_stops, temp, watts, busy_watts, fan, mode;
	long corrected, uncorrected, remap_pending, remap_failed, retire_pending, recovery, clock_reasons;
	long sram_threshold, fabric, fabric_status, mig, persistence, ecc_off, unwritten, old_samples;
	long minor, nvlink, pcie_switch, host_bridge; /* the last three join the cards that have the same number, from 1 */
	struct instance instances[MAX_MIG];
	int process_count;
	struct process processes[MAX_PROCS];
	struct trouble trouble;
};

struct host {
	char version[TEXT];
	long cuda, init, start_ms, print, trace;
	struct trouble trouble;
	int gpu_count, event_count;
	struct {
		int gpu, code;
		unsigned long long type;
	} events[MAX_EVENTS];
	struct gpu *gpus;
};

/* Both need the caller to hold the library's lock. */
const struct host *current_host(void);
const char *host_path(void);

#endif
