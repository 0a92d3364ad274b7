/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/device_pattern.h"

#include <fnmatch.h>

int
device_pattern_check(const char *pattern, struct error *err)
{
	if (fnmatch("*\\[*[0-9]-[0-9][0-9]*]*", pattern, 0) != 0)
		return 0;
	return error_set(err, EINVAL,
			 "the brackets in %.100s match a single digit; for more, give several "
			 "patterns, such as mlx5_[0-9] and mlx5_1[0-1]",
			 pattern);
}
