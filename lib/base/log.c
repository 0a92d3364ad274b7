/* SPDX-License-Identifier: BSD-3-Clause */
#include "log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_ulong unwritten;

void
log_defuse(char *text)
{
	for (unsigned char *at = (unsigned char *)text; *at != '\0'; at++) {
		/* Terminals also obey U+0080 to U+009F. */
		if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f)
			at[0] = at[1] = '?';
		else if (iscntrl(*at))
			*at = '?';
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
