/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"

#include <glib.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static atomic_ulong unwritten;

void
log_defuse(char *text)
{
	size_t bytes;

	for (char *at = text; *at != '\0'; at += bytes) {
		gunichar code = g_utf8_get_char_validated(at, -1);
		bool valid = g_unichar_validate(code);

		bytes = valid ? g_unichar_to_utf8(code, NULL) : 1;
		/* Terminals also obey 0x80 to 0x9f, as characters and as lone bytes. */
		if (g_unichar_iscntrl(valid ? code : (unsigned char)*at))
			memset(at, '?', bytes);
	}
}

void
log_line(const char *level, const char *format, ...)
{
	char line[2 * sizeof(struct error)]; /* an error, and what its caller adds */
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	log_defuse(line);
	if (fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, level, line) < 0)
		unwritten++;
}

unsigned long
log_take_unwritten(void)
{
	return atomic_exchange(&unwritten, 0);
}

enum exit_status
log_failure(int rc, const struct error *err)
{
	log_error("%s", err->text);
	return rc == -EINVAL ? EXIT_BAD_INPUT : EXIT_FAILED;
}
