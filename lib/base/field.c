/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/field.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/field_access.h"
#include "base/phrase.h"
#include "base/vector.h"

#define ID_DIGITS 16
#define EXACT_REAL_MAX 0x1p53

json_t *
id_to_json(uint64_t id)
{
	return id != 0 ? json_sprintf("%016" PRIx64, id) : json_null();
}

uint64_t
id_from_text(const char *text)
{
	uint64_t id = 0;

	for (int i = 0; i < ID_DIGITS; i++) {
		if (!isxdigit((unsigned char)text[i]))
			return 0;
		id = id << 4 |
		     (text[i] <= '9' ? text[i] - '0' : (text[i] | ('a' - 'A')) - 'a' + 10);
	}
	return text[ID_DIGITS] == '\0' ? id : 0;
}

uint64_t
id_from_json(const json_t *json)
{
	return id_from_text(json_string_value(json) ?: "");
}

static int
read_integer(const struct field *field, const json_t *json, void *member, struct error *err)
{
	double real = json_real_value(json);
	/* Many languages write 1.5 * 1000 as 1500.0. */
	bool is_whole = json_is_real(json) && real == floor(real) && fabs(real) <= EXACT_REAL_MAX;
	int64_t value = is_whole ? (int64_t)real : json_integer_value(json);
	int64_t least, most;

	integer_range(field, &least, &most);
	if (!(is_whole || json_is_integer(json)) || value < least || value > most)
		return error_set(err, EINVAL,
				 "\"%s\" must be a whole number from %" PRId64 " to %" PRId64,
				 field->name, least, most);
	integer_store(member, field->bytes, value);
	return 0;
}

static int
read_rounded(const struct field *field, const json_t *json, int64_t *value, struct error *err)
{
	double real = json_real_value(json);

	if (!json_is_number(json))
		return error_set(err, EINVAL, "\"%s\" must be a number", field->name);
	if (fabs(real) > EXACT_REAL_MAX)
		return error_set(err, EINVAL,
				 "\"%s\" was rounded to %g, as JavaScript and older jq do; "
				 "use a copy that keeps 64-bit integers",
				 field->name, real);
	*value = json_integer_value(json);
	if (json_is_real(json))
		*value = field->type == FIELD_COUNT ? ceil(real) : round(real);
	if (*value > FIELD_INTEGER_MAX || *value < -FIELD_INTEGER_MAX)
		return error_set(err, EINVAL, "\"%s\" must be smaller than 2^62", field->name);
	if (*value < 0 && field->type == FIELD_COUNT)
		return error_set(err, EINVAL, "\"%s\" cannot be negative", field->name);
	return 0;
}

static int
read_real(const struct field *field, const json_t *json, double *value, struct error *err)
{
	double real = json_number_value(json);

	if (is_bounded(field) &&
	    !(json_is_number(json) && real >= field->least && real <= field->most))
		return error_set(err, EINVAL, "\"%s\" must be a number from %.15g to %.15g",
				 field->name, field->least, field->most);
	if (!json_is_number(json))
		return error_set(err, EINVAL, "\"%s\" must be a number", field->name);
	*value = real;
	return 0;
}

static int
read_choice(const struct field *field, const json_t *json, void *member, struct error *err)
{
	const char *const *choices = field->choices;

	for (int i = 0; json_is_string(json) && choices[i] != NULL; i++) {
		if (strcmp(json_string_value(json), choices[i]) == 0) {
			integer_store(member, field->bytes, i);
			return 0;
		}
	}
	error_set(err, EINVAL, "\"%s\" must be \"%s\"", field->name, choices[0]);
	for (int i = 1; choices[i] != NULL; i++)
		error_set(err, EINVAL, "%s%s \"%s\"", err->text,
			  choices[i + 1] != NULL ? "," : " or", choices[i]);
	return -EINVAL;
}

