/* SPDX-License-Identifier: BSD-3-Clause */
#include "record/record_field.h"
#include "record/record_tables.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ID_DIGITS 16
#define DRIFT_STEPS_PER_PPB 1e3
#define EXACT_REAL_MAX 0x1p53

json_t *
record_id_to_json(uint64_t id)
{
	return id != 0 ? json_sprintf("%016" PRIx64, id) : json_null();
}

uint64_t
record_id_from_text(const char *text)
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
record_id_from_json(const json_t *json)
{
	return record_id_from_text(json_string_value(json) ?: "");
}

static bool
set(json_t *object, const char *name, json_t *value)
{
	return json_object_set_new_nocheck(object, name, value) == 0;
}

static json_t *
real_or_null(double value)
{
	return isfinite(value) ? json_real(value + 0.0) : json_null(); /* the sum turns -0 into 0 */
}

static json_t *
delays_to_json(const struct delay_summary *delays)
{
	json_t *object = delays->known ? json_object() : json_null();

	if (delays->known && !fields_write(object, delay_fields, delays)) {
		json_decref(object);
		return NULL;
	}
	return object;
}

static bool
field_write(json_t *object, const struct field *field, const void *value)
{
	const char *name = field->name;

	switch (field->kind) {
	case FIELD_TEXT:
		return set(object, name, *(const char *)value ? json_string(value) : json_null());
	case FIELD_ID:
		return *(const uint64_t *)value == 0 ||
		       set(object, name, record_id_to_json(*(const uint64_t *)value));
	case FIELD_FLAG:
		return !*(const bool *)value || set(object, name, json_true());
	case FIELD_NONZERO:
		return *(const int64_t *)value == 0 ||
		       set(object, name, json_integer(*(const int64_t *)value));
	case FIELD_INTEGER:
	case FIELD_COUNT:
		return set(object, name, json_integer(*(const int64_t *)value));
	case FIELD_REAL:
		return set(object, name, real_or_null(*(const double *)value));
	case FIELD_DELAYS:
		return set(object, name, delays_to_json(value));
	case FIELD_SOURCE:
		return set(object, name,
			   *(const uint8_t *)value != STAMP_NONE
				   ? json_string(stamp_source_names[*(const uint8_t *)value])
				   : json_null());
	}
	return false;
}

bool
fields_write(json_t *object, const struct field *table, const void *values)
{
	for (const struct field *field = table; field->name != NULL; field++)
		if (!field_write(object, field, (const char *)values + field->offset))
			return false;
	return true;
}

/* NULL if the member is absent or null. */
static const json_t *
member(const json_t *object, const char *name)
{
	const json_t *json = json_object_get(object, name);

	return json_is_null(json) ? NULL : json;
}

/* Other tools write fractions of a nanosecond, which `rounding` removes. */
static int
integer_read(const json_t *json, const char *name, double (*rounding)(double), int64_t *value,
	     struct error *err)
{
	if (!json_is_number(json))
		return error_set(err, EINVAL, "\"%s\" must be a number", name);
	if (json_is_real(json) && fabs(json_real_value(json)) > EXACT_REAL_MAX)
		return error_set(err, EINVAL,
				 "\"%s\" was rounded to %g, as JavaScript and older jq do; "
				 "use a copy that keeps 64-bit integers",
				 name, json_real_value(json));
	*value = json_is_real(json) ? (int64_t)rounding(json_real_value(json))
				    : json_integer_value(json);
	if (*value > FIELD_INTEGER_MAX || *value < -FIELD_INTEGER_MAX)
		return error_set(err, EINVAL, "\"%s\" must be smaller than 2^62", name);
	return 0;
}

static int
real_read(const json_t *json, const char *name, double *value, struct error *err)
{
	if (json != NULL && !json_is_number(json))
		return error_set(err, EINVAL, "\"%s\" must be a number", name);
	*value = json != NULL ? json_number_value(json) : NAN;
	return 0;
}

static int
text_read(const json_t *json, const struct field *field, char *text, struct error *err)
{
	if (!json_is_string(json) || json_string_length(json) >= field->bytes)
		return error_set(err, EINVAL, "\"%s\" must be a string of at most %zu bytes",
				 field->name, field->bytes - 1);
	memcpy(text, json_string_value(json), json_string_length(json) + 1);
	return 0;
}

uint8_t
stamp_source_from_text(const char *text)
{
	for (uint8_t source = 0; stamp_source_names[source] != NULL; source++)
		if (strcmp(text, stamp_source_names[source]) == 0)
			return source;
	return STAMP_NONE;
}

int
field_integer_read(const json_t *json, const char *name, int64_t *value, struct error *err)
{
	return integer_read(json, name, round, value, err);
}

