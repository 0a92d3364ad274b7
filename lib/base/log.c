/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static atomic_ulong unwritten;

/* Of the UTF-8 character that starts here, or 1 if none does. */
static size_t
character_bytes(const unsigned char *at)
{
	size_t bytes = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
	json_t *character = NULL;

	if (*at >= 0xc0)
		character = json_stringn((const char *)at, strnlen((const char *)at, bytes));
	bytes = json_string_length(character) ?: 1;
	json_decref(character);
	return bytes;
}

void
log_defuse(char *text)
{
	size_t bytes;

	for (unsigned char *at = (unsigned char *)text; *at != '\0'; at += bytes) {
		bytes = character_bytes(at);

		/* Terminals also obey 0x80 to 0x9f, as characters and as lone bytes. */
		unsigned char code = bytes == 2 && *at == 0xc2 ? at[1] : *at;

		if (code < ' ' || (code >= 0x7f && code <= 0x9f))
			memset(at, '?', bytes);
	}
}

void
log_line(const char *level, const char *format, ...)
{
	char line[1024];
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
