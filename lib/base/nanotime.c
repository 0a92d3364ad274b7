/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/nanotime.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* About 73 years: sums of a few such durations still fit in 64 bits. */
#define DURATION_MAX_NS (INT64_MAX / 4)

static const struct {
	const char *name;
	int64_t ns;
} units[] = {
	{"ns", 1},
	{"us", NS_PER_US},
	{"\u00b5s", NS_PER_US}, /* the micro sign */
	{"\u03bcs", NS_PER_US}, /* the Greek letter */
	{"ms", NS_PER_MS},
	{"s", NS_PER_S},
	{"m", 60 * NS_PER_S},
	{"min", 60 * NS_PER_S},
	{"h", 3600 * NS_PER_S},
	{"d", 86400 * NS_PER_S},
};

int
duration_parse(const char *text, int64_t *ns, struct error *err)
{
	char unit[8] = "", rest, *end;
	long double number = strtold(text, &end);

	if (end != text && isfinite(number) && sscanf(end, "%7s %c", unit, &rest) < 2) {
		for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
			if (strcasecmp(unit, units[i].name) != 0 &&
			    (number != 0 || unit[0] != '\0'))
				continue;
			if (fabsl(number * units[i].ns) > DURATION_MAX_NS)
				return error_set(err, EINVAL, "\"%.40s\" is too long a time", text);
			*ns = llroundl(number * units[i].ns);
			return 0;
		}
	}
	return error_set(err, EINVAL,
			 "\"%.40s\" is not a duration: write a number and a unit, as in 800us, "
			 "1.5ms or 4s",
			 text);
}

struct time_text
duration_text(int64_t ns)
{
	static const char *const names[] = {"ns", "us", "ms", "s"};
	struct time_text out;
	size_t unit = 0;

	for (; ns != 0 && ns % 1000 == 0 && unit + 1 < ARRAY_SIZE(names); unit++)
		ns /= 1000;
	snprintf(out.text, sizeof(out.text), "%" PRId64 "%s", ns, ns != 0 ? names[unit] : "");
	return out;
}

struct time_text
unix_time_text(int64_t unix_ns)
{
	int64_t fraction_ns = (unix_ns % NS_PER_S + NS_PER_S) % NS_PER_S;
	time_t seconds = unix_ns / NS_PER_S - (unix_ns % NS_PER_S < 0);
	struct time_text out;
	struct tm tm;
	size_t used = strftime(out.text, sizeof(out.text), "%FT%T", gmtime_r(&seconds, &tm));

	snprintf(out.text + used, sizeof(out.text) - used, ".%09" PRId64 "Z", fraction_ns);
	return out;
}

static bool
parse_date(const char *text, int64_t *unix_ns)
{
	struct tm tm = {.tm_isdst = -1};
	const char *rest = strptime(text, "%Y-%m-%d", &tm);
	double fraction = 0;
	time_t seconds;

	if (rest != NULL && *rest != '\0')
		rest = strchr("Tt ", *rest) != NULL ? strptime(rest + 1, "%H:%M", &tm) : NULL;
	if (rest != NULL && *rest == ':')
		rest = strptime(rest + 1, "%S", &tm);
	if (rest != NULL && *rest == '.')
		fraction = strtod(rest, (char **)&rest);
	if (rest == NULL || fraction >= 1 || tm.tm_year < 70 || tm.tm_year > 300)
		return false;

	struct tm day = {.tm_year = tm.tm_year, .tm_mon = tm.tm_mon, .tm_mday = tm.tm_mday};

	/* strptime() takes 31 days in any month. */
	if (timegm(&day) < 0 || day.tm_mday != tm.tm_mday)
		return false;
	if (*rest == '\0') {
		seconds = mktime(&tm);
	} else {
		rest = strptime(rest, "%z", &tm);

		long east_s = tm.tm_gmtoff;

		seconds = timegm(&tm) - east_s;
	}
	*unix_ns = seconds * NS_PER_S + llround(fraction * NS_PER_S);
	return rest != NULL && *rest == '\0';
}

bool
unix_time_is_relative(const char *text)
{
	struct error err;
	int64_t ago_ns;
	char *end;

	/* A bare 0 is both a duration and Unix seconds, and counts as the latter. */
	strtold(text, &end);
	return strcmp(text, "now") == 0 ||
	       (*end != '\0' && duration_parse(text, &ago_ns, &err) == 0);
}

int
unix_time_parse(const char *text, int64_t now_ns, int64_t *unix_ns, struct error *err)
{
	char *end;
	long double number = strtold(text, &end);
	bool bare = end != text && *end == '\0';
	int64_t ago_ns = 0;

	/* Milliseconds and microseconds would fall between the two ranges, and are refused. */
	if (bare && number >= 0 && number < 9e9)
		*unix_ns = llroundl(number * NS_PER_S);
	else if (bare && number >= 1e17 && number < 9e18)
		*unix_ns = text[strspn(text, "0123456789")] == '\0' ? strtoll(text, NULL, 10)
								    : llroundl(number);
	else if (strcmp(text, "now") == 0 || duration_parse(text, &ago_ns, err) == 0)
		*unix_ns = now_ns - llabs(ago_ns);
	else if (!parse_date(text, unix_ns))
		return error_set(
			err, EINVAL,
			"\"%.40s\" is not a time: write 10m for a time ago, Unix seconds or "
			"nanoseconds, or 2026-01-31T12:00:00Z",
			text);
	return 0;
}
