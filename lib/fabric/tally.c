/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/tally.h"

#include "base/vector.h"

/* Multiply-shift hashing with a secret multiplier, and linear probing. */
static uint32_t *
find_slot(const struct tally *tally, uint32_t a, uint32_t b)
{
	uint64_t hash = ((uint64_t)a << 32 | b) * tally->multiplier;
	size_t mask = ((size_t)1 << tally->bits) - 1;

	/* A second round, since runs of numbers crowd together under an unlucky multiplier. */
	hash = (hash ^ hash >> 32) * tally->multiplier;
	for (size_t at = hash >> (64 - tally->bits);; at = (at + 1) & mask) {
		uint32_t *slot = &tally->slots[at];

		if (*slot == 0 ||
		    (tally->entries[*slot - 1].a == a && tally->entries[*slot - 1].b == b))
			return slot;
	}
}

static void
grow(struct tally *tally)
{
	tally->bits = MAX(tally->bits + 2, 6);
	tally->multiplier = keyed_digest(&tally->bits, sizeof(tally->bits)) | 1;
	g_free(tally->slots);
	tally->slots = g_new0(uint32_t, (size_t)1 << tally->bits);
	for (size_t i = 0; i < tally->count; i++)
		*find_slot(tally, tally->entries[i].a, tally->entries[i].b) = i + 1;
}

uint32_t
tally_add(struct tally *tally, uint32_t a, uint32_t b, uint32_t count)
{
	if (2 * (tally->count + 1) > (size_t)1 << tally->bits)
		grow(tally);

	uint32_t *slot = find_slot(tally, a, b);

	if (*slot == 0) {
		*APPEND(tally->entries, tally->count) = (struct tally_entry){a, b, 0};
		*slot = tally->count;
	}
	tally->entries[*slot - 1].count += count;
	return *slot - 1;
}

uint32_t
tally_find(const struct tally *tally, uint32_t a, uint32_t b)
{
	return tally->count > 0 ? *find_slot(tally, a, b) - 1 : UINT32_MAX;
}

uint32_t
tally_get(const struct tally *tally, uint32_t a, uint32_t b)
{
	uint32_t index = tally_find(tally, a, b);

	return index != UINT32_MAX ? tally->entries[index].count : 0;
}

void
tally_free(struct tally *tally)
{
	g_free(tally->entries);
	g_free(tally->slots);
	*tally = (struct tally){0};
}

struct plurality *
tally_pluralities(const struct tally *tally, size_t count)
{
	struct plurality *all = g_new(struct plurality, count + 1);

	for (size_t i = 0; i < count; i++)
		all[i] = (struct plurality){.choice = UINT32_MAX};
	for (size_t i = 0; i < tally->count; i++) {
		const struct tally_entry *entry = &tally->entries[i];
		struct plurality *one = &all[entry->a];

		one->total += entry->count;
		if (entry->count > one->votes) {
			one->choice = entry->b;
			one->votes = entry->count;
		}
	}
	return all;
}
