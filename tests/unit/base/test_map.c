/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <string.h>

#include "base/map.h"

#define LETTERS 4
#define LONGEST 4

/* The `number`th key of those that are `bytes` long, over bytes that are no text. */
static void
spell(int number, size_t bytes, char key[LONGEST])
{
	for (size_t i = 0; i < bytes; i++, number /= LETTERS)
		key[i] = (const char[LETTERS]){'\0', (char)0xff, '0', '1'}[number % LETTERS];
}

Test(map, no_two_keys_are_confused_and_each_reads_back)
{
	struct byte_map map = {0};
	char key[LONGEST];
	size_t count = 0;

	for (size_t bytes = 0; bytes <= LONGEST; bytes++) {
		for (int number = 0; number < 1 << 2 * bytes; number++) {
			spell(number, bytes, key);
			cr_assert_null(byte_map_get(&map, (struct map_key){key, bytes}));

			const char *copy = byte_map_add(&map, (struct map_key){key, bytes},
							g_memdup2(&count, sizeof(count)));

			cr_assert_arr_eq(copy, key, bytes);
			cr_assert_eq(*(size_t *)byte_map_get(&map, (struct map_key){copy, bytes}),
				     count++);
		}
	}
	cr_assert_eq(g_hash_table_size(map.table), count);
	byte_map_clear(&map, g_free);
}

Test(map, text_is_its_own_key_and_any_length_will_do)
{
	static const char zeroes[5000];
	struct byte_map map = {0};
	int name, blank;

	byte_map_add(&map, TEXT_KEY("näme"), &name);
	byte_map_add(&map, VALUE_KEY(zeroes), &blank);
	cr_expect_eq(byte_map_get(&map, (struct map_key){"näme.rest", strlen("näme")}), &name);
	cr_expect_eq(byte_map_get(&map, VALUE_KEY(zeroes)), &blank);
	cr_expect_null(byte_map_get(&map, (struct map_key){zeroes, sizeof(zeroes) - 1}));
	byte_map_clear(&map, NULL);
}
