/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <math.h>

#include "base/pack.h"

struct part {
	int8_t small;
	char label[4];
};

struct whole {
	bool flag, has_count;
	int64_t large, count;
	uint64_t id;
	double real;
	int choice;
	const char *text, *no_text;
	struct blob blob;
	struct part *parts;
	size_t part_count;
};

#define WHOLE(kind, member) FIELD_OF(#member, kind, struct whole, member)

static const struct field part_fields[] = {
	{FIELD_OF("small", INTEGER, struct part, small), .least = -5, .most = 5},
	{FIELD_OF("label", TEXT, struct part, label)},
	{0},
};

static const struct field whole_fields[] = {
	{WHOLE(FLAG, flag)},
	{WHOLE(INTEGER, large)},
	{WHOLE(COUNT, count), KNOWN_IF(struct whole, has_count)},
	{WHOLE(ID, id), .required = true},
	{WHOLE(REAL, real)},
	{WHOLE(CHOICE, choice), .choices = (const char *const[]){"a", "b", NULL}},
	{WHOLE(TEXT, text), .required = true},
	{WHOLE(TEXT, no_text)},
	{WHOLE(BLOB, blob)},
	{ARRAY_OF("parts", part_fields, struct whole, parts, part_count), .most = 2},
	{0},
};

static struct part parts[] = {{-5, "abc"}, {5, ""}, {0, "x"}};
static const struct whole sample = {.flag = true,
				    .large = -FIELD_INTEGER_MAX,
				    .count = 7,
				    .id = UINT64_MAX,
				    .real = -0.1,
				    .choice = 1,
				    .text = "größe",
				    .blob = {(const uint8_t *)"\0\xff", 2},
				    .parts = parts,
				    .part_count = 2};

static bool
can_be_read(struct blob packed)
{
	struct whole read = {0};
	bool valid = fields_unpack(packed, whole_fields, &read);

	fields_free(whole_fields, &read);
	return valid;
}

Test(pack, every_kind_of_field_comes_back)
{
	g_autoptr(GBytes) packed = fields_pack(whole_fields, &sample);
	json_auto_t *message = json_object();
	struct whole read = {0};

	payload_set(message, blob_of(packed));
	cr_assert(fields_unpack(payload_of(message), whole_fields, &read));
	cr_expect(read.flag && read.large == sample.large && read.id == sample.id &&
		  read.real == sample.real && read.choice == 1);
	cr_expect(!read.has_count && read.count == 0 && read.no_text == NULL);
	cr_expect_str_eq(read.text, sample.text);
	cr_expect(read.blob.bytes == 2 && read.blob.start[1] == 0xff);
	cr_assert_eq(read.part_count, 2);
	cr_expect_arr_eq(read.parts, parts, 2 * sizeof(*parts));
	fields_free(whole_fields, &read);
}

Test(pack, what_is_cut_short_or_runs_on_is_refused)
{
	g_autoptr(GByteArray) packed = g_bytes_unref_to_array(fields_pack(whole_fields, &sample));
	size_t whole = packed->len;

	g_byte_array_append(packed, (const uint8_t *)"", 1);
	for (size_t bytes = 0; bytes <= packed->len; bytes++)
		cr_expect_eq(can_be_read((struct blob){packed->data, bytes}), bytes == whole);
}

Test(pack, values_outside_the_table_are_refused)
{
	struct part wide = {6};
	struct whole wrong[9];

	for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
		wrong[i] = sample;
	wrong[0].large = INT64_MIN;
	wrong[1].has_count = true;
	wrong[1].count = -1;
	wrong[2].id = 0;
	wrong[3].real = INFINITY;
	wrong[4].choice = 2;
	wrong[5].text = NULL;
	wrong[6].text = "\xff";
	wrong[7].part_count = 3;
	wrong[8].parts = &wide;
	wrong[8].part_count = 1;
	for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
		g_autoptr(GBytes) packed = fields_pack(whole_fields, &wrong[i]);

		cr_expect_not(can_be_read(blob_of(packed)), "case %zu", i);
	}
}
