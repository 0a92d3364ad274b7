/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/request.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const json_t *
given_field(const json_t *request, const char *key)
{
	const json_t *field = json_object_get(request, key);

	return json_is_null(field) ? NULL : field;
}

int
request_flag(const json_t *request, const char *key, bool *value, struct error *err)
{
	const json_t *field = given_field(request, key);

	if (field == NULL)
		return 0;
	if (!json_is_boolean(field))
		return error_set(err, EINVAL, "\"%s\" must be true or false", key);
	*value = json_is_true(field);
	return 0;
}

int
request_integer(const json_t *request, const char *key, int64_t least, int64_t most, int64_t *value,
		struct error *err)
{
	const json_t *field = given_field(request, key);
	double real = json_real_value(field);
	/* Many languages write 1.5 * 1000 as 1500.0. */
	bool is_whole_real = json_is_real(field) && real == floor(real) && fabs(real) <= 0x1p53;
	int64_t number = is_whole_real ? (int64_t)real : json_integer_value(field);

	if (field == NULL)
		return 0;
	if (!(is_whole_real || json_is_integer(field)) || number < least || number > most)
		return error_set(err, EINVAL,
				 "\"%s\" must be a whole number from %" PRId64 " to %" PRId64, key,
				 least, most);
	*value = number;
	return 0;
}

int
request_text(const json_t *request, const char *key, size_t size, const char **value,
	     struct error *err)
{
	const json_t *field = given_field(request, key);

	if (field == NULL)
		return 0;
	if (json_string_length(field) == 0 || json_string_length(field) >= size)
		return error_set(err, EINVAL, "\"%s\" must be text of 1 to %zu bytes", key,
				 size - 1);
	*value = json_string_value(field);
	return 0;
}

int
request_choice(const json_t *request, const char *key, const char *const *choices, int *value,
	       struct error *err)
{
	const json_t *field = given_field(request, key);

	if (field == NULL)
		return 0;
	for (int i = 0; json_is_string(field) && choices[i] != NULL; i++) {
		if (strcmp(json_string_value(field), choices[i]) == 0) {
			*value = i;
			return 0;
		}
	}
	error_set(err, EINVAL, "\"%s\" must be \"%s\"", key, choices[0]);
	for (int i = 1; choices[i] != NULL; i++)
		error_set(err, EINVAL, "%s%s \"%s\"", err->text,
			  choices[i + 1] != NULL ? "," : " or", choices[i]);
	return -EINVAL;
}

json_t *
reply_success(void)
{
	return json_pack("{ss}", "status", "success");
}

json_t *
reply_error(const char *code, const char *format, ...)
{
	struct error said;
	va_list arguments;
	json_t *text;

	va_start(arguments, format);
	vsnprintf(said.text, sizeof(said.text), format, arguments);
	va_end(arguments);
	text = json_string(said.text);
	if (text == NULL) {
		/* A quotation was cut within a character, or a path is not UTF-8. */
		for (char *byte = said.text; *byte != '\0'; byte++)
			if ((unsigned char)*byte > 0x7f)
				*byte = '?';
		text = json_string(said.text);
	}
	return json_pack("{ss ss so}", "status", "error", "code", code, "error", text);
}

json_t *
reply_bad_request(const struct error *err)
{
	return reply_error("bad_request", "%s", err->text);
}

bool
reply_is_error(const json_t *reply)
{
	const char *status = json_string_value(json_object_get(reply, "status"));

	return status == NULL || strcmp(status, "error") == 0;
}
