/* A fake libcuda.so.1 for the test of scripts/verify-gpu. It reads the fake NVML's host file, and adds its own load to that. */
#define _GNU_SOURCE
#include "../fakenvml/host.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NO_DEVICE = 100, INVALID_DEVICE = 101, UNKNOWN = 999 };

static struct device {
	int gpu, instance;
	long mib;
	char uuid[2 * TEXT];
} all[MAX_GPUS * MAX_MIG], visible[MAX_GPUS * MAX_MIG];
static int all_count, count;
static long held_mib;

/* Nodes beside the host file stand for those of a card and of a GPU instance. With no driver behind them, only a fence gives EPERM. */
static int fenced_off(const char *node, long number)
{
	char path[4096];
	snprintf(path, sizeof path, "%s/dev/%s%ld", dirname(strdupa(host_path())), node, number);
	int fd = open(path, O_RDONLY);
	return fd < 0 ? errno == EPERM : close(fd);
}

static void add(const struct gpu *g, int gpu, int instance)
{
	struct device *d = &all[all_count++];
	*d = (struct device){gpu, instance, instance < 0 ? g->mib : g->instances[instance].mib};
	if (instance < 0)
		snprintf(d->uuid, sizeof d->uuid, "%s", g->uuid);
	else
		snprintf(d->uuid, sizeof d->uuid, "MIG-%.9s%04x%s", g->uuid + 4, instance, g->uuid + 17);
}

int cuInit(unsigned flags)
{
	const struct host *h = current_host();
	const char *order = getenv("CUDA_DEVICE_ORDER"), *wanted = getenv("CUDA_VISIBLE_DEVICES");
	char uvm[4096];
	snprintf(uvm, sizeof uvm, "%s/dev/nvidia-uvm/.", dirname(strdupa(host_path())));
	if (!access(uvm, F_OK)) /* a folder stands for a module that does not open */
		return UNKNOWN;
	all_count = count = 0;
	for (int n = 0; n < h->gpu_count; n++) {
		/* CUDA's own order is not that of the bus. */
		int gpu = order && !strcmp(order, "PCI_BUS_ID") ? n : h->gpu_count - 1 - n;
		const struct gpu *g = &h->gpus[gpu];
		if (g->absent || g->hidden || g->lost || fenced_off("nvidia", g->minor))
			continue;
		if (!g->mig)
			add(g, gpu, -1);
		for (int i = 0; i < MAX_MIG; i++)
			if (g->instances[i].profile[0] && !fenced_off("nvidia-cap", g->instances[i].id))
				add(g, gpu, i);
	}
	if (!wanted)
		memcpy(visible, all, (count = all_count) * sizeof *all);
	for (char *rest = strdupa(wanted ? wanted : ""), *id; (id = strsep(&rest, ","));)
		for (int i = 0; *id && i < all_count; i++)
			if (*id <= '9' ? atoi(id) == i : !strcmp(id, all[i].uuid))
				visible[count++] = all[i];
	return count ? 0 : NO_DEVICE;
}

int cuDeviceGetCount(int *out) { return *out = count, 0; }
int cuDeviceGet(int *out, int n) { return *out = n, n < count ? 0 : INVALID_DEVICE; }
int cuDeviceTotalMem_v2(size_t *out, int device) { return *out = visible[device].mib << 20, 0; }

int cuDeviceGetUuid_v2(unsigned char *out, int device)
{
	const char *text = visible[device].uuid + 4;
	for (int i = 0; i < 16; i++, text += 2 + (text[2] == '-'))
		sscanf(text, "%2hhx", &out[i]);
	return 0;
}

static int appear(const char *list, long mib, int util, const char *more)
{
	FILE *f = fopen(host_path(), "a");
	fprintf(f, "gpu %d %s=%d:%ld:%d:%d %s\n", visible[0].gpu, list, getpid(), mib, visible[0].instance, util, more);
	return fclose(f);
}

int cuMemAlloc_v2(void *out, size_t bytes) { return appear("compute", held_mib = bytes >> 20, 0, ""); }

/* Kernels take no time. The first has the card show the load that verify-gpu means to make. */
int cuLaunchKernel(void)
{
	static int launched;
	return launched++ ? 0 : appear("mps", held_mib, 30, "util=100 period_ms=4000 duty=30");
}

int cuDevicePrimaryCtxRetain(void) { return 0; }
int cuCtxSetCurrent(void) { return 0; }
int cuCtxSynchronize(void) { return 0; }
int cuModuleLoadData(void) { return 0; }
int cuModuleGetFunction(void) { return 0; }
