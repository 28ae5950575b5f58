/*
 * A fake libnvidia-ml.so.1 for tests. DRIVER is 470, 535 or 580, and leaves out the functions
 * that that release lacks. It has no function that changes a card.
 */
#define _GNU_SOURCE
#include "call.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define MIB (1024ULL * 1024)
#define RETURN(pointer, value) return *(pointer) = (value), NVML_SUCCESS
#define RETURN_TEXT(...) return snprintf(text, size, __VA_ARGS__), NVML_SUCCESS
#define NEEDS(condition) if (!(condition)) return NVML_ERROR_NOT_SUPPORTED
#define GETTER(function, type, value) nvmlReturn_t function(nvmlDevice_t device, type *out) { ENTER_DEVICE; RETURN(out, value); }

/* Like the real library, the fake lists the cards once, at Init. */
static int listed[MAX_GPUS], listed_count;

nvmlReturn_t nvmlInit_v2(void)
{
	ENTER(-1, -1);
	listed_count = 0;
	for (int i = 0; i < c.host->gpu_count; i++)
		if (c.host->gpus[i].exists && !c.host->gpus[i].hidden && !c.host->gpus[i].absent)
			listed[listed_count++] = i;
	RETURN(&initialised, 1);
}

nvmlReturn_t nvmlShutdown(void) { ENTER(-1, -1); RETURN(&initialised, 0); }
const char *nvmlErrorString(nvmlReturn_t result) { return result ? "Simulated Error" : "Success"; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size) { ENTER(-1, -1); RETURN_TEXT("%s", c.host->version); }
nvmlReturn_t nvmlSystemGetNVMLVersion(char *text, unsigned size) { ENTER(-1, -1); RETURN_TEXT("12.%s", c.host->version); }
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *out) { ENTER(-1, -1); RETURN(out, c.host->cuda); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out) { ENTER(-1, -1); RETURN(out, listed_count); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out)
{
	if (index >= (unsigned)listed_count)
		return NVML_ERROR_INVALID_ARGUMENT;
	ENTER(listed[index], -1);
	RETURN(out, HANDLE(listed[index], -1));
}

/* Identity and capacity */

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *text, unsigned size)
{
	ENTER_DEVICE;
	RETURN_TEXT("%s%s%s", c.gpu->name, c.instance ? " MIG " : "", c.instance ? c.instance->profile : "");
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *text, unsigned size)
{
	ENTER_DEVICE;
	if (c.instance && *c.instance->uuid)
		RETURN_TEXT("%s", c.instance->uuid);
	if (c.instance)
		RETURN_TEXT("MIG-%.9s%04x%s", c.gpu->uuid + 4, INSTANCE_OF(device), c.gpu->uuid + 17);
	RETURN_TEXT("%s", c.gpu->uuid);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *out)
{
	ENTER_DEVICE;
	memset(out, 0, sizeof *out);
	snprintf(out->busId, sizeof out->busId, "%.31s", c.gpu->bus);
	sscanf(c.gpu->bus, "%x:%x:%x", &out->domain, &out->bus, &out->device);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor)
{
	ENTER_DEVICE;
	*major = c.gpu->cc / 10;
	RETURN(minor, c.gpu->cc % 10);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *out)
{
	ENTER_DEVICE;
	RETURN(out, type == NVML_CLOCK_MEM ? c.gpu->mem_mhz : c.gpu->sm_mhz);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *out)
{
	ENTER_DEVICE;
	RETURN(out, type == NVML_CLOCK_MEM ? c.gpu->mem_mhz : c.gpu->util ? c.gpu->sm_mhz : 345);
}

/* Processes and memory. As on a real card, a process leaves the lists when it ends. */

static int present(const struct process *p, int instance)
{
	return (instance < 0 || p->instance == instance) && (!kill(p->pid, 0) || errno == EPERM);
}

#define PROCESS_LIST(function, which)                                                                              \
	nvmlReturn_t function(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos)                      \
	{                                                                                                          \
		ENTER_DEVICE;                                                                                      \
		return list_processes(c.gpu, INSTANCE_OF(device), which, entry_size(c.host, __func__), count, infos); \
	}

/* Before 535.104 the third version's entries had one more field than the header says. */
static size_t entry_size(const struct host *h, const char *function)
{
	int minor;
	int early = sscanf(h->version, "535.%d", &minor) == 1 && minor < 104 && strstr(function, "_v3");
	return sizeof(nvmlProcessInfo_t) + (early ? sizeof(unsigned long long) : 0);
}

