/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "render/matrix_view.h"
#include "render/status_view.h"
#include "render/table.h"

static const char *
shown(void (*print)(FILE *, const json_t *), const char *json)
{
	static char text[4096];
	FILE *out = fmemopen(text, sizeof(text), "w");
	json_t *reply = json_loads(json, 0, NULL);

	cr_assert_not_null(reply);
	print(out, reply);
	fclose(out);
	json_decref(reply);
	return text;
}

#define EXPECT_IN(text, part) cr_assert_not_null(strstr(text, part), "no \"%s\" in %s", part, text)

Test(views, a_bound_is_rounded_up_and_no_further_than_its_last_digit)
{
	for (int64_t ns = 1; ns < 10000000000000; ns += ns / 997 + 1) {
		struct cell_text cell = cell_bound(ns);
		char *unit;
		double read_ns = strtod(cell.text, &unit);

		read_ns *= unit[1] == 'n' ? 1 : unit[1] == 'u' ? 1e3 : unit[1] == 'm' ? 1e6 : 1e9;
		cr_assert(read_ns + 0.01 >= ns && read_ns <= 1.01 * ns, "%ld: %s", ns, cell.text);
	}
	cr_assert_str_eq(cell_bound(1230).text, "1.23 us");
	cr_assert_str_eq(cell_bound(999001).text, "1.00 ms");
}

Test(views, intervals_hold_their_bounds)
{
	const char *text =
		shown(status_print,
		      "{\"telemetry\": {\"time\": {\"cluster_ns\": 1800000000000001231,"
		      " \"earliest_ns\": 1800000000000000000, \"latest_ns\": 1800000000000011232},"
		      " \"clocks\": [{\"offset_ns\": 100, \"offset_lo_ns\": 0, \"offset_hi_ns\": "
		      "2101}]}}");

	EXPECT_IN(text, "-1.24 us +10.1 us");
	EXPECT_IN(text, "100  2.01 us");
}

static void
print_every_pair(FILE *out, const json_t *matrix)
{
	matrix_print(out, matrix, true);
}

Test(views, a_one_way_delay_is_as_exact_as_its_uncertainty)
{
	const char *text =
		shown(print_every_pair, "{\"ports\": [{}], \"cells\": [{\"state\": \"slow\","
					" \"one_way_ns\": 5004321, \"one_way_doubt_ns\": 2001}]}");

	EXPECT_IN(text, "5004321  2.01 us");
}

Test(views, a_large_matrix_counts_its_ports_pairs_of_low_bandwidth)
{
	g_autoptr(GString) json = g_string_new("{\"bandwidth\": {}, \"ports\": [");

	for (int host = 0; host < 100; host++)
		g_string_append_printf(json, "%s{\"node\": \"n%d\"}", host > 0 ? "," : "", host);
	g_string_append(json, "], \"cells\": [{\"src\": \"n1\", \"dst\": \"n2\","
			      " \"state\": \"low_bandwidth\"}]}");
	EXPECT_IN(shown(print_every_pair, json->str), "   0              1\nn2 ");
}

Test(views, another_nodes_text_stays_text)
{
	const char *text = shown(
		status_print,
		"{\"telemetry\": {\"node\": \"a\\u001b[2J\", \"time\": {\"reason\": \"b\\nc\"},"
		" \"complaints\": {\"d\\r\": 7}, \"ports\": [{\"port\": \"e\\u001b\","
		" \"health\": \"degraded\", \"health_reason\": \"f\\ng\"}]}}");

	cr_assert_null(strpbrk(text, "\033\r"), "%s", text);
	EXPECT_IN(text, "(b?c)");
	EXPECT_IN(text, "e? is degraded: f?g");
}
