/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/errors.h"

/* Refuses a glob written like a hostlist: mlx5_[0-11] would match only mlx5_0 and mlx5_1. */
int device_pattern_check(const char *pattern, struct error *err);
