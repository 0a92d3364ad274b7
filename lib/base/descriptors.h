/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

/*
 * Who may have the last file descriptors. The kernel hands out the lowest free number, so one who
 * gives back every descriptor above a ceiling leaves those to the claims that follow in this list.
 * The very last are for the daemon's own files and ports.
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
