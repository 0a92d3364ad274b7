/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/descriptors.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>

#include "base/util.h"

#define STEP_MAX 256

unsigned int
descriptors_limit(void)
{
	struct rlimit limit = {0};

	getrlimit(RLIMIT_NOFILE, &limit);
	return MIN(limit.rlim_cur, INT_MAX);
}

static int
ceiling(enum descriptor_claim claim)
{
	static const int steps_down[] = {[CLAIM_CLIENT] = 3, [CLAIM_MEMBER] = 2, [CLAIM_ROOT] = 1};
	int limit = (int)descriptors_limit();

	return limit - steps_down[claim] * MIN(limit / 16, STEP_MAX);
}

bool
descriptors_allow(enum descriptor_claim claim, int fd)
{
	return fd >= 0 && fd < ceiling(claim);
}

bool
descriptors_reserve_is_free(void)
{
	return fcntl(ceiling(CLAIM_ROOT), F_GETFD) < 0;
}
