/* Reads the file "host" beside the library, again whenever it changes. */
#define _GNU_SOURCE
#include "host.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

struct field {
	const char *key;
	size_t offset, text_size; /* 0 for a number */
};

#define NUMBER(type, key) {#key, offsetof(struct type, key), 0}
#define STRING(type, key) {#key, offsetof(struct type, key), sizeof(((struct type *)0)->key)}

static const struct field trouble_fields[] = {
	STRING(trouble, hang), STRING(trouble, wedge), STRING(trouble, stuck), STRING(trouble, crash),
	STRING(trouble, unsupported), STRING(trouble, unknown), STRING(trouble, timeout), STRING(trouble, forbidden),
	STRING(trouble, reset), NUMBER(trouble, delay_us), {0}};

static const struct field host_fields[] = {
	STRING(host, version), NUMBER(host, cuda), NUMBER(host, init), NUMBER(host, print), NUMBER(host, trace),
	NUMBER(host, start_ms), {0}};

static const struct field gpu_fields[] = {
	STRING(gpu, name), STRING(gpu, uuid), STRING(gpu, bus), NUMBER(gpu, hidden), NUMBER(gpu, absent),
	NUMBER(gpu, lost), NUMBER(gpu, denied), NUMBER(gpu, cc), NUMBER(gpu, cores), NUMBER(gpu, sm_mhz),
	NUMBER(gpu, mem_mhz), NUMBER(gpu, bus_bits), NUMBER(gpu, mib), NUMBER(gpu, reserved), NUMBER(gpu, used),
	NUMBER(gpu, numa_memory), NUMBER(gpu, util), NUMBER(gpu, mem_util), NUMBER(gpu, period_ms),
	NUMBER(gpu, duty), NUMBER(gpu, no_ring), NUMBER(gpu, temp), NUMBER(gpu, watts), NUMBER(gpu, fan),
	NUMBER(gpu, mode), NUMBER(gpu, corrected), NUMBER(gpu, uncorrected), NUMBER(gpu, remap_pending),
	NUMBER(gpu, remap_failed), NUMBER(gpu, retire_pending), NUMBER(gpu, recovery),
	NUMBER(gpu, clock_reasons), NUMBER(gpu, ring_stops), NUMBER(gpu, sram_threshold), NUMBER(gpu, fabric),
	NUMBER(gpu, fabric_status), NUMBER(gpu, minor), NUMBER(gpu, nvlink), NUMBER(gpu, pcie_switch),
	NUMBER(gpu, host_bridge), NUMBER(gpu, busy_watts), NUMBER(gpu, display), NUMBER(gpu, persistence),
	NUMBER(gpu, ecc_off), NUMBER(gpu, unwritten), NUMBER(gpu, old_samples), {0}};

static struct host host;

static int set_field(const struct field *f, void *record, const char *key, const char *value)
{
	for (; f->key; f++) {
		if (strcmp(f->key, key))
			continue;
		if (f->text_size)
			snprintf((char *)record + f->offset, f->text_size, "%s", value);
		else
			*(long *)((char *)record + f->offset) = strtol(value, NULL, 0);
		return 1;
	}
	return 0;
}

/* PROFILE:MIB[:GPU_INSTANCE_ID[:UUID]],... where a profile of "-" leaves a gap. */
static void set_instances(struct gpu *g, const char *value)
{
	memset(g->instances, 0, sizeof g->instances);
	g->mig = *value != 0;
	for (int i = 0; i < MAX_MIG && *value; i++) {
		struct instance *in = &g->instances[i];
		in->id = i + 1;
		if (*value != '-')
			sscanf(value, "%100[^:,]:%ld:%ld:%100[^,]", in->profile, &in->mib, &in->id, in->uuid);
		value += strcspn(value, ",");
		value += *value == ',';
	}
}

static void add_process(struct gpu *g, char list, const char *value)
{
	struct process p = {.instance = -1, .list = list};
	if (!*value)
		g->process_count = 0;
	else if (g->process_count < MAX_PROCS && sscanf(value, "%ld:%ld:%ld:%ld", &p.pid, &p.mib, &p.instance, &p.util) > 0)
		g->processes[g->process_count++] = p;
}

static void add_event(int gpu, unsigned long long type, int code)
{
	if (host.event_count < MAX_EVENTS)
		host.events[host.event_count++] = (typeof(host.events[0])){gpu, code, type};
}

