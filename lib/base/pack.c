/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/pack.h"

#include <assert.h>
#include <endian.h>
#include <math.h>
#include <string.h>

#include "base/field_access.h"
#include "base/vector.h"

#define VARINT_BYTES_MAX 10

static void
put_integer(GString *out, int64_t value)
{
	uint64_t rest = (uint64_t)value << 1 ^ (uint64_t)(value >> 63);

	for (; rest >= 0x80; rest >>= 7)
		g_string_append_c(out, rest | 0x80);
	g_string_append_c(out, rest);
}

static void
put_blob(GString *out, const void *start, size_t bytes)
{
	put_integer(out, bytes);
	if (bytes > 0)
		g_string_append_len(out, start, bytes);
}

static void put_fields(GString *out, const struct field *table, const void *values);

static void
put_field(GString *out, const struct field *field, const void *member)
{
	const struct blob *blob = member;
	const char *text;
	uint64_t word;

	switch (field->type) {
	case FIELD_ID:
	case FIELD_REAL:
		memcpy(&word, member, sizeof(word));
		word = htole64(word);
		g_string_append_len(out, (const char *)&word, sizeof(word));
		break;
	case FIELD_TEXT:
		/* With its terminator, so that the reader can borrow it. */
		text = (field->is_pointer ? *(const char *const *)member : member) ?: "";
		put_blob(out, text, text[0] != '\0' ? strlen(text) + 1 : 0);
		break;
	case FIELD_BLOB:
		put_blob(out, blob->start, blob->bytes);
		break;
	case FIELD_TABLE:
	case FIELD_OBJECT:
		put_fields(out, field->table, member);
		break;
	case FIELD_ARRAY:
		put_integer(out, array_count(field, member));
		for (size_t i = 0; i < array_count(field, member); i++)
			put_fields(out, field->table, array_element(field, member, i));
		break;
	default:
		assert(field->type <= FIELD_CHOICE);
		put_integer(out, integer_load(member, field->bytes, field->is_unsigned));
	}
}

static void
put_fields(GString *out, const struct field *table, const void *values)
{
	for (const struct field *field = table; !field_ends_table(field); field++) {
		bool known = !field->has_known || *((const bool *)values + field->known_offset);

		if (field->has_known)
			put_integer(out, known);
		if (known)
			put_field(out, field, (const char *)values + field->offset);
	}
}

GBytes *
fields_pack(const struct field *table, const void *values)
{
	GString *out = g_string_sized_new(255);

	put_fields(out, table, values);
	return g_string_free_to_bytes(out);
}

static bool
take_bytes(struct blob *in, size_t bytes, struct blob *taken)
{
	if (bytes > in->bytes)
		return false;
	*taken = (struct blob){in->start, bytes};
	*in = (struct blob){in->start + bytes, in->bytes - bytes};
	return true;
}

static bool
take_integer(struct blob *in, int64_t least, int64_t most, int64_t *value)
{
	uint64_t bits = 0;

	for (size_t i = 0; i < MIN(in->bytes, VARINT_BYTES_MAX); i++) {
		bits |= (uint64_t)(in->start[i] & 0x7f) << 7 * i;
		if (in->start[i] < 0x80) {
			*in = (struct blob){in->start + i + 1, in->bytes - i - 1};
			*value = (int64_t)(bits >> 1) ^ -(int64_t)(bits & 1);
			return *value >= least && *value <= most;
		}
	}
	return false;
}

static bool
take_blob(struct blob *in, struct blob *blob)
{
	int64_t bytes;

	return take_integer(in, 0, INT64_MAX, &bytes) && take_bytes(in, bytes, blob);
}

static bool
take_word(struct blob *in, const struct field *field, void *member)
{
	struct blob taken;
	uint64_t word;
	double real;

	if (!take_bytes(in, sizeof(word), &taken))
		return false;
	memcpy(&word, taken.start, sizeof(word));
	word = le64toh(word);
	memcpy(member, &word, sizeof(word));
	memcpy(&real, &word, sizeof(real));
	if (field->type == FIELD_ID)
		return word != 0 || !field->required;
	if (isnan(real))
		return !field->required;
	return is_bounded(field) ? real >= field->least && real <= field->most : isfinite(real);
}

static bool
take_text(struct blob *in, const struct field *field, void *member)
{
	struct blob text;

	if (!take_blob(in, &text))
		return false;
	if (text.bytes == 0)
		return !field->required;
	if (text.bytes == 1 || text.bytes - 1 > text_most(field) ||
	    text.start[text.bytes - 1] != '\0' ||
	    !g_utf8_validate_len((const char *)text.start, text.bytes - 1, NULL))
		return false;
	if (field->is_pointer)
		*(const char **)member = (const char *)text.start;
	else
		memcpy(member, text.start, text.bytes);
	return true;
}

static bool take_fields(struct blob *in, const struct field *table, void *values);

/* The vector grows with what has been read, so a false count takes no memory. */
static bool
take_array(struct blob *in, const struct field *field, void *member)
{
	size_t count = 0;
	int64_t stated;
	bool valid = take_integer(in, 0, MIN(array_most(field), in->bytes), &stated);

	while (valid && count < (size_t)stated)
		valid = take_fields(in, field->table,
				    field->is_pointer
					    ? vector_append(member, &count, field->element_bytes)
					    : array_element(field, member, count++));
	array_set_count(field, member, count);
	return valid;
}

static bool
take_field(struct blob *in, const struct field *field, void *member)
{
	int64_t least = 0, most = FIELD_INTEGER_MAX, value;

	switch (field->type) {
	case FIELD_ID:
	case FIELD_REAL:
		return take_word(in, field, member);
	case FIELD_TEXT:
		return take_text(in, field, member);
	case FIELD_BLOB:
		return take_blob(in, member);
	case FIELD_TABLE:
	case FIELD_OBJECT:
		return take_fields(in, field->table, member);
	case FIELD_ARRAY:
		return take_array(in, field, member);
	case FIELD_FLAG:
		most = 1;
		break;
	case FIELD_CHOICE:
		most = (int64_t)g_strv_length((char **)field->choices) - 1;
		break;
	case FIELD_ROUNDED:
		least = -most;
		break;
	case FIELD_COUNT:
		break;
	default:
		assert(field->type == FIELD_INTEGER);
		integer_range(field, &least, &most);
	}
	if (!take_integer(in, field->unset == UNSET_NEGATIVE ? MIN(least, -1) : least, most,
			  &value))
		return false;
	integer_store(member, field->bytes, value);
	return true;
}

static bool
take_fields(struct blob *in, const struct field *table, void *values)
{
	for (const struct field *field = table; !field_ends_table(field); field++) {
		int64_t known = true;

		if (field->has_known) {
			if (!take_integer(in, 0, 1, &known))
				return false;
			*((bool *)values + field->known_offset) = known;
		}
		if (known && !take_field(in, field, (char *)values + field->offset))
			return false;
	}
	return true;
}

bool
fields_unpack(struct blob packed, const struct field *table, void *values)
{
	return take_fields(&packed, table, values) && packed.bytes == 0;
}

void
payload_set(json_t *message, struct blob payload)
{
	json_object_set_new_nocheck(
		message, "payload",
		json_stringn_nocheck((const char *)payload.start ?: "", payload.bytes));
}

struct blob
payload_of(const json_t *message)
{
	const json_t *payload = json_object_get(message, "payload");

	return (struct blob){(const uint8_t *)json_string_value(payload),
			     json_string_length(payload)};
}
