/* SPDX-License-Identifier: BSD-3-Clause */
#include "client/segment.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The oldest entries are left alone, since the writer may reach them during a search. */
#define SLOTS_KEPT_CLEAR 16

static_assert(offsetof(struct segment, generation) == 64 &&
		      offsetof(struct segment, throttle) == 128 &&
		      offsetof(struct segment, models) == 256 &&
		      offsetof(struct segment, utc) == 2113792 && sizeof(struct segment) == 2261248,
	      "the layout of a version is fixed");
static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "processes share these words");

static const struct {
	size_t offset, slots, words;
} rings[RING_COUNT] = {
	[RING_MODELS] = {offsetof(struct segment, models), MODEL_SLOTS, ENTRY_WORDS(struct model)},
	[RING_WALL] = {offsetof(struct segment, wall), WALL_SLOTS, ENTRY_WORDS(struct cross_stamp)},
	[RING_TSC] = {offsetof(struct segment, tsc), TSC_SLOTS, ENTRY_WORDS(struct cross_stamp)},
	[RING_UTC] = {offsetof(struct segment, utc), MODEL_SLOTS, ENTRY_WORDS(struct utc_entry)},
};

int
segment_map(int fd, int protection, const char *boot_id, struct segment **segment)
{
	struct {
		char magic[8];
		uint32_t version, size_bytes;
		char boot_id[BOOT_ID_SIZE];
	} head;
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	if (pread(fd, &head, sizeof(head), 0) != sizeof(head) ||
	    memcmp(head.magic, SEGMENT_MAGIC, sizeof(head.magic)) != 0)
		return -EBADMSG;
	if (head.version != SEGMENT_VERSION)
		return -EPROTONOSUPPORT;
	if (head.size_bytes < offsetof(struct segment, utc) || status.st_size < head.size_bytes)
		return -EBADMSG;
	if (strncmp(head.boot_id, boot_id, BOOT_ID_SIZE) != 0)
		return -ESTALE;

	*segment = mmap(NULL, sizeof(**segment), protection, MAP_SHARED, fd, 0);
	return *segment == MAP_FAILED ? -errno : 0;
}

void
segment_unmap(const struct segment *segment)
{
	munmap((void *)segment, sizeof(*segment));
}

static _Atomic uint64_t *
slot_of(const struct segment *segment, enum ring_name ring, uint64_t number)
{
	_Atomic uint64_t *slots = (_Atomic uint64_t *)((char *)segment + rings[ring].offset);

	return slots + (number & (rings[ring].slots - 1)) * rings[ring].words;
}

/* The multiplication spreads the number over all bits, and leaves no entry of zeroes sound. */
static uint64_t
check_start(uint64_t number)
{
	return (number + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

/* Two cycles a word. Each step can be undone, so a change to any one word always shows. */
static uint64_t
check_word(uint64_t check, uint64_t word)
{
	return (check << 23 | check >> 41) + word;
}

void
segment_append(struct segment *segment, enum ring_name ring, const void *entry)
{
	uint64_t number = segment_appended(segment, ring);
	_Atomic uint64_t *slot = slot_of(segment, ring, number);
	uint64_t check = check_start(number);

	for (size_t i = 0; i < rings[ring].words - 1; i++) {
		uint64_t word;

		memcpy(&word, (const char *)entry + i * sizeof(word), sizeof(word));
		check = check_word(check, word);
		atomic_store_explicit(slot++, word, memory_order_relaxed);
	}
	atomic_store_explicit(slot, check, memory_order_relaxed);
	/* These pair with segment_appended(), and with the reader's load of the generation. */
	atomic_store_explicit(&segment->appended[ring], number + 1, memory_order_release);
	atomic_fetch_add_explicit(&segment->generation, 1, memory_order_release);
}

uint64_t
segment_appended(const struct segment *segment, enum ring_name ring)
{
	return atomic_load_explicit(&segment->appended[ring], memory_order_acquire);
}

static inline __attribute__((always_inline)) bool
read_words(const _Atomic uint64_t *slot, size_t words, uint64_t number, void *entry)
{
	uint64_t check = check_start(number);

#pragma GCC unroll 32
	for (size_t i = 0; i < words - 1; i++) {
		uint64_t word = atomic_load_explicit(slot++, memory_order_relaxed);

		check = check_word(check, word);
		memcpy((char *)entry + i * sizeof(word), &word, sizeof(word));
	}
	return check == atomic_load_explicit(slot, memory_order_relaxed);
}

bool
segment_read(const struct segment *segment, enum ring_name ring, uint64_t number, void *entry)
{
	const _Atomic uint64_t *slot = slot_of(segment, ring, number);

	if (ring == RING_MODELS)
		return read_words(slot, ENTRY_WORDS(struct model), number, entry);
	if (ring == RING_UTC)
		return read_words(slot, ENTRY_WORDS(struct utc_entry), number, entry);
	return read_words(slot, ENTRY_WORDS(struct cross_stamp), number, entry);
}

uint64_t
segment_oldest(enum ring_name ring, uint64_t appended)
{
	uint64_t kept = rings[ring].slots - SLOTS_KEPT_CLEAR;

	return appended > kept ? appended - kept : 0;
}

static int64_t
key_of(const struct segment *segment, enum ring_name ring, uint64_t number)
{
	return atomic_load_explicit(slot_of(segment, ring, number), memory_order_relaxed);
}

uint64_t
segment_search(const struct segment *segment, enum ring_name ring, uint64_t first, uint64_t last,
	       int64_t key)
{
	if (key_of(segment, ring, last) <= key)
		return last;
	while (first < last) {
		uint64_t middle = last - (last - first) / 2;

		if (key_of(segment, ring, middle) <= key)
			first = middle;
		else
			last = middle - 1;
	}
	return first;
}
