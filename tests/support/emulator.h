/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <criterion/criterion.h>
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

/* qemu-user passes on only the commoner socket options: none for stamps, or for packet rings. */
static inline void
skip_if_sockets_are_emulated(void)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	bool unknown = setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPING, &(int){0}, sizeof(int)) != 0 &&
		       errno == ENOPROTOOPT;

	close(fd);
	if (unknown)
		cr_skip_test("the emulator has no SO_TIMESTAMPING");
}
