/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/digest_set.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/util.h"

#define FREE_SLOT 0

static uint64_t *
slot_for(const struct digest_set *set, uint64_t digest)
{
	size_t mask = set->capacity - 1, i = digest & mask;

	while (set->slots[i] != FREE_SLOT && set->slots[i] != digest)
		i = (i + 1) & mask;
	return &set->slots[i];
}

static int
grow(struct digest_set *set)
{
	struct digest_set grown = {.capacity = MAX(2 * set->capacity, 1024), .count = set->count};

	grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
	if (grown.slots == NULL)
		return -ENOMEM;
	for (size_t i = 0; i < set->capacity; i++)
		if (set->slots[i] != FREE_SLOT)
			*slot_for(&grown, set->slots[i]) = set->slots[i];
	free(set->slots);
	*set = grown;
	return 0;
}

int
digest_set_add(struct digest_set *set, const void *text, size_t bytes)
{
	static const unsigned char key[crypto_shorthash_KEYBYTES];
	uint64_t digest, *slot;

	if (2 * set->count >= set->capacity && grow(set) < 0)
		return -ENOMEM;
	crypto_shorthash((unsigned char *)&digest, text, bytes, key);
	digest += digest == FREE_SLOT;
	slot = slot_for(set, digest);
	if (*slot == digest)
		return 0;
	*slot = digest;
	set->count++;
	return 1;
}

void
digest_set_clear(struct digest_set *set)
{
	free(set->slots);
	*set = (struct digest_set){0};
}
