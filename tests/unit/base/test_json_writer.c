/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/json_writer.h"

#define FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(15))

Test(json_writer, gives_the_bytes_that_jansson_gives)
{
	json_t *mixed = json_loads("{\"a\\\"\\u00e9\": [1, 0, -9223372036854775808, -0.1, 2e300, "
				   "true, false, null, {}, []],"
				   "\"\": [\"\", \"a/b\\u007f\", \"a\\\\\", \"a\\n\\u0000\"]}",
				   JSON_ALLOW_NUL, NULL);
	json_t *all = json_array();
	g_autoptr(GString) written = g_string_new(NULL);

	cr_assert_not_null(mixed);
	/* Texts that end before, at and after the end of a block. */
	for (int width = 3950; width < 4200; width++) {
		json_array_append(all, mixed);
		json_array_append_new(all, json_sprintf("%*s", width, "x"));
	}

	char *expected = json_dumps(all, FLAGS);

	cr_expect(json_append(written, all, FLAGS));
	cr_expect(strcmp(written->str, expected) == 0);
	json_array_append_new(all, json_string_nocheck("\xff"));
	cr_expect_not(json_append(written, all, FLAGS));
	free(expected);
	json_decref(all);
	json_decref(mixed);
}

Test(json_writer, splices_in_the_members_that_are_attached_to_a_reply)
{
	g_autoptr(GString) members = g_string_new("\"hosts\":[1]"), out = g_string_new(NULL);
	json_auto_t *reply = json_pack("{si}", "a", 1);

	reply_attach_members(reply, members);
	json_object_set_new(reply, "id", json_integer(2));
	cr_assert(reply_append(out, reply, FLAGS));
	cr_assert_str_eq(out->str, "{\"a\":1,\"id\":2,\"hosts\":[1]}");
}