static int
read_text(const struct field *field, const json_t *json, void *member, struct error *err)
{
	size_t length = json_string_length(json);
	size_t most = text_most(field);

	if (!json_is_string(json) || length < field->least || length > most) {
		if (most == SIZE_MAX)
			return error_set(err, EINVAL, "\"%s\" must be text", field->name);
		return error_set(err, EINVAL, "\"%s\" must be text of %s %zu bytes", field->name,
				 field->least > 0 ? "1 to" : "at most", most);
	}
	if (field->is_pointer)
		*(const char **)member = json_string_value(json);
	else
		memcpy(member, json_string_value(json), length + 1);
	return 0;
}

static int
read_object(const struct field *field, const json_t *json, void *member, struct error *err)
{
	if (!json_is_object(json))
		return error_set(err, EINVAL, "in \"%s\", an object is needed", field->name);
	if (fields_read(json, field->table, member, err) < 0)
		return error_set(err, EINVAL, "in \"%s\", %s", field->name, err->text);
	return 0;
}

static int
read_array(const struct field *field, const json_t *json, void *member, struct error *err)
{
	size_t most = array_most(field);
	struct field plain = *field->table;
	size_t count = 0;
	int rc = 0;

	if (!json_is_array(json))
		return error_set(err, EINVAL, "\"%s\" must be an array", field->name);
	if (json_array_size(json) > most)
		return error_set(err, EINVAL, "\"%s\" can have at most %zu entries", field->name,
				 most);
	plain.name = field->name;
	while (rc == 0 && count < json_array_size(json)) {
		const json_t *item = json_array_get(json, count);
		void *element = field->is_pointer
					? vector_append(member, &count, field->element_bytes)
					: array_element(field, member, count++);

		rc = is_of_plain_values(field) ? field_read(&plain, item, element, err)
					       : read_object(field, item, element, err);
	}
	if (rc < 0 && is_of_plain_values(field) && plain.type != FIELD_CUSTOM)
		error_set(err, EINVAL, "each entry of %s", err->text);
	array_set_count(field, member, count);
	return rc;
}

int
field_read(const struct field *field, const json_t *json, void *member, struct error *err)
{
	switch (field->type) {
	case FIELD_FLAG:
		if (!json_is_boolean(json))
			return error_set(err, EINVAL, "\"%s\" must be true or false", field->name);
		*(bool *)member = json_is_true(json);
		return 0;
	case FIELD_INTEGER:
		return read_integer(field, json, member, err);
	case FIELD_ROUNDED:
	case FIELD_COUNT:
		assert(field->bytes == sizeof(int64_t));
		return read_rounded(field, json, member, err);
	case FIELD_REAL:
		return read_real(field, json, member, err);
	case FIELD_CHOICE:
		return read_choice(field, json, member, err);
	case FIELD_ID:
		if ((*(uint64_t *)member = id_from_json(json)) == 0)
			return error_set(err, EINVAL, "\"%s\" must be 16 hex digits, not all 0",
					 field->name);
		return 0;
	case FIELD_TEXT:
		return read_text(field, json, member, err);
	case FIELD_OBJECT:
		return read_object(field, json, member, err);
	case FIELD_ARRAY:
		return read_array(field, json, member, err);
	case FIELD_CUSTOM:
		return field->codec->read(field, json, member, err);
	default:
		assert(field->type == FIELD_JSON);
		*(const json_t **)member = json;
		return 0;
	}
}

int
fields_read(const json_t *object, const struct field *table, void *values, struct error *err)
{
	int rc = 0;

	for (const struct field *field = table; rc == 0 && !field_ends_table(field); field++) {
		const json_t *json = json_object_get(object, field->name);
		void *member = (char *)values + field->offset;

		if (field->type == FIELD_TABLE) {
			rc = fields_read(object, field->table, member, err);
		} else if (json != NULL && !json_is_null(json)) {
			rc = field_read(field, json, member, err);
			if (field->has_known)
				*((bool *)values + field->known_offset) = true;
		} else if (field->required) {
			rc = error_set(err, EINVAL, "\"%s\" is missing", field->name);
		} else if (field->unset == UNSET_NEGATIVE) {
			integer_store(member, field->bytes, -1);
		}
	}
	return rc;
}

