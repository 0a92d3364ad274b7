/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/reply.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/phrase.h"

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

	va_start(arguments, format);
	vsnprintf(said.text, sizeof(said.text), format, arguments);
	va_end(arguments);
	return json_pack("{ss ss so}", "status", "error", "code", code, "error",
			 phrase("%s", said.text));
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
