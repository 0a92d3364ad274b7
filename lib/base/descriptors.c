/* SPDX-License-Identifier: BSD-3-Clause */
#include "descriptors.h"

#include <limits.h>
#include <sys/resource.h>

#include "util.h"

unsigned int
descriptors_limit(void)
{
	struct rlimit limit = {0};

	getrlimit(RLIMIT_NOFILE, &limit);
	return MIN(limit.rlim_cur, INT_MAX);
}

bool
descriptors_allow(enum descriptor_claim claim, int fd)
{
	static const unsigned int sixteenths_left[] = {
		[CLAIM_CLIENT] = 3, [CLAIM_MEMBER] = 2, [CLAIM_ROOT] = 1};
	unsigned int limit = descriptors_limit();

	return fd >= 0 && (unsigned int)fd < limit - sixteenths_left[claim] * MIN(limit / 16, 256);
}