static nvmlReturn_t list_processes(const struct gpu *g, int instance, char list, size_t size, unsigned *count, void *infos)
{
	unsigned room = *count;
	*count = 0;
	for (const struct process *p = g->processes; p < g->processes + g->process_count; p++)
		if (p->list == list && present(p, instance) && (*count)++ < room)
			*(nvmlProcessInfo_t *)memset(infos + (*count - 1) * size, 0, size) =
				(nvmlProcessInfo_t){p->pid, p->mib < 0 ? -1ULL : p->mib * MIB, -1U, -1U};
	return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses_v2, 'C')
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses_v2, 'G')
PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses_v2, 'M')

/* A process that is in two lists holds its memory once. */
static int repeated(const struct gpu *g, const struct process *p)
{
	for (const struct process *earlier = g->processes; earlier < p; earlier++)
		if (earlier->pid == p->pid && earlier->list != p->list)
			return 1;
	return 0;
}

static nvmlMemory_v2_t memory(const struct call *c)
{
	nvmlMemory_v2_t m = {nvmlMemory_v2, c->gpu->mib * MIB, c->gpu->reserved * MIB, 0, c->gpu->used * MIB};
	if (c->instance)
		m = (nvmlMemory_v2_t){nvmlMemory_v2, c->instance->mib * MIB, 0, 0, 13 * MIB};
	for (const struct process *p = c->gpu->processes; p < c->gpu->processes + c->gpu->process_count; p++)
		if (p->mib > 0 && present(p, -1) && !repeated(c->gpu, p) && (!c->instance || c->gpu->instances[p->instance].id == c->instance->id))
			m.used += p->mib * MIB;
	if (m.used > m.total - m.reserved)
		m.used = m.total - m.reserved;
	m.free = m.total - m.reserved - m.used;
	return m;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *out)
{
	ENTER_DEVICE;
	nvmlMemory_v2_t m = memory(&c);
	RETURN(out, ((nvmlMemory_t){m.total, m.free, m.used + m.reserved}));
}

/* Utilisation: steady, or at its level for duty % of every period_ms and idle otherwise. */

enum { SAMPLE_US = 166667, RING_SIZE = 72 };

static long long now_us(void)
{
	struct timespec t;
	clock_gettime(CLOCK_REALTIME, &t);
	return t.tv_sec * 1000000LL + t.tv_nsec / 1000;
}

/* How long the card has worked up to a time. */
static long long busy_us(const struct gpu *g, long long until)
{
	long long period = g->period_ms * 1000, on = period * g->duty / 100;
	return period ? until / period * on + (until % period < on ? until % period : on) : until;
}

static unsigned sample(const struct gpu *g, long level, long long end)
{
	return (level * (busy_us(g, end) - busy_us(g, end - SAMPLE_US)) + SAMPLE_US / 2) / SAMPLE_US;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *out)
{
	ENTER_DEVICE;
	NEEDS(!c.gpu->mig);
	long long end = now_us() / SAMPLE_US * SAMPLE_US;
	RETURN(out, ((nvmlUtilization_t){sample(c.gpu, c.gpu->util, end), sample(c.gpu, c.gpu->mem_util, end)}));
}

nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, nvmlSamplingType_t type, unsigned long long last_seen,
				  nvmlValueType_t *value_type, unsigned *count, nvmlSample_t *samples)
{
	ENTER_DEVICE;
	NEEDS(!c.gpu->mig);
	/* A ring that stops holds only the samples with work in them, and so reaches further back. */
	long long times[RING_SIZE], t = now_us() / SAMPLE_US * SAMPLE_US;
	unsigned n = 0;
	for (int left = 100 * RING_SIZE; left && n < RING_SIZE && t > (long long)last_seen; left--, t -= SAMPLE_US)
		if (!c.gpu->ring_stops || sample(c.gpu, c.gpu->util, t))
			times[n++] = t;
	if (c.gpu->no_ring || !n)
		return NVML_ERROR_NOT_FOUND;
	*value_type = NVML_VALUE_TYPE_UNSIGNED_INT;
	if (!samples)
		RETURN(count, RING_SIZE);
	if (*count < n)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	long level = type == NVML_GPU_UTILIZATION_SAMPLES ? c.gpu->util : c.gpu->mem_util;
	for (unsigned i = 0; i < n; i++)
		samples[n - 1 - i] = (nvmlSample_t){times[i], {.uiVal = sample(c.gpu, level, times[i])}};
	RETURN(count, n);
}

