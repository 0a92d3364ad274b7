/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

/*
 * Reserves the last file descriptors. Each claim has a ceiling, higher down this list, and closes
 * any new descriptor that reaches it. That works because the kernel hands out the lowest free
 * number. Those above all ceilings are for the daemon's own files and ports.
 */
enum descriptor_claim {
	CLAIM_CLIENT, /* users and ZeroMQ clients */
	CLAIM_MEMBER,
	CLAIM_ROOT,
};

/* The process's limit on open files. */
unsigned int descriptors_limit(void);

/* Whether a descriptor that was just opened may be kept. */
bool descriptors_allow(enum descriptor_claim claim, int fd);

/* False while the daemon's own files reach into the very last ones. */
bool descriptors_reserve_is_free(void);
