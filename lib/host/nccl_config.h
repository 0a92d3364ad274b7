/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The files from which NCCL and UCX take what the environment leaves unset. */

struct configured {
	char file[PATH_MAX];
	char value[1024];
};

/* Whether a file sets the variable `name` for a job of this user, and if so which and to what. */
bool nccl_config_find(const char *name, struct configured *found);
