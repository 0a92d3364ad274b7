/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <string.h>

#include "base/json_key.h"

#define LETTERS 4
#define LONGEST 4

/* The `number`th key of those that are `bytes` long, over the bytes that escaping could confuse. */
static void
spell(int number, size_t bytes, char key[LONGEST])
{
	for (size_t i = 0; i < bytes; i++, number /= LETTERS)
		key[i] = (const char[LETTERS]){'\0', (char)0xff, '0', '1'}[number % LETTERS];
}

Test(json_key, no_two_keys_are_confused_and_each_reads_back)
{
	json_t *table = json_object();
	char key[LONGEST + 1];
	size_t count = 0;

	for (size_t bytes = 0; bytes <= LONGEST; bytes++) {
		for (int number = 0; number < 1 << 2 * bytes; number++) {
			spell(number, bytes, key);
			cr_assert_null(json_key_get(table, key, bytes));
			cr_assert_eq(json_key_set(table, key, bytes, json_integer(count++)), 0);
		}
	}
	cr_assert_eq(json_object_size(table), count);
	for (void *at = json_object_iter(table); at; at = json_object_iter_next(table, at))
		cr_assert_eq(json_key_get(table, key, json_key_read(at, key)),
			     json_object_iter_value(at));
	json_decref(table);
}

Test(json_key, text_is_its_own_key_and_any_length_will_do)
{
	static const char zeroes[5000];
	json_t *table = json_pack("{s:b}", "näme", true);

	cr_expect(json_is_true(json_key_get(table, "näme.rest", strlen("näme"))));
	cr_assert_eq(json_key_set(table, zeroes, sizeof(zeroes), json_false()), 0);
	cr_expect(json_is_false(json_key_get(table, zeroes, sizeof(zeroes))));
	cr_expect_null(json_key_get(table, zeroes, sizeof(zeroes) - 1));
	json_decref(table);
}
