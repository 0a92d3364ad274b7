/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "base/option.h"

struct inner {
	double ratio;
};

struct settings {
	bool quiet;
	const char *nodes;
	int64_t cadence_ns, size_bytes, paths;
	int mode;
	json_t *ports;
	struct inner inner;
};

static const char *const modes[] = {"spin", "sleep", NULL};
static const struct field inner_options[] = {
	{FIELD_OF("max-ratio", REAL, struct inner, ratio), .preset = "0.5", .most = 1},
	{0},
};
static const struct field options[] = {
	{FIELD_OF("quiet", FLAG, struct settings, quiet), .letter = 'q'},
	{FIELD_OF("nodes", NAMES, struct settings, nodes)},
	{FIELD_OF("cadence", DURATION, struct settings, cadence_ns), .preset = "800us",
	 .most = NS_PER_S},
	{FIELD_OF("size", BYTES, struct settings, size_bytes), .preset = "1M"},
	{FIELD_OF("paths", INTEGER, struct settings, paths), .preset = "8", .least = 1, .most = 16},
	{FIELD_OF("poll", CHOICE, struct settings, mode), .choices = modes},
	{FIELD_OF("port", LIST, struct settings, ports)},
	{TABLE_OF(inner_options, struct settings, inner)},
	{0},
};

static json_t *given;
static struct settings values;
static struct error err;

static void
release(void)
{
	json_decref(given);
}

TestSuite(option, .fini = release);

static int
apply_flags(char *line)
{
	char *argv[32] = {"program"};
	int argc = 1, first_operand, rc;

	while ((argv[argc] = strsep(&line, " ")) != NULL)
		argc++;
	release();
	given = json_object();
	first_operand = options_read_flags(options, argc, argv, given, &err);
	if (first_operand < 0)
		return first_operand;
	rc = options_apply(options, given, NULL, &values, &err);
	return rc < 0 ? rc : argc - first_operand;
}

static int
apply_file(const char *text)
{
	release();
	given = json_loads(text, 0, NULL);
	return options_apply(options, given, "file", &values, &err);
}

Test(option, flags_fill_typed_fields)
{
	char line[] = "one -q --cadence=1.5ms --port a two --port b --poll SLEEP --max-ratio 0.25";

	cr_assert_eq(apply_flags(line), 2, "%s", err.text);
	cr_assert(values.quiet);
	cr_assert_eq(values.cadence_ns, 1500000);
	cr_assert_eq(values.size_bytes, 1 << 20);
	cr_assert_eq(values.mode, 1);
	cr_assert_eq(json_array_size(values.ports), 2);
	cr_assert_eq(values.inner.ratio, 0.25);
}

Test(option, a_file_may_use_any_natural_json_type)
{
	cr_assert_eq(
		apply_file("{\"nodes\": [\"a\", \"b\"], \"paths\": \"4\", \"port\": \"udp:lo\", "
			   "\"cadence\": 0, \"size\": \"2 KiB\", \"quiet\": true, \"poll\": null}"),
		0, "%s", err.text);
	cr_assert_str_eq(values.nodes, "a,b");
	cr_assert_eq(values.paths, 4);
	cr_assert_eq(values.cadence_ns, 0);
	cr_assert_eq(values.size_bytes, 2048);
	cr_assert_str_eq(json_string_value(json_array_get(values.ports, 0)), "udp:lo");
}

Test(option, written_values_read_back_the_same)
{
	cr_assert_eq(apply_file("{\"cadence\": \"1234567ns\", \"poll\": \"sleep\"}"), 0);

	json_t *written = options_to_json(options, &values);
	struct settings again = {0};

	cr_assert_eq(options_apply(options, written, "file", &again, &err), 0, "%s", err.text);
	cr_assert_eq(again.cadence_ns, 1234567);
	cr_assert_eq(again.mode, 1);
	json_decref(written);
}

Test(option, errors_name_the_place_and_the_remedy)
{
	static const char *const cases[][2] = {
		{"--cadense 1ms", "did you mean --cadence?"},
		{"--cadenc 1ms", "unknown option --cadenc; did you mean --cadence?"},
		{"--cad=1ms", "unknown option --cad;"},
		{"--cadence 800", "--cadence: \"800\" is not a duration"},
		{"--cadence 2s", "out of range: give 0 to 1s"},
		{"--cadence", "--cadence needs a value"},
		{"--paths 2.5", "not a whole number"},
		{"--paths 17", "give 1 to 16"},
		{"--poll busy", "give spin or sleep"},
		{"--quiet=no", "takes no value"},
		{"-x", "unknown option -x"},
		{"{\"max-ratio\": 1}", "file: unknown key \"max-ratio\"; did you mean max_ratio?"},
		{"{\"cadence\": 800}", "file: \"cadence\": \"800\" is not a duration"},
		{"{\"paths\": [1]}", "a single value"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char line[64];

		snprintf(line, sizeof(line), "%s", cases[i][0]);
		cr_expect_eq(line[0] == '{' ? apply_file(line) : apply_flags(line), -EINVAL);
		cr_expect_not_null(strstr(err.text, cases[i][1]), "%s: %s", cases[i][0], err.text);
	}
}