static int
field_read(const json_t *json, const struct field *field, void *value, struct error *err)
{
	const char *name = field->name;
	int rc;

	switch (field->kind) {
	case FIELD_TEXT:
		return text_read(json, field, value, err);
	case FIELD_ID:
		*(uint64_t *)value = record_id_from_json(json);
		if (*(uint64_t *)value == 0)
			return error_set(err, EINVAL, "\"%s\" must be 16 hex digits, not all 0",
					 name);
		return 0;
	case FIELD_FLAG:
		if (!json_is_boolean(json))
			return error_set(err, EINVAL, "\"%s\" must be true or false", name);
		*(bool *)value = json_is_true(json);
		return 0;
	case FIELD_INTEGER:
		return integer_read(json, name, round, value, err);
	case FIELD_NONZERO:
	case FIELD_COUNT:
		rc = integer_read(json, name, ceil, value, err);
		if (rc == 0 && *(int64_t *)value < 0)
			return error_set(err, EINVAL, "\"%s\" cannot be negative", name);
		return rc;
	case FIELD_REAL:
		return real_read(json, name, value, err);
	case FIELD_DELAYS:
		((struct delay_summary *)value)->known = true;
		rc = fields_read(json, delay_fields, value, err);
		return rc < 0 ? error_set(err, EINVAL, "in \"%s\", %s", name, err->text) : 0;
	case FIELD_SOURCE:
		*(uint8_t *)value = stamp_source_from_text(json_string_value(json) ?: "");
		break;
	}
	return 0;
}

int
fields_read(const json_t *object, const struct field *table, void *values, struct error *err)
{
	for (const struct field *field = table; field->name != NULL; field++) {
		const json_t *json = member(object, field->name);
		int rc = 0;

		if (json != NULL)
			rc = field_read(json, field, (char *)values + field->offset, err);
		else if (field->required)
			rc = error_set(err, EINVAL, "\"%s\" is missing", field->name);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static json_t *
drift_to_json(double drift_ppb, double (*rounding)(double))
{
	double steps = drift_ppb * DRIFT_STEPS_PER_PPB;

	/* A value that was rounded before must stay as it is. */
	if (round(steps) / DRIFT_STEPS_PER_PPB == drift_ppb)
		return real_or_null(drift_ppb);
	return real_or_null(rounding(steps) / DRIFT_STEPS_PER_PPB);
}

bool
offset_fields_write(json_t *object, const struct offset *offset)
{
	static const struct offset unknown = {
		.drift_ppb = NAN, .drift_lo_ppb = NAN, .drift_hi_ppb = NAN};
	bool known = offset != NULL;

	if (!known)
		offset = &unknown;
	return set(object, "offset_ns", known ? json_integer(offset->ns) : json_null()) &&
	       set(object, "offset_lo_ns", known ? json_integer(offset->lo_ns) : json_null()) &&
	       set(object, "offset_hi_ns", known ? json_integer(offset->hi_ns) : json_null()) &&
	       set(object, "drift_ppb", drift_to_json(offset->drift_ppb, round)) &&
	       set(object, "drift_lo_ppb", drift_to_json(offset->drift_lo_ppb, floor)) &&
	       set(object, "drift_hi_ppb", drift_to_json(offset->drift_hi_ppb, ceil));
}

static int
drifts_read(const json_t *object, struct offset *offset, struct error *err)
{
	const char *const names[] = {"drift_ppb", "drift_lo_ppb", "drift_hi_ppb"};
	double *values[] = {&offset->drift_ppb, &offset->drift_lo_ppb, &offset->drift_hi_ppb};
	int rc = 0;

	for (size_t i = 0; i < ARRAY_SIZE(names) && rc == 0; i++)
		rc = real_read(member(object, names[i]), names[i], values[i], err);
	if (rc == 0 && offset->drift_lo_ppb > offset->drift_hi_ppb)
		return error_set(err, EINVAL, "\"drift_lo_ppb\" is above \"drift_hi_ppb\"");
	return rc;
}

int
offset_fields_read(const json_t *object, struct offset *offset, struct error *err)
{
	const json_t *ns = member(object, "offset_ns");
	const json_t *lo = member(object, "offset_lo_ns"), *hi = member(object, "offset_hi_ns");
	int rc;

	if (ns == NULL)
		return OFFSET_ABSENT;
	rc = drifts_read(object, offset, err);
	if (rc == 0)
		rc = integer_read(ns, "offset_ns", round, &offset->ns, err);
	if (rc == 0 && lo == NULL && hi == NULL) {
		offset->lo_ns = offset->hi_ns = offset->ns;
		return OFFSET_UNBOUNDED;
	}
	if (rc == 0)
		rc = integer_read(lo, "offset_lo_ns", floor, &offset->lo_ns, err);
	if (rc == 0)
		rc = integer_read(hi, "offset_hi_ns", ceil, &offset->hi_ns, err);
	if (rc == 0 && (offset->ns < offset->lo_ns || offset->ns > offset->hi_ns))
		rc = error_set(err, EINVAL,
			       "\"offset_ns\" must lie from \"offset_lo_ns\" to \"offset_hi_ns\"");
	return rc < 0 ? rc : OFFSET_BOUNDED;
}
