/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/trace_reader.h"

#include <glib.h>
#include <inttypes.h>

#include "base/input.h"

/* Small enough to stay in the processor's cache between the read and the scan. */
#define FIRST_BUFFER_BYTES (128 << 10)
#define MICROSECONDS_TO_NS 3
#define LONGEST_DURATION_NS (INT64_C(1) << 61)
/* A step's result when its text did not scan. It then has changed nothing. */
#define FAULT 2
/* Room before the buffer, into which an item grows when its missing values are filled in. */
#define HEADROOM_BYTES 256
/* Past a fault, the events are sought no further than this. */
#define EVENTS_WITHIN_BYTES (4 * (uint64_t)TRACE_ITEM_MAX_BYTES)
#define EVENTS_KEY "\"traceEvents\""

enum place {
	AT_START,
	IN_MEMBERS,
	IN_EVENTS,
	AFTER_ITEM, /* of either kind, as `in_events` says */
	AT_END,
	FINISHED,
};

struct reader {
	const char *path;
	const struct trace_visitor *visitor;
	void *context;
	struct progress *progress;
	struct input *input;
	uint64_t reported_bytes;
	bool exhausted;
	char *block, *buffer;
	size_t capacity;
	size_t grown_bytes;     /* of the item at `at` */
	uint64_t buffer_offset; /* in the file */
	const char *at;
	struct scan scan;
	enum place place;
	bool is_bare, in_events, had_events, had_event;
	bool too_long;
};

static uint64_t
offset_of(const struct reader *reader, const char *at)
{
	return reader->buffer_offset + (at - reader->buffer);
}

static size_t
block_bytes(size_t capacity)
{
	return HEADROOM_BYTES + capacity + HEADROOM_BYTES + SCAN_PADDING;
}

/* Moves what is unread to the front of the buffer, and fills the rest. */
static int
refill(struct reader *reader, struct error *err)
{
	size_t kept = reader->scan.end - reader->at;
	ssize_t got;

	reader->too_long = kept >= TRACE_ITEM_MAX_BYTES;
	if (reader->too_long)
		return error_set(err, EINVAL,
				 "%s: byte %" PRIu64 ": an event or member is longer than %d MiB; "
				 "look for a missing quote or bracket there",
				 reader->path, offset_of(reader, reader->at),
				 TRACE_ITEM_MAX_BYTES >> 20);
	reader->buffer_offset = offset_of(reader, reader->at);
	memmove(reader->buffer, reader->at, kept);
	if (kept >= reader->capacity) {
		char *larger = g_try_realloc(reader->block, block_bytes(2 * reader->capacity));

		if (!larger)
			return error_no_memory(err);
		reader->block = larger;
		reader->buffer = larger + HEADROOM_BYTES;
		reader->capacity *= 2;
	}

	got = input_read(reader->input, reader->buffer + kept, reader->capacity - kept, err);
	if (got < 0)
		return (int)got;
	reader->exhausted = got == 0;
	reader->at = reader->buffer;
	reader->scan.end = reader->buffer + kept + got;
	memset(reader->buffer + kept + got, 0, SCAN_PADDING);
	if (!reader->progress)
		return 0;
	reader->progress->done_bytes += input_stored_offset(reader->input) - reader->reported_bytes;
	reader->reported_bytes = input_stored_offset(reader->input);
	return reader->progress->report(reader->progress, err);
}

static int
fault(struct reader *reader, const char *at, const char *expected)
{
	scan_fail(&reader->scan, at, expected);
	return FAULT;
}

static int
move_on(struct reader *reader, const char *to, enum place place)
{
	reader->at = to;
	reader->grown_bytes = 0;
	reader->place = place;
	return 0;
}

static int
begin_events(struct reader *reader, const char *bracket, struct error *err)
{
	if (*bracket != '[' || reader->had_events)
		return fault(reader, bracket, "one array of traceEvents");
	reader->in_events = reader->had_events = true;
	move_on(reader, bracket + 1, IN_EVENTS);
	return reader->visitor->events_begin ? reader->visitor->events_begin(reader->context, err)
					     : 0;
}