/* Only the processes that work are listed, and only once there is a new sample. */
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count,
					     unsigned long long last_seen)
{
	ENTER_DEVICE;
	NEEDS(!c.gpu->mig && c.gpu->cc >= 50);
	if (c.gpu->unwritten)
		return NVML_SUCCESS;
	unsigned long long t = c.gpu->old_samples ? last_seen : now_us() / SAMPLE_US * SAMPLE_US;
	unsigned room = samples ? *count : 0;
	*count = 0;
	for (const struct process *p = c.gpu->processes; p < c.gpu->processes + c.gpu->process_count; p++)
		if ((t > last_seen || c.gpu->old_samples) && p->util && present(p, -1) && (*count)++ < room)
			samples[*count - 1] = (nvmlProcessUtilizationSample_t){.pid = p->pid, .timeStamp = t, .smUtil = p->util, .memUtil = p->util / 2};
	return !*count ? NVML_ERROR_NOT_FOUND : *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

/* Power. The counter follows from the clock, so that all processes agree on it. It jumps when the watts are changed. */

static long long idle_milliwatts(const struct gpu *g) { return g->watts * 1000 + 300; }

GETTER(nvmlDeviceGetPowerUsage, unsigned, idle_milliwatts(c.gpu) + sample(c.gpu, c.gpu->busy_watts * 1000, now_us()))

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *out)
{
	ENTER_DEVICE;
	NEEDS(c.gpu->cc >= 70);
	long long now = now_us();
	RETURN(out, now / 1000 * idle_milliwatts(c.gpu) / 1000 + busy_us(c.gpu, now) / 1000 * c.gpu->busy_watts);
}

/* Health */

GETTER(nvmlDeviceGetPersistenceMode, nvmlEnableState_t, c.gpu->persistence)
GETTER(nvmlDeviceGetFanSpeed, unsigned, c.gpu->fan)
GETTER(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, c.gpu->clock_reasons)
GETTER(nvmlDeviceGetRetiredPagesPendingStatus, nvmlEnableState_t, c.gpu->retire_pending)

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t *out)
{
	ENTER_DEVICE;
	NEEDS(!c.gpu->mig || c.instance);
	RETURN(out, c.gpu->mode);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *out)
{
	ENTER_DEVICE;
	NEEDS(sensor == NVML_TEMPERATURE_GPU);
	RETURN(out, c.gpu->temp);
}

nvmlReturn_t nvmlDeviceGetDisplayActive(nvmlDevice_t device, nvmlEnableState_t *out)
{
	ENTER_DEVICE;
	RETURN(out, c.gpu->display ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED);
}

nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t *current, nvmlEnableState_t *pending)
{
	ENTER_DEVICE;
	RETURN(current, *pending = c.gpu->ecc_off ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter,
					 unsigned long long *out)
{
	ENTER_DEVICE;
	NEEDS(counter == NVML_VOLATILE_ECC);
	RETURN(out, type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? c.gpu->corrected : c.gpu->uncorrected);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected, unsigned *pending,
				       unsigned *failed)
{
	ENTER_DEVICE;
	NEEDS(!c.gpu->mig);
	*corrected = *uncorrected = 0;
	*pending = c.gpu->remap_pending;
	RETURN(failed, c.gpu->remap_failed);
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *values)
{
	ENTER_DEVICE;
	for (nvmlFieldValue_t *v = values; v < values + count; v++) {
		int known = DRIVER >= 570 && v->fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION;
		v->nvmlReturn = known ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
		v->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
		v->value.uiVal = known ? c.gpu->recovery : 1; /* junk, for a caller that skips the field's code */
	}
	return NVML_SUCCESS;
}

/*
 * Events reach only a caller that had registered for their type when their line was added to the
 * file. A wait does not see a card that registers after it has begun.
 */

static int watched_from[MAX_GPUS];
static unsigned long long watched_types[MAX_GPUS];

#define EVENT_TYPES                                                                                \
	(nvmlEventTypeXidCriticalError | nvmlEventTypeDoubleBitEccError |                          \
	 (DRIVER >= 570 ? nvmlEventTypeGpuUnavailableError | nvmlEventTypeGpuRecoveryAction : 0))

GETTER(nvmlDeviceGetSupportedEventTypes, unsigned long long, EVENT_TYPES)

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out)
{
	ENTER(-1, -1);
	RETURN(out, (nvmlEventSet_t){(void *)watched_from});
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set)
{
	ENTER_DEVICE;
	NEEDS(set.handle && !(types & ~EVENT_TYPES));
	watched_types[GPU_OF(device)] = types;
	RETURN(&watched_from[GPU_OF(device)], c.host->event_count);
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *out, unsigned timeout_ms)
{
	ENTER(-1, -1);
	NEEDS(set.handle);
	unsigned long long types[MAX_GPUS];
	memcpy(types, watched_types, sizeof types);
	long long deadline = now_us() + timeout_ms * 1000LL;
	for (await_change(0);; await_change((deadline - now_us()) / 1000 + 1)) {
		const struct host *h = current_host();
		for (int i = 0; i < h->event_count; i++) {
			int gpu = h->events[i].gpu;
			if (i < watched_from[gpu] || !(types[gpu] & h->events[i].type))
				continue;
			watched_from[gpu] = i + 1;
			RETURN(out, ((nvmlEventData_t){HANDLE(gpu, -1), h->events[i].type, h->events[i].code, -1U, -1U}));
		}
		if (now_us() >= deadline)
			return NVML_ERROR_TIMEOUT;
	}
}

