/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_messages.h"

#include <string.h>

/* So that adding a clock's offset cannot overflow. */
#define WALL_MAX_NS INT64_C(9000000000000000000)

/* FIELD_INTEGER ends in the year 2116, but clients write the extremes for an open end. */
static int
read_time(const struct field *field, const json_t *json, void *member, struct error *err)
{
	int64_t ns = json_integer_value(json), most = field->most > 0 ? (int64_t)field->most : 0;

	/* It also takes a whole number that is written as a real. */
	if (json_is_real(json))
		return field_read(&(struct field){field->name, FIELD_INTEGER, .bytes = sizeof(ns)},
				  json, member, err);
	if (!json_is_integer(json))
		return error_set(err, EINVAL, "\"%s\" must be a whole number", field->name);
	if (most > 0 && (ns < -most || ns > most))
		return error_set(err, EINVAL, "\"%s\" must be a whole number from -%.0f to %.0f",
				 field->name, field->most, field->most);
	*(int64_t *)member = ns;
	return 0;
}

static json_t *
write_time(const void *member)
{
	return json_integer(*(const int64_t *)member);
}

static int
read_lines(const struct field *field, const json_t *json, void *member, struct error *err)
{
	struct journal_page *page = CONTAINER_OF(member, struct journal_page, lines);

	if (!json_is_string(json))
		return error_set(err, EINVAL, "\"%s\" must be text", field->name);
	page->lines = g_strdup(json_string_value(json));
	page->bytes = strlen(page->lines);
	return 0;
}

static json_t *
write_lines(const void *member)
{
	const struct journal_page *page = CONTAINER_OF(member, struct journal_page, lines);

	return json_stringn(page->lines, page->bytes);
}

/* The last page's cursor is "", which FIELD_TEXT would write as null. */
static int
read_cursor(const struct field *field, const json_t *json, void *member, struct error *err)
{
	return field_read(&(struct field){field->name, FIELD_TEXT, .bytes = field->bytes}, json,
			  member, err);
}

static json_t *
write_cursor(const void *member)
{
	return json_string(member);
}

static int
read_gap(UNUSED const struct field *field, const json_t *json, void *member, struct error *err)
{
	return journal_gap_from_json(json, member, err);
}

static json_t *
write_gap(const void *member)
{
	return journal_gap_to_json(member);
}

/* A copy, since a page outlives the reply that it was read from. */
static int
read_name(const struct field *field, const json_t *json, void *member, struct error *err)
{
	*(char **)member = g_strdup(json_string_value(json));
	return json_is_string(json) ? 0
				    : error_set(err, EINVAL, "\"%s\" must be text", field->name);
}

static json_t *
write_name(const void *member)
{
	return json_string(*(char *const *)member);
}

static const struct field_codec name_codec = {read_name, write_name},
				time_codec = {read_time, write_time},
				lines_codec = {read_lines, write_lines},
				cursor_codec = {read_cursor, write_cursor},
				gap_codec = {read_gap, write_gap};

static const struct field type_elements[] = {{ELEMENT_OF(TEXT, const char *)}, {0}};
static const struct field name_elements[] = {{ELEMENT_OF(CUSTOM, char *), .codec = &name_codec},
					     {0}};
static const struct field gap_elements[] = {
	{ELEMENT_OF(CUSTOM, struct journal_gap), .codec = &gap_codec}, {0}};

#define REQUEST(key, kind, member) FIELD_OF(key, kind, struct page_request, member)
#define PAGE(key, kind, member) FIELD_OF(key, kind, struct journal_page, member)

const struct field page_request_fields[] = {
	{ARRAY_OF("types", type_elements, struct page_request, types, type_count),
	 .most = JOURNAL_TYPES_MAX, .unset = UNSET_OMITTED,
	 KNOWN_IF(struct page_request, has_types)},
	{REQUEST("since_ns", CUSTOM, since_ns), .codec = &time_codec},
	{REQUEST("until_ns", CUSTOM, until_ns), .codec = &time_codec},
	{REQUEST("of", TEXT, owner), .least = 1, .most = NODE_NAME_SIZE - 1},
	{REQUEST("cursor", TEXT, cursor), .least = 1, .most = JOURNAL_CURSOR_SIZE - 1},
	{0},
};

const struct field page_fields[] = {
	{PAGE("lines", CUSTOM, lines), .codec = &lines_codec, .required = true},
	{PAGE("done", FLAG, done)},
	{PAGE("cursor", CUSTOM, cursor), .codec = &cursor_codec},
	{ARRAY_OF("gaps", gap_elements, struct journal_page, gaps, gap_count)},
	{ARRAY_OF("others", name_elements, struct journal_page, others, other_count),
	 .unset = UNSET_OMITTED},
	{PAGE("pending_ns", INTEGER, pending_ns), KNOWN_IF(struct journal_page, has_pending)},
	{0},
};

const struct field time_request_fields[] = {
	{FIELD_OF("wall_ns", CUSTOM, struct time_reply, wall_ns), .codec = &time_codec,
	 .most = WALL_MAX_NS},
	{0},
};

const struct field time_reply_fields[] = {
	{.type = FIELD_TABLE, .table = time_request_fields},
	{FIELD_OF("cluster_ns", CUSTOM, struct time_reply, cluster_ns), .codec = &time_codec},
	{0},
};