static int
end_events(struct reader *reader, const char *at, struct error *err)
{
	bool closed = *at == ']';

	reader->in_events = false;
	move_on(reader, at + closed, reader->is_bare ? AT_END : AFTER_ITEM);
	return reader->visitor->events_end
		       ? reader->visitor->events_end(reader->context, closed, err)
		       : 0;
}

static bool
events_end_at(const struct reader *reader, const char *at)
{
	return *at == ']' || (reader->is_bare && reader->exhausted && at == reader->scan.end);
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): trace_read() frees the buffer */
static int
read_member(struct reader *reader, struct error *err)
{
	const char *start = reader->at, *at = scan_space(start), *value, *end;
	struct token key;

	if (*at == '}')
		return move_on(reader, at + 1, AT_END);
	value = scan_key(&reader->scan, at, &key);
	if (value && token_is(key, "traceEvents"))
		return begin_events(reader, value, err);
	end = value ? scan_value(&reader->scan, value) : NULL;
	if (!end)
		return FAULT;
	if (end == reader->scan.end)
		return fault(reader, end, "',' or '}'"); /* a number may go on */

	move_on(reader, end, AFTER_ITEM);
	if (!reader->visitor->member)
		return 0;
	return reader->visitor->member(reader->context, (struct token){start, end - start}, key,
				       (struct token){value, end - value}, err);
}

static bool
is_given(struct token token)
{
	return token.start && !token_is(token, "null");
}

/* The end is rounded once, from the exact sum, so that events which end together still do. */
static int
read_times(struct reader *reader, struct trace_event *event)
{
	struct token ts = event->fields[EVENT_TS], dur = event->fields[EVENT_DUR];
	int start_rest, duration_rest, rest;
	int64_t duration_ns;

	event->has_start = is_given(ts);
	event->has_end = event->has_whole_duration = false;
	if (!event->has_start)
		return 0;
	if (!token_to_fixed(ts, MICROSECONDS_TO_NS, &event->start_ns, &start_rest))
		return fault(reader, ts.start, "a time in microseconds");
	event->end_ns = event->start_ns;
	if (!is_given(dur))
		return 0;
	if (!token_to_fixed(dur, MICROSECONDS_TO_NS, &duration_ns, &duration_rest) ||
	    duration_ns > LONGEST_DURATION_NS)
		return fault(reader, dur.start, "a duration in microseconds");

	/* Profilers mark an unfinished event by a negative duration. */
	event->has_end = duration_ns >= 0;
	event->has_whole_duration = duration_rest == 0 && !token_is_string(dur);
	rest = start_rest + duration_rest;
	if (event->has_end)
		event->end_ns += MAX(duration_ns + (rest >= 500) - (rest < -500), 0);
	return 0;
}

static int
read_event(struct reader *reader, struct error *err)
{
	struct trace_event event;
	const char *end;

	event.brace = scan_space(reader->at);
	if (events_end_at(reader, event.brace))
		return end_events(reader, event.brace, err);
	end = scan_event(&reader->scan, event.brace, event.fields);
	if (!end || read_times(reader, &event) == FAULT)
		return FAULT;
	for (enum event_field id = EVENT_PID; id <= EVENT_TID; id++)
		if (token_is_nested(event.fields[id]))
			return fault(reader, event.fields[id].start, "a number or a string");
	event.text = (struct token){reader->at, end - reader->at};
	event.is_metadata = token_is(event.fields[EVENT_PH], "\"M\"");

	reader->had_event = true;
	move_on(reader, end, AFTER_ITEM);
	return reader->visitor->event ? reader->visitor->event(reader->context, &event, err) : 0;
}

