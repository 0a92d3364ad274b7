/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sodium.h>
#include <stdint.h>

/* Never 0. */
static inline uint64_t
random_id(void)
{
	uint64_t id = 0;

	while (id == 0)
		randombytes_buf(&id, sizeof(id));
	return id;
}
