/* What every function of the fake library does first and last. */
#ifndef CALL_H
#define CALL_H

#include "host.h"

/* A handle is a number: the card's position in the file, and the MIG index or -1. */
#define HANDLE(gpu, instance) ((nvmlDevice_t){(void *)(0x10000L + (gpu) * 0x100L + ((instance) + 1) * 8)})
#define GPU_OF(device) ((int)(((long)(device).handle - 0x10000L) / 0x100))
#define INSTANCE_OF(device) ((int)((long)(device).handle % 0x100 / 8) - 1)

struct call {
	nvmlReturn_t ret;
	const struct host *host;
	const struct gpu *gpu;
	const struct instance *instance;
};

extern int initialised;

/* Takes the library's lock, after any delay, hang or crash that is due. gpu may be -1. */
struct call enter(const char *function, int gpu, int instance);
void leave(struct call *call);

/* Gives up the lock until the host file changes or the time is up. It costs no CPU meanwhile. */
void await_change(int timeout_ms);

#define ENTER(gpu, instance)                                                                       \
	struct call c __attribute__((cleanup(leave))) = enter(__func__, gpu, instance);            \
	if (c.ret != NVML_SUCCESS)                                                                 \
	return c.ret

#define ENTER_DEVICE ENTER(GPU_OF(device), INSTANCE_OF(device))

#endif
