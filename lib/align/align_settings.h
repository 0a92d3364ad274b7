/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* The options of `sonde align`. */
struct align_settings {
	json_t *journals;
	const char *output; /* may be NULL with `check` */
	bool per_rank, check;
	json_t *hosts;
	const char *rank_hosts;
	int64_t ranks_per_host;
	bool allow_outside, allow_unknown_host;
};
