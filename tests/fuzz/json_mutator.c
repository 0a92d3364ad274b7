/* SPDX-License-Identifier: BSD-3-Clause */
/* Most changes of a byte only spoil JSON. This changes one value in one of the input's lines. */
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned int seed);

static json_t *
other_number(json_int_t number, unsigned int *seed)
{
	uint64_t power = UINT64_C(1) << rand_r(seed) % 64, nudge = rand_r(seed) % 3 - 1;
	uint64_t choices[] = {power + nudge, nudge - power, number + power, number - power, nudge};

	return json_integer(choices[rand_r(seed) % ARRAY_SIZE(choices)]);
}

static json_t *
other_text(const json_t *value)
{
	char text[300];
	size_t bytes = MIN(json_string_length(value), sizeof(text));

	memcpy(text, json_string_value(value), bytes);
	return json_stringn(text, LLVMFuzzerMutate((uint8_t *)text, bytes, sizeof(text)));
}

static json_t *
other_value(const json_t *value, unsigned int *seed)
{
	static const char *const odd[] = {"null",  "true",   "false", "[]",    "{}",    "\"\"",
					  "1e308", "-1e308", "0.5",   "\"a\"", "\"b\"", "\"c\""};

	if (json_is_string(value) && rand_r(seed) % 2 == 0)
		return other_text(value);
	if (rand_r(seed) % 8 < (json_is_number(value) ? 7 : 1))
		return other_number(json_integer_value(value), seed);
	return json_loads(odd[rand_r(seed) % ARRAY_SIZE(odd)], JSON_DECODE_ANY, NULL);
}

static void
change(json_t *parent, unsigned int *seed)
{
	size_t count = json_array_size(parent) + json_object_size(parent);
	size_t place = rand_r(seed) % MAX(count, 1);
	void *field = json_object_iter(parent);
	int how = rand_r(seed) % 16;
	json_t *child;

	for (size_t i = 0; i < place; i++)
		field = json_object_iter_next(parent, field);
	child = json_object_iter_value(field) ?: json_array_get(parent, place);
	if (how > 2 && json_array_size(child) + json_object_size(child) > 0)
		change(child, seed);
	else if (field != NULL && how == 0)
		json_object_del(parent, json_object_iter_key(field));
	else if (field != NULL)
		json_object_iter_set_new(parent, field, other_value(child, seed));
	else if (how == 0)
		json_array_remove(parent, place);
	else if (how == 1)
		json_array_append_new(parent, json_deep_copy(child));
	else
		json_array_set_new(parent, place, other_value(child, seed));
}

size_t
LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned int seed)
{
	size_t at = rand_r(&seed) % MAX(size, 1), length;
	uint8_t *before = memrchr(data, '\n', at), *line = before != NULL ? before + 1 : data;
	uint8_t *end = memchr(line, '\n', data + size - line) ?: data + size;
	uint8_t *start = memchr(line, '{', end - line) ?: end;
	size_t kept = size - (end - start);
	json_t *value =
		rand_r(&seed) % 4 > 0 ? json_loadb((char *)start, end - start, 0, NULL) : NULL;
	char *text;

	if (value == NULL)
		return LLVMFuzzerMutate(data, size, capacity);
	change(value, &seed);
	text = json_dumps(value, JSON_COMPACT);
	length = strlen(text);
	if (kept + length <= capacity) {
		memmove(start + length, end, data + size - end);
		memcpy(start, text, length);
		size = kept + length;
	}
	free(text);
	json_decref(value);
	return size;
}
