/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdint.h>

#define SPAN_EPISODES_KEPT 16

/* When a fault showed, where one stands for several episodes. Start from all zeroes. */
struct fault_span {
	int64_t first_ns, last_ns;
	size_t count;
	struct stretch {
		int64_t first_ns, last_ns;
	} latest[SPAN_EPISODES_KEPT]; /* a ring */
};

/* Both take episodes in order of beginning. Two that touch are one. */
void fault_span_add(struct fault_span *span, int64_t first_ns, int64_t last_ns);
void fault_span_join(struct fault_span *span, const struct fault_span *later);

/* Sets the fault's `first_ns`, `last_ns`, `count` and `episodes`. */
void fault_span_write(const struct fault_span *span, json_t *fault);

/* Its `when`, given its two ends by the wall clock. The end is TIME_NEVER while it lasts. */
json_t *fault_span_words(const struct fault_span *span, int64_t first_wall_ns,
			 int64_t last_wall_ns);

/* The same where times count from a journal's first record. */
json_t *fault_span_words_undated(const struct fault_span *span);
