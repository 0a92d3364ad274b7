/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "base/local_clock.h"

struct reading {
	const char *text;
	int64_t ns;
};

Test(nanotime, durations_as_people_write_them)
{
	static const struct reading cases[] = {
		{"800us", 800000},  {"800 \u00b5s", 800000},
		{"1.5MS", 1500000}, {" -4s ", -4 * NS_PER_S},
		{"0", 0},           {"2min", 120 * NS_PER_S},
	};
	static const char *const refused[] = {"", "4", "1,5ms", "ms", "4s later", "nan s", "1e30s"};
	struct error err;
	int64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_assert_eq(duration_parse(cases[i].text, &ns, &err), 0, "%s", err.text);
		cr_expect_eq(ns, cases[i].ns, "%s", cases[i].text);
	}
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		cr_expect_eq(duration_parse(refused[i], &ns, &err), -EINVAL, "%s", refused[i]);
}

Test(nanotime, instants_as_people_write_them)
{
	const int64_t noon_ns = 1769860800 * NS_PER_S;
	const struct reading cases[] = {
		{"now", noon_ns},
		{"10m", noon_ns - 600 * NS_PER_S},
		{"-10m", noon_ns - 600 * NS_PER_S},
		{"1769860800", noon_ns},
		{"1769860800000000001", noon_ns + 1},
		{"2026-01-31T12:00:00.000000001Z", noon_ns + 1},
		{"2026-01-31T13:30:00+01:30", noon_ns},
		{"2026-01-31 14:00", noon_ns},
	};
	static const char *const refused[] = {"1769860800000", "01/02/2026", "2026-02-30",
					      "2026-01-31T25:00", "soon"};
	struct error err;
	int64_t ns;

	setenv("TZ", "EET-2", 1);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_assert_eq(unix_time_parse(cases[i].text, noon_ns, &ns, &err), 0, "%s", err.text);
		cr_expect_eq(ns, cases[i].ns, "%s", cases[i].text);
	}
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		cr_expect_eq(unix_time_parse(refused[i], noon_ns, &ns, &err), -EINVAL, "%s",
			     refused[i]);
	cr_expect(strcmp(unix_time_text(noon_ns + 1).text, "2026-01-31T12:00:00.000000001Z") == 0);
	cr_expect(strcmp(unix_time_text(-1).text, "1969-12-31T23:59:59.999999999Z") == 0);
}

Test(nanotime, a_falsified_clock_can_be_undone_after_years)
{
	const struct local_clock clock = {-3 * NS_PER_S, 29.5e-6};

	for (int64_t raw_ns = 1; raw_ns < 100000000 * NS_PER_S; raw_ns = raw_ns * 3 + 1)
		cr_assert_leq(
			llabs(local_clock_to_raw(&clock, local_clock_from_raw(&clock, raw_ns)) -
			      raw_ns),
			1);
}
