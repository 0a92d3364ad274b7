/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/stamp.h"

#include <stddef.h>

const char *const stamp_source_names[] = {"none", "user", "kernel", "nic", NULL};
