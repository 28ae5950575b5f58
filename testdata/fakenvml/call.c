/* The faults that can strike any call. */
#define _GNU_SOURCE
#include "call.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <unistd.h>

int initialised;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Whether a comma-separated list holds "*" or a part of the function's name. */
static int names(const char *list, const char *function)
{
	while (*list) {
		size_t n = strcspn(list, ",");
		if (*list == '*' || (n && memmem(function, strlen(function), list, n)))
			return 1;
		list += n + (list[n] == ',');
	}
	return 0;
}

static const struct gpu *find(const struct host *h, int gpu)
{
	return gpu >= 0 && gpu < h->gpu_count ? &h->gpus[gpu] : NULL;
}

#define STRIKES(fault)                                                                             \
	(names(current_host()->trouble.fault, function) ||                                         \
	 (find(current_host(), gpu) && names(find(current_host(), gpu)->trouble.fault, function)))

static void nap(long microseconds)
{
	pthread_mutex_unlock(&lock);
	struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};
	while (nanosleep(&left, &left))
		;
	pthread_mutex_lock(&lock);
}

void await_change(int timeout_ms)
{
	static struct pollfd changes = {-1, POLLIN};
	char events[4096];
	if (changes.fd < 0)
		changes.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (inotify_add_watch(changes.fd, host_path(), IN_MODIFY | IN_ATTRIB) < 0)
		timeout_ms = 20;
	pthread_mutex_unlock(&lock);
	poll(&changes, 1, timeout_ms < 0 ? 0 : timeout_ms);
	while (read(changes.fd, events, sizeof events) > 0)
		;
	pthread_mutex_lock(&lock);
	nap(16000); /* until current_host looks at the file again */
}

/*
 * Stands in for a process blocked in the kernel, which SIGKILL does not end: a child keeps its
 * descriptors open and, as its tracer, keeps its parent from reaping it, until the fault is lifted.
 */
static void outlive_sigkill(const char *function, int gpu)
{
	pid_t self = getpid();
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (fork())
		return;
	prctl(PR_SET_NAME, "fake-stuck");
	ptrace(PTRACE_SEIZE, self, 0, 0);
	for (int left = 6000; left && !access(host_path(), F_OK) && STRIKES(stuck); left--)
		usleep(20000);
	_exit(0);
}

static void trace(const char *function)
{
	char path[4096];
	snprintf(path, sizeof path, "%s.calls", host_path());
	FILE *f = fopen(path, "ae");
	if (f) {
		fprintf(f, "%d %s\n", getpid(), function);
		fclose(f);
	}
}

struct call enter(const char *function, int gpu, int instance)
{
	pthread_mutex_lock(&lock);
	if (current_host()->trace)
		trace(function);
	if (current_host()->print) {
		printf("\n%s says hello\nend\n", function);
		fflush(stdout);
		fprintf(stderr, "%s says hello\n", function);
	}
	const struct gpu *slow = find(current_host(), gpu);
	long delay_us = slow ? slow->trouble.delay_us : 0;
	if ((delay_us += current_host()->trouble.delay_us))
		nap(delay_us);
	/* Without persistence mode, each client that finds the cards stopped waits for their start. */
	int is_init = !strncmp(function, "nvmlInit", 8);
	if (is_init && find(current_host(), 0) && !find(current_host(), 0)->persistence && current_host()->start_ms)
		nap(current_host()->start_ms * 1000);
	if (STRIKES(crash))
		*(volatile int *)8 = 0;
	if (STRIKES(stuck))
		outlive_sigkill(function, gpu);
	for (int wedged = STRIKES(wedge); wedged || STRIKES(hang) || STRIKES(stuck);)
		nap(20000);

	struct call c = {NVML_SUCCESS};
	if (STRIKES(unsupported))
		c.ret = NVML_ERROR_NOT_SUPPORTED;
	if (STRIKES(unknown))
		c.ret = NVML_ERROR_UNKNOWN;
	if (STRIKES(timeout))
		c.ret = NVML_ERROR_TIMEOUT;
	if (STRIKES(forbidden))
		c.ret = NVML_ERROR_NO_PERMISSION;
	if (STRIKES(reset))
		c.ret = NVML_ERROR_RESET_REQUIRED;
	c.host = current_host();
	c.gpu = find(c.host, gpu);
	if (c.gpu && instance >= 0)
		c.instance = &c.gpu->instances[instance];

	if (!strcmp(function, "nvmlShutdown"))
		c.ret = NVML_SUCCESS;
	else if (!is_init && !initialised)
		c.ret = NVML_ERROR_UNINITIALIZED;
	else if (c.host->init)
		c.ret = c.host->init;
	else if (gpu >= 0 && (!c.gpu || c.gpu->lost || c.gpu->absent))
		c.ret = NVML_ERROR_GPU_IS_LOST;
	else if (c.gpu && c.gpu->denied)
		c.ret = NVML_ERROR_NO_PERMISSION;
	return c;
}

void leave(struct call *call)
{
	(void)call;
	pthread_mutex_unlock(&lock);
}
