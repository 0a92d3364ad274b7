/* SPDX-License-Identifier: BSD-3-Clause */
/* For LD_PRELOAD: a disk whose fsync() hangs for as long as the file $SONDE_STALL exists. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int
fsync(int fd)
{
	const char *path = getenv("SONDE_STALL");

	while (path != NULL && access(path, F_OK) == 0)
		usleep(10000);
	return (int)syscall(SYS_fsync, fd);
}
