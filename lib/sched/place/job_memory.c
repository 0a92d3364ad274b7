/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/place/job_memory.h"

#include <glib.h>
#include <string.h>

#include "base/map.h"

/* An entry's share of the table, the queue and the allocator's own headers. */
#define OVERHEAD_BYTES 128

struct entry {
	uint64_t job;
	int64_t expires_ns;
	size_t bytes;
	char text[]; /* a tree of JSON would take ten times as much */
};

struct job_memory {
	GHashTable *by_job;
	GQueue by_age;
	size_t bytes;
};

/* Keyed, since users name their jobs. */
static guint
hash_job(const void *job)
{
	return (guint)keyed_digest(job, sizeof(uint64_t));
}

struct job_memory *
job_memory_create(void)
{
	struct job_memory *memory = g_new0(struct job_memory, 1);

	memory->by_job = g_hash_table_new_full(hash_job, g_int64_equal, g_free, NULL);
	return memory;
}

void
job_memory_destroy(struct job_memory *memory)
{
	g_queue_clear(&memory->by_age);
	g_hash_table_destroy(memory->by_job);
	g_free(memory);
}

void
job_memory_expire(struct job_memory *memory, int64_t now_ns)
{
	const struct entry *oldest;

	while ((oldest = g_queue_peek_head(&memory->by_age)) != NULL &&
	       (oldest->expires_ns <= now_ns || memory->bytes > JOB_MEMORY_BYTES)) {
		memory->bytes -= oldest->bytes;
		g_hash_table_remove(memory->by_job, g_queue_pop_head(&memory->by_age));
	}
}

json_t *
job_memory_recall(struct job_memory *memory, uint64_t job, int64_t now_ns)
{
	const struct entry *entry;

	job_memory_expire(memory, now_ns);
	entry = g_hash_table_lookup(memory->by_job, &job);
	return entry != NULL ? json_loads(entry->text, 0, NULL) : NULL;
}

void
job_memory_add(struct job_memory *memory, uint64_t job, const json_t *reply, int64_t now_ns)
{
	size_t length = json_dumpb(reply, NULL, 0, JSON_COMPACT);
	struct entry *entry = g_malloc0(sizeof(*entry) + length + 1);

	*entry = (struct entry){job, now_ns + JOB_MEMORY_NS, length + OVERHEAD_BYTES};
	json_dumpb(reply, entry->text, length, JSON_COMPACT);
	g_hash_table_add(memory->by_job, entry);
	g_queue_push_tail(&memory->by_age, entry);
	memory->bytes += entry->bytes;
	job_memory_expire(memory, now_ns);
}
