/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Remembers which texts it has seen, by a 64-bit digest of each. All zeroes is an empty set. */
struct digest_set {
	uint64_t *slots;
	size_t capacity, count;
};

/* Returns 1 if the text is new, 0 if it was seen before, or -ENOMEM. */
int digest_set_add(struct digest_set *set, const void *text, size_t bytes);
void digest_set_clear(struct digest_set *set);
