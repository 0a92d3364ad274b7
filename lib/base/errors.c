/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int
error_format(struct error *err, int code, int with_reason, const char *format, ...)
{
	struct error fresh;
	va_list args;

	va_start(args, format);
	vsnprintf(fresh.text, sizeof(fresh.text), format, args);
	va_end(args);
	if (with_reason) {
		size_t used = strlen(fresh.text);

		snprintf(fresh.text + used, sizeof(fresh.text) - used, ": %s", strerror(code));
	}
	*err = fresh;
	return code;
}
