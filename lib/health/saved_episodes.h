/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Joins the faults of one window after another into those that last. Private to saved_journal.c. */
struct episodes {
	json_t *all;             /* an array, by the time that each began */
	json_t *latest_by_place; /* an object */
	int64_t window_ns;
};

/* In order of time. The fault may be changed and kept. */
void episodes_add(struct episodes *episodes, json_t *fault, int64_t from_ns, int64_t until_ns);

/* A new array. Unless they are `dated`, times count from the first record. */
json_t *episodes_list(const struct episodes *episodes, bool dated);