bool
fields_have(const struct field *table, const char *name)
{
	for (const struct field *field = table; !field_ends_table(field); field++)
		if (field->type == FIELD_TABLE ? fields_have(field->table, name)
					       : strcmp(field->name, name) == 0)
			return true;
	return false;
}

void
fields_free(const struct field *table, void *values)
{
	for (const struct field *field = table; !field_ends_table(field); field++) {
		void *member = (char *)values + field->offset;

		if (field->type == FIELD_TABLE || field->type == FIELD_OBJECT)
			fields_free(field->table, member);
		if (field->type != FIELD_ARRAY)
			continue;
		for (size_t i = 0; i < array_count(field, member); i++)
			fields_free(field->table, array_element(field, member, i));
		if (field->is_pointer)
			g_free(*(void **)member);
	}
}

json_t *
field_write(const struct field *field, const void *member)
{
	const char *text;
	json_t *array;
	int64_t index;

	switch (field->type) {
	case FIELD_FLAG:
		return json_boolean(*(const bool *)member);
	case FIELD_REAL:
		/* The sum turns -0 into 0. */
		return json_real(*(const double *)member + 0.0) ?: json_null();
	case FIELD_CHOICE:
		index = integer_load(member, field->bytes, field->is_unsigned);
		return index >= 0 ? json_string(field->choices[index]) : json_null();
	case FIELD_ID:
		return id_to_json(*(const uint64_t *)member);
	case FIELD_TEXT:
	case FIELD_NAMES:
		text = field->is_pointer ? *(const char *const *)member : member;
		return (text != NULL && text[0] != '\0' ? json_string(text) : NULL)
			       ?: text_or_null(text);
	case FIELD_JSON:
		return json_incref(*(json_t *const *)member) ?: json_null();
	case FIELD_LIST:
		return json_deep_copy(*(json_t *const *)member) ?: json_null();
	case FIELD_OBJECT:
		return fields_to_json(field->table, member);
	case FIELD_ARRAY:
		array = json_array();
		for (size_t i = 0; i < array_count(field, member); i++) {
			const void *element = array_element(field, member, i);

			json_array_append_new(array,
					      is_of_plain_values(field)
						      ? field_write(field->table, element)
						      : fields_to_json(field->table, element));
		}
		return array;
	case FIELD_CUSTOM:
		return field->codec->write(member);
	default:
		return json_integer(integer_load(member, field->bytes, field->is_unsigned));
	}
}

static bool
is_empty(const struct field *field, const void *member, const json_t *json)
{
	if (field->type == FIELD_CHOICE)
		return integer_load(member, field->bytes, field->is_unsigned) <= 0;
	return json_is_null(json) || json_is_false(json) ||
	       (json_is_number(json) && json_number_value(json) == 0) ||
	       (json_is_array(json) && json_array_size(json) == 0);
}

json_t *
fields_write(json_t *object, const struct field *table, const void *values)
{
	for (const struct field *field = table; !field_ends_table(field); field++) {
		const void *member = (const char *)values + field->offset;
		bool known = !field->has_known || *((const bool *)values + field->known_offset);
		bool omits = field->unset == UNSET_OMITTED ||
			     (field->type == FIELD_ID && field->unset == UNSET_NEVER);
		json_t *json;

		if (field->type == FIELD_TABLE) {
			fields_write(object, field->table, member);
			continue;
		}
		json = known ? field_write(field, member) : json_null();
		if (field->unset == UNSET_NEGATIVE)
			known &= json_integer_value(json) >= 0;
		else if (!field->has_known && (omits || field->unset == UNSET_NULL))
			known = !is_empty(field, member, json);
		if (!known) {
			json_decref(json);
			json = omits ? NULL : json_null();
		}
		if (json != NULL)
			json_object_set_new_nocheck(object, field->name, json);
	}
	return object;
}
