/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/json_writer.h"

#include <stdbool.h>
#include <string.h>

#define ATTACHED_KEY "attached_members"

struct writer {
	GString *out;
	size_t flags;
	bool failed;
	size_t used;
	char block[4096];
};

static void
flush(struct writer *writer)
{
	g_string_append_len(writer->out, writer->block, (gssize)writer->used);
	writer->used = 0;
}

static void
put(struct writer *writer, char byte)
{
	if (writer->used == sizeof(writer->block))
		flush(writer);
	writer->block[writer->used++] = byte;
}

/* False if the text needs escaping or checking, or is longer than a block. */
static bool
put_plain_text(struct writer *writer, const char *text, size_t length)
{
	if (length + 2 > sizeof(writer->block))
		return false;
	if (writer->used + length + 2 > sizeof(writer->block))
		flush(writer);

	char *out = writer->block + writer->used;

	for (size_t i = 0; i < length; i++) {
		if (text[i] < ' ' || text[i] > '~' || text[i] == '"' || text[i] == '\\')
			return false;
		out[i + 1] = text[i];
	}
	out[0] = out[length + 1] = '"';
	writer->used += length + 2;
	return true;
}

static int
put_bytes(const char *bytes, size_t length, void *writer)
{
	for (size_t i = 0; i < length; i++)
		put(writer, bytes[i]);
	return 0;
}

static void
leave_to_jansson(struct writer *writer, const json_t *json)
{
	writer->failed |=
		json_dump_callback(json, put_bytes, writer, writer->flags | JSON_ENCODE_ANY) < 0;
}

static void
put_key(struct writer *writer, const char *key)
{
	if (!put_plain_text(writer, key, strlen(key))) {
		json_t *text = json_string_nocheck(key);

		leave_to_jansson(writer, text);
		json_decref(text);
	}
	put(writer, ':');
}

static void
put_integer(struct writer *writer, json_int_t value)
{
	char digits[20];
	size_t count = 0;

	put_bytes("-", value < 0, writer);
	do {
		digits[count++] = (char)('0' + ABS(value % 10));
	} while ((value /= 10) != 0);
	while (count > 0)
		put(writer, digits[--count]);
}

static void
put_value(struct writer *writer, const json_t *json)
{
	const json_t *member;
	const char *key;
	size_t count = 0;

	if (json_is_object(json)) {
		put(writer, '{');
		json_object_foreach((json_t *)json, key, member) {
			put_bytes(",", count++ > 0, writer);
			put_key(writer, key);
			put_value(writer, member);
		}
		put(writer, '}');
	} else if (json_is_array(json)) {
		put(writer, '[');
		json_array_foreach(json, count, member) {
			put_bytes(",", count > 0, writer);
			put_value(writer, member);
		}
		put(writer, ']');
	} else if (json_is_integer(json)) {
		put_integer(writer, json_integer_value(json));
	} else if (json_is_null(json)) {
		put_bytes("null", strlen("null"), writer);
	} else if (!json_is_string(json) ||
		   !put_plain_text(writer, json_string_value(json), json_string_length(json))) {
		leave_to_jansson(writer, json);
	}
}

bool
json_append(GString *out, const json_t *json, size_t flags)
{
	struct writer writer = {.out = out, .flags = flags};

	put_value(&writer, json);
	flush(&writer);
	return !writer.failed;
}

void
reply_attach_members(json_t *reply, const GString *text)
{
	json_object_set_new(reply, ATTACHED_KEY, json_stringn_nocheck(text->str, text->len));
}

bool
reply_append(GString *out, const json_t *reply, size_t flags)
{
	const json_t *attached = json_object_get(reply, ATTACHED_KEY);
	json_auto_t *rest = NULL;

	if (!json_is_string(attached))
		return json_append(out, reply, flags);
	rest = json_copy((json_t *)reply);
	json_object_del(rest, ATTACHED_KEY);
	if (!json_append(out, rest, flags))
		return false;
	out->str[out->len - 1] = ',';
	g_string_append_len(out, json_string_value(attached), (gssize)json_string_length(attached));
	g_string_append_c(out, '}');
	return true;
}
