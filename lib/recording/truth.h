/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

/*
 * True offsets, for scoring a replay. The file has a column for each node, and each row says what
 * their clocks read at one instant. The clocks run straight from one row to the next.
 */
struct truth;

#define TRUTH_READINGS_MAX 50000000

int truth_read(const char *path, struct truth **loaded, struct error *err);
void truth_destroy(struct truth *truth);

/* The far clock less the near one, when that read near_ns. False if the file does not say. */
bool truth_offset(const struct truth *truth, const char *near, const char *far, int64_t near_ns,
		  int64_t *offset_ns);