/* MIG */

GETTER(nvmlDeviceGetMaxMigDeviceCount, unsigned, MAX_MIG)
GETTER(nvmlDeviceGetGpuInstanceId, unsigned, c.instance ? c.instance->id : 0)
GETTER(nvmlDeviceGetMinorNumber, unsigned, c.gpu->minor)

#define JOINED_BY(key) (c.gpu->key && c.gpu->key == c.host->gpus[GPU_OF(other)].key)

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t other, nvmlGpuTopologyLevel_t *out)
{
	ENTER_DEVICE;
	RETURN(out, JOINED_BY(pcie_switch) ? NVML_TOPOLOGY_SINGLE : JOINED_BY(host_bridge) ? NVML_TOPOLOGY_HOSTBRIDGE : NVML_TOPOLOGY_SYSTEM);
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t other, nvmlGpuP2PCapsIndex_t kind, nvmlGpuP2PStatus_t *out)
{
	ENTER_DEVICE;
	RETURN(out, kind != NVML_P2P_CAPS_INDEX_NVLINK || JOINED_BY(nvlink) ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending)
{
	ENTER_DEVICE;
	RETURN(current, *pending = c.gpu->mig);
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *out)
{
	ENTER_DEVICE;
	if (index >= MAX_MIG || !c.gpu->instances[index].profile[0])
		return NVML_ERROR_NOT_FOUND;
	RETURN(out, HANDLE(GPU_OF(device), index));
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t *out)
{
	ENTER_DEVICE;
	NEEDS(c.instance);
	RETURN(out, ((nvmlDeviceAttributes_t){.multiprocessorCount = 14 * (c.instance->profile[0] - '0'), .memorySizeMB = c.instance->mib}));
}

#if DRIVER >= 535
PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses_v3, 'C')
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses_v3, 'G')
PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses_v3, 'M')
GETTER(nvmlDeviceGetMemoryBusWidth, unsigned, c.gpu->bus_bits)
GETTER(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, c.gpu->clock_reasons)

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out)
{
	ENTER_DEVICE;
	if (out->version != nvmlMemory_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	RETURN(out, memory(&c));
}

nvmlReturn_t nvmlDeviceGetNumGpuCores(nvmlDevice_t device, unsigned *out)
{
	ENTER_DEVICE;
	NEEDS(!c.gpu->mig);
	RETURN(out, c.gpu->cores);
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *out)
{
	ENTER_DEVICE;
	NEEDS(c.gpu->cc >= 80);
	if (out->version != nvmlEccSramErrorStatus_v1)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	RETURN(&out->bThresholdExceeded, c.gpu->sram_threshold);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *out)
{
	ENTER_DEVICE;
	RETURN(out, ((nvmlGpuFabricInfo_t){.state = c.gpu->fabric, .status = c.gpu->fabric_status}));
}
#endif

#if DRIVER >= 570
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *out)
{
	ENTER_DEVICE;
	if (out->version != nvmlGpuFabricInfo_v2 && out->version != nvmlGpuFabricInfo_v3)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	out->status = c.gpu->fabric_status;
	RETURN(&out->state, c.gpu->fabric);
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *out)
{
	ENTER_DEVICE;
	RETURN(&out->temperature, c.gpu->temp);
}

nvmlReturn_t nvmlDeviceGetNumaNodeId(nvmlDevice_t device, unsigned *out)
{
	ENTER_DEVICE;
	NEEDS(c.gpu->numa_memory);
	RETURN(out, 1);
}
#endif
