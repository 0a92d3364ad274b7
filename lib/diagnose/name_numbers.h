/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/map.h"

/*
 * Numbers names from 0 in the order that they first come, as the index of a vector. A name may have
 * several parts, such as a node and its port. Start from all zeroes.
 */
struct name_numbers {
	struct byte_map map; /* to each number plus one */
	size_t count;
};

#define NAME_PARTS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NAME_UNKNOWN SIZE_MAX

/* A new name gets the next number, which tells the caller to append to its vector. */
size_t name_number(struct name_numbers *numbers, const char *const *parts);

/* Adds nothing, and so may return NAME_UNKNOWN. */
size_t name_find(const struct name_numbers *numbers, const char *const *parts);

void name_numbers_free(struct name_numbers *numbers);
