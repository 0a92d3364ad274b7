/* SPDX-License-Identifier: BSD-3-Clause */
#include "client/kernel_view.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/nanotime.h"

/* PROC_TIME_INIT_INO in the kernel's proc_ns.h. */
#define INITIAL_TIME_NAMESPACE 0xeffffffa

/* Without stdio, so that a child may call it straight after fork(). */
static bool
read_line(const char *path, char *line, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;
	memset(line, 0, size);
	if (read(fd, line, size - 1) > 0)
		line[strcspn(line, "\n")] = '\0';
	close(fd);
	return *line;
}

int
kernel_boot_id(char boot_id[BOOT_ID_SIZE])
{
	return read_line("/proc/sys/kernel/random/boot_id", boot_id, BOOT_ID_SIZE) ? 0 : -ENOMEDIUM;
}

int
kernel_namespace_offset(int64_t *offset_ns)
{
	struct stat own, for_children;
	char line[128], *rest;
	int64_t seconds;

	if (access("/proc/self/ns", F_OK) < 0)
		return -ENOMEDIUM;
	if (stat("/proc/self/ns/time", &own) < 0 || own.st_ino == INITIAL_TIME_NAMESPACE) {
		*offset_ns = 0;
		return 0;
	}
	/* The offsets shown are the children's, which differ from ours after unshare(). */
	if (stat("/proc/self/ns/time_for_children", &for_children) < 0 ||
	    own.st_ino != for_children.st_ino ||
	    !read_line("/proc/self/timens_offsets", line, sizeof(line)))
		return -ENOMEDIUM;

	/* "monotonic SECONDS NANOSECONDS" */
	seconds = strtoll(line + strcspn(line, " "), &rest, 10);
	*offset_ns = seconds * NS_PER_S + strtoll(rest, NULL, 10);
	return 0;
}

bool
kernel_trusts_tsc(void)
{
#ifdef __x86_64__
	char name[32];

	return read_line("/sys/devices/system/clocksource/clocksource0/current_clocksource", name,
			 sizeof(name)) &&
	       strcmp(name, "tsc") == 0;
#else
	return false; /* an emulator may show its host's */
#endif
}
