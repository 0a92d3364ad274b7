/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "client/segment.h"

/* What the kernel says of this process's clocks. The first two need /proc, or give -ENOMEDIUM. */

int kernel_boot_id(char boot_id[BOOT_ID_SIZE]);

/* This process's monotonic clocks minus those of the initial time namespace. */
int kernel_namespace_offset(int64_t *offset_ns);

/* Whether the kernel keeps time by the TSC, which it does only while all cores' counters agree. */
bool kernel_trusts_tsc(void);
