/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/track_table.h"

#include "base/vector.h"

#define TRACKS_MAX 100000
#define KEY_SIZE 1024

/* A new thread's process is added first. NULL if the table is full. */
static struct track *
find_or_add(struct track_table *table, const char *key, size_t pid_bytes, size_t key_bytes)
{
	struct track *track = byte_map_get(&table->by_key, (struct map_key){key, key_bytes});
	const struct track *process;

	if (track)
		return track;
	process = key_bytes > pid_bytes ? find_or_add(table, key, pid_bytes, pid_bytes) : NULL;
	if (table->count == TRACKS_MAX)
		return NULL;
	track = *APPEND(table->tracks, table->count) = g_new(struct track, 1);
	*track = (struct track){
		.pid = process ? process->pid : table->last_number + 1,
		.tid = process ? table->last_number + 1 : 0,
		.key = byte_map_add(&table->by_key, (struct map_key){key, key_bytes}, track),
		.pid_bytes = pid_bytes,
		.key_bytes = key_bytes,
	};
	table->last_number++;
	return track;
}

static bool
is_thread(const struct track *track, struct token pid, struct token tid)
{
	return track && tid.start && track->pid_bytes == pid.bytes &&
	       track->key_bytes == pid.bytes + 1 + tid.bytes &&
	       memcmp(track->key, pid.start, pid.bytes) == 0 &&
	       memcmp(track->key + pid.bytes + 1, tid.start, tid.bytes) == 0;
}

int
track_table_find(struct track_table *table, struct token pid, struct token tid,
		 struct track **found, struct error *err)
{
	/* Viewers take 7 and "7" for the same, and a missing pid for 0. */
	pid = pid.start ? token_unquoted(pid) : (struct token){"0", 1};
	tid = token_unquoted(tid);
	if (!is_thread(table->recent, pid, tid)) {
		size_t key_bytes = tid.start ? pid.bytes + 1 + tid.bytes : pid.bytes;
		char key[KEY_SIZE];

		if (key_bytes >= KEY_SIZE)
			return error_set(err, EINVAL,
					 "a pid and tid are longer than %d bytes; use --per-rank",
					 KEY_SIZE - 2);
		*(char *)mempcpy(key, pid.start, pid.bytes) = '\0';
		if (tid.start)
			memcpy(key + pid.bytes + 1, tid.start, tid.bytes);
		table->recent = find_or_add(table, key, pid.bytes, key_bytes);
	}
	*found = table->recent;
	if (!*found)
		return error_set(err, EINVAL,
				 "it has more than %d processes and threads; use --per-rank",
				 TRACKS_MAX);
	return 0;
}

void
track_table_finish(struct track_table *table, const char *label, struct output_set *out)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct track *track = table->tracks[i];
		size_t skipped = track->tid ? track->pid_bytes + 1 : 0;
		char start[128];

		if (track->named || (track->tid && !track->used))
			continue;
		snprintf(start, sizeof(start),
			 ",\n{\"ph\": \"M\", \"name\": \"%s_name\", \"pid\": %u, \"tid\": %u, "
			 "\"args\": {\"name\": \"",
			 track->tid ? "thread" : "process", track->pid, track->tid);
		output_text(out, start);
		output_text(out, track->tid ? "" : label);
		output_bytes(out, track->key + skipped, track->key_bytes - skipped);
		output_text(out, "\"}}");
	}
	byte_map_clear(&table->by_key, g_free);
	g_free(table->tracks);
	*table = (struct track_table){.last_number = table->last_number};
}
