/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/track_table.h"

#include <stdio.h>

#include "base/json_key.h"
#include "base/vector.h"

/* Finds the first `bytes` of the recent key, or adds them as a track of the process `pid`. */
static int
look_up(struct track_table *table, size_t bytes, uint32_t pid, struct error *err)
{
	json_t *index = json_key_get(table->index_by_key, table->recent_key, bytes);
	struct track *track;

	table->recent_index = index ? (size_t)json_integer_value(index) : table->count;
	if (index)
		return 0;
	if (table->count == TRACKS_MAX)
		return error_set(err, EINVAL,
				 "it has more than %d processes and threads; use --per-rank",
				 TRACKS_MAX);
	if (!table->index_by_key)
		table->index_by_key = json_object();
	if (json_key_set(table->index_by_key, table->recent_key, bytes,
			 json_integer(table->count)) < 0)
		return error_no_memory(err);
	track = APPEND(table->tracks, table->count);
	if (!track)
		return error_no_memory(err);
	track->pid = pid ? pid : ++*table->last_number;
	track->tid = pid ? ++*table->last_number : 0;
	return 0;
}

static bool
is_recent(const struct track_table *table, struct token pid, struct token tid)
{
	return tid.start && table->recent_pid_bytes == pid.bytes &&
	       table->recent_bytes == pid.bytes + 1 + tid.bytes &&
	       memcmp(table->recent_key, pid.start, pid.bytes) == 0 &&
	       memcmp(table->recent_key + pid.bytes + 1, tid.start, tid.bytes) == 0;
}

static int
make_recent(struct track_table *table, struct token pid, struct token tid, struct error *err)
{
	size_t bytes = tid.start ? pid.bytes + 1 + tid.bytes : pid.bytes;
	int rc;

	if (bytes >= TRACK_KEY_SIZE)
		return error_set(err, EINVAL,
				 "a pid and tid are longer than %d bytes; use --per-rank",
				 TRACK_KEY_SIZE - 2);
	table->recent_pid_bytes = pid.bytes;
	table->recent_bytes = bytes;
	memcpy(table->recent_key, pid.start, pid.bytes);
	rc = look_up(table, pid.bytes, 0, err);
	if (rc < 0 || !tid.start)
		return rc;
	table->recent_key[pid.bytes] = '\0';
	memcpy(table->recent_key + pid.bytes + 1, tid.start, tid.bytes);
	return look_up(table, bytes, table->tracks[table->recent_index].pid, err);
}

int
track_table_find(struct track_table *table, struct token pid, struct token tid,
		 struct track **found, struct error *err)
{
	int rc = 0;

	/* Viewers take 7 and "7" for the same, and a missing pid for 0. */
	pid = pid.start ? token_unquoted(pid) : (struct token){"0", 1};
	tid = token_unquoted(tid);
	if (!is_recent(table, pid, tid))
		rc = make_recent(table, pid, tid, err);
	if (rc == 0)
		*found = &table->tracks[table->recent_index];
	return rc;
}

void
track_table_name_rest(const struct track_table *table, const char *label, struct output_set *out)
{
	for (void *at = json_object_iter(table->index_by_key); at;
	     at = json_object_iter_next(table->index_by_key, at)) {
		const struct track *track =
			&table->tracks[json_integer_value(json_object_iter_value(at))];
		char key[TRACK_KEY_SIZE], start[128];
		size_t key_bytes = json_key_read(at, key);
		size_t skipped = track->tid ? strlen(key) + 1 : 0;

		if (track->named || (track->tid && !track->used))
			continue;
		snprintf(start, sizeof(start),
			 ",\n{\"ph\": \"M\", \"name\": \"%s_name\", \"pid\": %u, \"tid\": %u, "
			 "\"args\": {\"name\": \"",
			 track->tid ? "thread" : "process", track->pid, track->tid);
		output_text(out, start);
		output_text(out, track->tid ? "" : label);
		output_bytes(out, key + skipped, key_bytes - skipped);
		output_text(out, "\"}}");
	}
}

void
track_table_clear(struct track_table *table)
{
	json_decref(table->index_by_key);
	free(table->tracks);
	*table = (struct track_table){.last_number = table->last_number};
}
