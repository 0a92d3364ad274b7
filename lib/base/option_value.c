/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/option_value.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/nanotime.h"

static int
check_range(const struct field *def, double value, struct error *err)
{
	if (def->least == def->most || (value >= def->least && value <= def->most))
		return 0;
	if (def->type == FIELD_DURATION)
		return error_set(err, EINVAL, "%s is out of range: give %s to %s",
				 duration_text(value).text, duration_text(def->least).text,
				 duration_text(def->most).text);
	return error_set(err, EINVAL, "%.15g is out of range: give %.15g to %.15g", value,
			 def->least, def->most);
}

/* The factor that "", "K", "MB" or "GiB" stands for, or 0. */
static double
byte_multiple(const char *suffix)
{
	static const char *const names[][3] = {
		{"", "B", ""}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};

	for (size_t power = 0; power < ARRAY_SIZE(names); power++)
		for (size_t form = 0; form < ARRAY_SIZE(names[0]); form++)
			if (strcasecmp(suffix, names[power][form]) == 0)
				return pow(1024, power);
	return 0;
}

static int
read_number(const struct field *def, const char *text, void *field, struct error *err)
{
	char *end;
	double value = strtod(text, &end);
	const char *suffix = end + strspn(end, " ");
	double multiple = def->type == FIELD_BYTES ? byte_multiple(suffix) : *suffix == '\0';

	value *= multiple;
	if (end == text || multiple == 0 || !isfinite(value))
		return error_set(err, EINVAL, "\"%.40s\" is not %s", text,
				 def->type == FIELD_BYTES ? "a size such as 64M" : "a number");
	if (def->type == FIELD_REAL)
		*(double *)field = value;
	else if (value == floor(value) && fabs(value) <= 0x1p53)
		*(int64_t *)field = value;
	else
		return error_set(err, EINVAL, "\"%.40s\" is not a whole number below 2^53", text);
	return check_range(def, value, err);
}

static int
read_choice(const char *const *choices, const char *text, int *index, struct error *err)
{
	for (*index = 0; choices[*index] != NULL; (*index)++)
		if (strcasecmp(text, choices[*index]) == 0)
			return 0;
	error_set(err, EINVAL, "\"%.40s\" is not a choice: give %s", text, choices[0]);
	for (int i = 1; choices[i] != NULL; i++)
		error_set(err, EINVAL, "%s%s %s", err->text, choices[i + 1] != NULL ? "," : " or",
			  choices[i]);
	return -EINVAL;
}

static int
read_text(const struct field *def, const char *text, void *field, struct error *err)
{
	static const char *const truths[] = {"false", "true", NULL};
	int rc, truth;

	switch (def->type) {
	case FIELD_FLAG:
		rc = read_choice(truths, text, &truth, err);
		*(bool *)field = truth == 1;
		return rc;
	case FIELD_CHOICE:
		return read_choice(def->choices, text, field, err);
	case FIELD_DURATION:
		if (def->may_be_auto && strcasecmp(text, "auto") == 0) {
			*(int64_t *)field = OPTION_AUTO;
			return 0;
		}
		rc = duration_parse(text, field, err);
		return rc < 0 ? rc : check_range(def, *(int64_t *)field, err);
	default:
		return read_number(def, text, field, err);
	}
}

int
option_value_read(const struct field *def, json_t *value, void *field, struct error *err)
{
	char scalar[32];
	size_t length;

	if (def->type == FIELD_LIST) {
		*(json_t **)field = value;
		return 0;
	}
	if (def->type == FIELD_TEXT || def->type == FIELD_NAMES) {
		*(const char **)field = json_string_value(value);
		if (!json_is_string(value))
			return error_set(err, EINVAL, "write the value as text in double quotes");
		return json_string_length(value) > 0 ? 0 : error_set(err, EINVAL, "it is empty");
	}
	if (json_is_string(value))
		return read_text(def, json_string_value(value), field, err);
	if (json_is_array(value) || json_is_object(value))
		return error_set(err, EINVAL, "it takes a single value, not a list or an object");
	length = json_dumpb(value, scalar, sizeof(scalar) - 1, JSON_ENCODE_ANY);
	scalar[MIN(length, sizeof(scalar) - 1)] = '\0';
	return read_text(def, scalar, field, err);
}

json_t *
option_value_write(const struct field *def, const void *field)
{
	json_t *value;

	if (def->type == FIELD_DURATION) {
		int64_t ns = *(const int64_t *)field;

		return json_string(def->may_be_auto && ns == OPTION_AUTO ? "auto"
									 : duration_text(ns).text);
	}
	if (def->is_pointer)
		return json_string(*(const char *const *)field);
	value = field_write(def, field);
	return json_is_null(value) ? NULL : value;
}