static int set_gpu(int index, const char *key, const char *value)
{
	struct gpu *g = &host.gpus[index];
	if (!g->exists) {
		g->exists = 1;
		g->temp = 30 + index % 8;
		g->watts = 70;
		g->minor = index ^ 3; /* 3 2 1 0 7 6 5 4, as on real boards */
		snprintf(g->uuid, TEXT, "GPU-%08x-5151-4a4a-8b8b-%012x", 0xa0000000u + 0x01010101u * index, index);
		snprintf(g->bus, TEXT, "00000000:%02X:00.0", 0x1a + index);
	}
	if (!strcmp(key, "mig"))
		set_instances(g, value);
	else if (!strcmp(key, "compute") || !strcmp(key, "graphics") || !strcmp(key, "mps"))
		add_process(g, key[0] - 'a' + 'A', value);
	else if (!strcmp(key, "xid"))
		add_event(index, nvmlEventTypeXidCriticalError, atoi(value));
	else if (!strcmp(key, "event"))
		add_event(index, strtoull(value, NULL, 0), 0);
	else
		return set_field(gpu_fields, g, key, value) || set_field(trouble_fields, &g->trouble, key, value);
	return 1;
}

/* Cuts the next word out of a line. Quotes keep blanks, and \xHH is any byte. */
static char *next_word(char **line)
{
	char *in = *line + strspn(*line, " \t\r\n"), *word = in, *out = in;
	if (!*in || *in == '#')
		return NULL;
	for (int quoted = 0; *in && (quoted || !strchr(" \t\r\n", *in)); in++) {
		unsigned byte;
		if (*in == '"')
			quoted = !quoted;
		else if (*in == '\\' && sscanf(in, "\\x%2x", &byte) == 1)
			*out++ = byte, in += 3;
		else
			*out++ = *in;
	}
	*line = in + (*in != 0);
	*out = 0;
	return word;
}

static void parse_line(char *line)
{
	char *subject = next_word(&line), *word;
	int first = 0, last = -1;
	/* These are for scripts/simulate.sh. */
	if (!subject || !strcmp(subject, "pci") || !strcmp(subject, "switches") || !strcmp(subject, "uvm") || !strcmp(subject, "log"))
		return;
	int is_gpu = !strcmp(subject, "gpu");
	if (is_gpu && (word = next_word(&line))) {
		if (*word == '*')
			last = host.gpu_count - 1;
		else if (sscanf(word, "%d-%d", &first, &last) == 1)
			last = first;
		if (first < 0 || last >= MAX_GPUS)
			abort();
		if (last >= host.gpu_count) {
			host.gpus = realloc(host.gpus, (last + 1) * sizeof *host.gpus);
			memset(host.gpus + host.gpu_count, 0, (last + 1 - host.gpu_count) * sizeof *host.gpus);
			host.gpu_count = last + 1;
		}
	}
	while ((word = next_word(&line))) {
		char *value = strchrnul(word, '=');
		if (*value)
			*value++ = 0;
		int known = is_gpu || set_field(host_fields, &host, word, value) ||
			    set_field(trouble_fields, &host.trouble, word, value);
		for (int i = first; i <= last; i++)
			known = set_gpu(i, word, value);
		if (!known) { /* a misspelt fault would make a test pass for nothing */
			fprintf(stderr, "fatal error: fake NVML: unknown key %s\n", word);
			_Exit(70);
		}
	}
}

const char *host_path(void)
{
	static char *path;
	Dl_info self;
	if (!path && (!dladdr(&host, &self) || asprintf(&path, "%s/host", dirname(strdupa(self.dli_fname))) < 0))
		abort();
	return path;
}

const struct host *current_host(void)
{
	static struct stat loaded;
	static long long checked_ms;
	struct timespec now;
	struct stat st;

	/* Looking before every call would make the fake, not the product, what benchmarks measure. */
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	long long ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
	if (ms - checked_ms < 5)
		return &host;
	checked_ms = ms;
	if (stat(host_path(), &st) || (st.st_ino == loaded.st_ino && st.st_size == loaded.st_size &&
				       !memcmp(&st.st_mtim, &loaded.st_mtim, sizeof st.st_mtim)))
		return &host;
	FILE *f = fopen(host_path(), "re");
	if (!f)
		return &host;
	loaded = st;
	free(host.gpus);
	memset(&host, 0, sizeof host);
	char line[4096];
	while (fgets(line, sizeof line, f))
		if (strchr(line, '\n')) /* else it is still being written */
			parse_line(line);
	fclose(f);
	return &host;
}
