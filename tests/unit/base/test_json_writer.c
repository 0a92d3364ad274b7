/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <stdio.h>

#include "base/json_writer.h"

#define FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(15))

static int
to_stream(const char *bytes, size_t length, void *stream)
{
	return fwrite(bytes, 1, length, stream) == length ? 0 : -1;
}

Test(json_writer, gives_the_bytes_that_jansson_gives)
{
	json_t *mixed = json_loads("{\"a\\\"\\u00e9\": [1, -0.1, 2e300, true, false, null, {}, []],"
				   "\"\": [\"\", \"a/b\\u007f\", \"a\\\\\", \"a\\n\\u0000\"]}",
				   JSON_ALLOW_NUL, NULL);
	json_t *all = json_array();
	char *written;
	size_t length;
	FILE *stream = open_memstream(&written, &length);

	cr_assert_not_null(mixed);
	/* Texts that end before, at and after the end of a block. */
	for (int width = 3950; width < 4200; width++) {
		json_array_append(all, mixed);
		json_array_append_new(all, json_sprintf("%*s", width, "x"));
	}

	char *expected = json_dumps(all, FLAGS);

	cr_expect_eq(json_write(all, to_stream, stream, FLAGS), 0);
	fflush(stream);
	cr_expect(strcmp(written, expected) == 0);
	json_array_append_new(all, json_string_nocheck("\xff"));
	cr_expect_eq(json_write(all, to_stream, stream, FLAGS), -1);
	fclose(stream);
	free(written);
	free(expected);
	json_decref(all);
	json_decref(mixed);
}