static int
step(struct reader *reader, struct error *err)
{
	const char *at;

	switch (reader->place) {
	case AT_START:
		at = scan_space(reader->at);
		reader->is_bare = *at == '[';
		if (reader->is_bare)
			return begin_events(reader, at, err);
		if (*at != '{')
			return fault(reader, at,
				     "'{' or '[', to start a Chrome trace in UTF-8 JSON");
		return move_on(reader, at + 1, IN_MEMBERS);
	case IN_MEMBERS:
		return read_member(reader, err);
	case IN_EVENTS:
		return read_event(reader, err);
	case AFTER_ITEM:
		at = scan_space(reader->at);
		if (*at == ',')
			return move_on(reader, at + 1, reader->in_events ? IN_EVENTS : IN_MEMBERS);
		if (reader->in_events)
			return events_end_at(reader, at) ? end_events(reader, at, err)
							 : fault(reader, at, "',' or ']'");
		return *at == '}' ? move_on(reader, at + 1, AT_END)
				  : fault(reader, at, "',' or '}'");
	default:
		reader->at = scan_space(reader->at);
		if (reader->at == reader->scan.end && reader->exhausted)
			return move_on(reader, reader->at, FINISHED);
		return fault(reader, reader->at, "the end of the file");
	}
}

/* Some PyTorch releases write `"name": ,`. If that is the fault, this puts null there. */
static bool
fill_in_value(struct reader *reader)
{
	const char *gap = reader->scan.fault_at, *before = gap;
	char *start = reader->buffer + (reader->at - reader->buffer);
	static const char null[] = {'n', 'u', 'l', 'l'};
	const size_t bytes = sizeof(null);

	while (before > start && g_ascii_isspace(before[-1]))
		before--;
	if ((*gap != ',' && *gap != '}') || before == start || before[-1] != ':' ||
	    reader->grown_bytes + bytes > HEADROOM_BYTES)
		return false;
	memmove(start - bytes, start, gap - start);
	memcpy(start + (gap - start) - bytes, null, bytes);
	reader->at -= bytes;
	reader->grown_bytes += bytes;
	return true;
}

/* After a fault: whether the text is some other JSON, rather than a damaged trace. */
static bool
is_no_trace(struct reader *reader)
{
	const size_t key_bytes = strlen(EVENTS_KEY);
	struct error ignored;

	if (reader->is_bare)
		return !reader->had_event && *scan_space(reader->at) != '{';
	if (reader->had_events || reader->place == AT_START)
		return false;
	while (!memmem(reader->at, reader->scan.end - reader->at, EVENTS_KEY, key_bytes)) {
		if (reader->exhausted || offset_of(reader, reader->at) > EVENTS_WITHIN_BYTES)
			return true;
		reader->at = MAX(reader->at, reader->scan.end - key_bytes);
		if (refill(reader, &ignored) < 0)
			break;
	}
	return false;
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

int
trace_read(const char *path, const struct trace_visitor *visitor, void *context,
	   struct progress *progress, struct error *err)
{
	struct reader reader = {path, visitor, context, progress};
	const struct scan *scan = &reader.scan;
	int rc = input_open(path, &reader.input, err);

	if (rc < 0)
		return rc;
	reader.buffer_offset = input_offset(reader.input);
	reader.capacity = FIRST_BUFFER_BYTES;
	reader.block = g_malloc0(block_bytes(reader.capacity));
	reader.at = reader.scan.end = reader.buffer = reader.block + HEADROOM_BYTES;

	while (rc == 0 && reader.place != FINISHED) {
		rc = step(&reader, err);
		/* A fault near the end of the buffer may be only a token that was cut in two. */
		if (rc == FAULT && !reader.exhausted && scan->end - scan->fault_at < SCAN_PADDING)
			rc = refill(&reader, err);
		else if (rc == FAULT && fill_in_value(&reader))
			rc = 0;
	}
	if (rc == FAULT && scan->fault_at >= scan->end)
		rc = error_set(err, EINVAL,
			       "%s: byte %" PRIu64 ": the trace is truncated; let the profiler "
			       "finish, or copy it again",
			       path, offset_of(&reader, scan->end));
	else if (rc == FAULT)
		error_set(err, EINVAL,
			  "%s: byte %" PRIu64 ": expected %s; mend or leave out this trace", path,
			  offset_of(&reader, scan->fault_at), scan->expected);
	if (rc == FAULT || reader.too_long)
		rc = is_no_trace(&reader) ? -ENOMSG : -EINVAL;
	g_free(reader.block);
	input_close(reader.input);
	return rc;
}
