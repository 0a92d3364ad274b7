/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/event_writer.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

#include "base/vector.h"

/* ts, dur, pid, tid, three kinds of id, and four additions to a process's name. */
#define EDITS_MAX 11
#define EDIT_TEXT_SIZE 32
/* JavaScript holds integers exactly up to here. */
#define LARGEST_PLAIN_ID (UINT64_C(1) << 53)

struct edit {
	struct token old, new;
};

struct edits {
	struct edit list[EDITS_MAX]; /* in the order of their places */
	char texts[EDITS_MAX][EDIT_TEXT_SIZE];
	size_t count;
};

static void
replace(struct edits *edits, struct token old, const char *start, const char *end)
{
	size_t i = edits->count++;

	for (; i > 0 && edits->list[i - 1].old.start > old.start; i--)
		edits->list[i] = edits->list[i - 1];
	edits->list[i] = (struct edit){old, {start, end - start}};
}

/* Numbers are written backwards from here, since printf() would take most of the run time. */
static char *
next_text_end(struct edits *edits)
{
	return edits->texts[edits->count] + EDIT_TEXT_SIZE;
}

static char *
digits_before(char *at, uint64_t value)
{
	do
		*--at = '0' + value % 10;
	while (value /= 10);
	return at;
}

static void
replace_by_integer(struct edits *edits, struct token old, uint64_t value)
{
	char *end = next_text_end(edits);

	replace(edits, old, digits_before(end, value), end);
}

static void
replace_by_microseconds(struct edits *edits, struct token old, int64_t ns)
{
	uint64_t size_ns = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
	char *end = next_text_end(edits), *start = digits_before(end, 1000 + size_ns % 1000);

	*start = '.';
	start = digits_before(start, size_ns / 1000);
	if (ns < 0)
		*--start = '-';
	replace(edits, old, start, end);
}

/*
 * A small id gets the trace's number as its last digits. Any other becomes a hash with its top bit
 * set, in the hex that Perfetto expects of a string. Neither needs a table, as ids are millions.
 */
static void
edit_id(const struct event_writer *writer, struct token old, struct edits *edits)
{
	unsigned char key[crypto_shorthash_KEYBYTES] = {0};
	char *text;
	uint64_t hash;
	int64_t id;

	if (!old.start || writer->id_factor == 1)
		return;
	if (token_to_fixed(old, 0, &id, NULL) &&
	    (uint64_t)id < LARGEST_PLAIN_ID / writer->id_factor && !token_is_string(old)) {
		replace_by_integer(edits, old, id * writer->id_factor + writer->trace_number);
		return;
	}
	memcpy(key, &writer->trace_number, sizeof(writer->trace_number));
	crypto_shorthash((unsigned char *)&hash, (const unsigned char *)old.start, old.bytes, key);
	text = edits->texts[edits->count];
	replace(edits, old, text,
		text + sprintf(text, "\"0x%" PRIx64 "\"", hash | UINT64_C(1) << 63));
}

/* The name in a metadata event of this kind, or else nothing. */
static struct token
name_given(const struct trace_event *event, const char *kind)
{
	struct token name = {0};

	if (event->is_metadata && token_is(token_unquoted(event->fields[EVENT_NAME]), kind))
		name = token_member(event->fields[EVENT_ARGS], "name");
	return token_is_string(name) ? name : (struct token){0};
}

static void
insert(struct edits *edits, const char *at, const char *text, size_t bytes)
{
	replace(edits, (struct token){at, 0}, text, text + bytes);
}

/* Renumbers processes, threads and ids, and labels the names of processes. */
static int
edit_ids(const struct event_writer *writer, const struct trace_event *event, struct edits *edits,
	 struct error *err)
{
	const struct token *fields = event->fields;
	struct track *track = NULL;
	int rc =
		track_table_find(writer->tracks, fields[EVENT_PID], fields[EVENT_TID], &track, err);

	if (rc < 0)
		return rc;
	track->used |= !event->is_metadata;
	track->named |= track->tid && name_given(event, "thread_name").start;
	if (fields[EVENT_PID].start) {
		replace_by_integer(edits, fields[EVENT_PID], track->pid);
	} else {
		char *text = edits->texts[edits->count];

		replace(edits, (struct token){event->brace + 1, 0}, text,
			text + sprintf(text, "\"pid\": %u, ", track->pid));
	}
	if (fields[EVENT_TID].start)
		replace_by_integer(edits, fields[EVENT_TID], track->tid);

	/* A counter's id is part of its name. */
	if (!token_is(fields[EVENT_PH], "\"C\""))
		edit_id(writer, fields[EVENT_ID], edits);
	edit_id(writer, fields[EVENT_BIND_ID], edits);
	if (fields[EVENT_ID2].start)
		edit_id(writer, token_member(fields[EVENT_ID2], "global"), edits);

	struct token name = name_given(event, "process_name"), pid;

	if (!name.start)
		return 0;
	rc = track_table_find(writer->tracks, fields[EVENT_PID], (struct token){0}, &track, err);
	if (rc < 0)
		return rc;
	track->named = true;
	insert(edits, name.start + 1, writer->label, strlen(writer->label));
	/* The old pid stays in the name, since PyTorch names a rank's CPU and its GPUs alike. */
	pid = token_unquoted(fields[EVENT_PID]);
	if (pid.start) {
		const char *end = name.start + name.bytes - 1;

		insert(edits, end, " (pid ", strlen(" (pid "));
		insert(edits, end, pid.start, pid.bytes);
		insert(edits, end, ")", 1);
	}
	return 0;
}

int
event_write(const struct event_writer *writer, const struct trace_event *event,
	    const struct placed_event *placed, struct error *err)
{
	const char *at = event->text.start;
	struct edits edits;
	int rc;

	edits.count = 0;
	if (event->has_start) {
		int64_t start_ns, duration_ns = placed->end_ns - placed->start_ns;

		/* Metadata often has a time of 0, and viewers drop what lies before the base. */
		if (__builtin_sub_overflow(placed->start_ns, writer->base_ns, &start_ns) ||
		    start_ns < 0)
			start_ns = 0;
		replace_by_microseconds(&edits, event->fields[EVENT_TS], start_ns);
		if (event->has_end &&
		    (duration_ns != event->end_ns - event->start_ns || !event->has_whole_duration))
			replace_by_microseconds(&edits, event->fields[EVENT_DUR], duration_ns);
	}
	if (writer->tracks && (rc = edit_ids(writer, event, &edits, err)) < 0)
		return rc;

	FOR_EACH(edit, edits.list, edits.count) {
		output_bytes(writer->out, at, edit->old.start - at);
		output_bytes(writer->out, edit->new.start, edit->new.bytes);
		at = edit->old.start + edit->old.bytes;
	}
	output_bytes(writer->out, at, event->text.start + event->text.bytes - at);
	return output_check(writer->out, err);
}
