/* The simulated host behind the fake NVML library. docs/development.md describes its file. */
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
