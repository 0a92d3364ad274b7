/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <string.h>

#include "base/field.h"
#include "quoted_json.h"

struct rail {
	char name[8];
	uint8_t paths;
};

struct host {
	const char *name;
	uint64_t boot_id;
	int role;
	int64_t delay_ns;
	bool has_main;
	struct rail main, spares[2], *rails;
	unsigned int spare_count;
	size_t rail_count, cpu_count;
	int16_t *cpus;
};

static const struct field rail_fields[] = {
	{FIELD_OF("name", TEXT, struct rail, name), .required = true},
	{FIELD_OF("paths", INTEGER, struct rail, paths), .unset = UNSET_OMITTED},
	{0},
};

static const struct field cpu_fields[] = {{ELEMENT_OF(INTEGER, int16_t), .most = 99}, {0}};

static const struct field host_fields[] = {
	{FIELD_OF("name", TEXT, struct host, name), .least = 1, .most = 4},
	{FIELD_OF("boot_id", ID, struct host, boot_id)},
	{FIELD_OF("role", CHOICE, struct host, role),
	 .choices = (const char *const[]){"leaf", "spine", NULL}},
	{FIELD_OF("delay_ns", INTEGER, struct host, delay_ns), .unset = UNSET_NEGATIVE},
	{FIELD_OF("main", OBJECT, struct host, main), .table = rail_fields,
	 KNOWN_IF(struct host, has_main)},
	{ARRAY_OF("spares", rail_fields, struct host, spares, spare_count), .unset = UNSET_OMITTED},
	{ARRAY_OF("rails", rail_fields, struct host, rails, rail_count)},
	{ARRAY_OF("cpus", cpu_fields, struct host, cpus, cpu_count)},
	{0},
};

Test(field, a_struct_is_written_as_it_was_read)
{
	static const char *const texts[] = {
		"{'name': 'a', 'boot_id': '00000000000000ff', 'role': 'spine', 'delay_ns': 0, "
		"'main': {'name': 'r0', 'paths': 255}, 'spares': [{'name': 's'}], "
		"'rails': [{'name': 'x'}, {'name': 'y'}, {'name': 'z', 'paths': 2}], 'cpus': [3, "
		"99]}",
		"{'name': null, 'role': 'leaf', 'delay_ns': null, 'main': null, 'rails': [], "
		"'cpus': []}",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		json_t *given = quoted_json(texts[i]), *written;
		struct host host = {0};
		struct error err;

		cr_assert_eq(fields_read(given, host_fields, &host, &err), 0, "%s", err.text);
		cr_assert_eq(host.rail_count, i == 0 ? 3 : 0);
		written = fields_to_json(host_fields, &host);
		cr_assert(json_equal(given, written), "%s", json_dumps(written, 0));
		fields_free(host_fields, &host);
		json_decref(given);
		json_decref(written);
	}
}

Test(field, a_wrong_field_is_named)
{
	static const char *const cases[][2] = {
		{"{'name': ''}", "\"name\" must be text of 1 to 4 bytes"},
		{"{'boot_id': 7}", "\"boot_id\" must be 16 hex digits"},
		{"{'role': 'core'}", "\"role\" must be \"leaf\" or \"spine\""},
		{"{'delay_ns': 1.5}", "\"delay_ns\" must be a whole number"},
		{"{'main': 1}", "in \"main\", an object is needed"},
		{"{'main': {'name': '12345678'}}", "at most 7 bytes"},
		{"{'main': {'name': 'r', 'paths': 256}}", "from 0 to 255"},
		{"{'spares': [{}, {}, {}]}", "\"spares\" can have at most 2 entries"},
		{"{'rails': [{'name': 'x'}, {}]}", "in \"rails\", \"name\" is missing"},
		{"{'cpus': [1, 100]}", "\"cpus\" must be a whole number from 0 to 99"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		json_t *given = quoted_json(cases[i][0]);
		struct host host = {0};
		struct error err;

		cr_assert_eq(fields_read(given, host_fields, &host, &err), -EINVAL, "%s",
			     cases[i][0]);
		cr_assert_not_null(strstr(err.text, cases[i][1]), "%s", err.text);
		fields_free(host_fields, &host);
		json_decref(given);
	}
}

struct number {
	int64_t value;
};

static int
read_number(json_t *json, int64_t most, struct number *number, struct error *err)
{
	const struct field fields[] = {
		{FIELD_OF("plain", INTEGER, struct number, value), .most = most}, {0}};
	json_auto_t *request = json_pack("{so}", "plain", json);

	return fields_read(request, fields, number, err);
}

Test(field, takes_whole_numbers_in_range_and_leaves_the_default_otherwise)
{
	struct number number = {1};
	struct error err;

	cr_assert(read_number(json_null(), 9, &number, &err) == 0 && number.value == 1);
	cr_assert(read_number(json_integer(7), 9, &number, &err) == 0 && number.value == 7);
	cr_assert(read_number(json_real(8.0), 9, &number, &err) == 0 && number.value == 8);
	cr_assert_eq(read_number(json_real(8.5), 9, &number, &err), -EINVAL);
	cr_assert_eq(read_number(json_string("9"), 9, &number, &err), -EINVAL);
	cr_assert_eq(read_number(json_integer(7), 6, &number, &err), -EINVAL);
	cr_assert_str_eq(err.text, "\"plain\" must be a whole number from 0 to 6");
}
