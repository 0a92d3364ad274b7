/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed);

/* Changed bytes seldom leave text that parses. So half the time, one number becomes any other. */
size_t
LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	size_t start = rand_r(&seed) % (size + 1), end, bytes;
	int64_t value = (rand_r(&seed) % 4 + (int64_t)1) << rand_r(&seed) % 61;
	char text[24];

	while (start < size && !isdigit(data[start]))
		start++;
	if (start == size || size + sizeof(text) > max_size || rand_r(&seed) % 2 == 0)
		return LLVMFuzzerMutate(data, size, max_size);
	for (end = start; end < size && isdigit(data[end]);)
		end++;
	while (start > 0 && (isdigit(data[start - 1]) || data[start - 1] == '-'))
		start--;
	if (rand_r(&seed) % 4 == 0)
		value = (rand_r(&seed) % 2 + (int64_t)3) << 60;
	value -= rand_r(&seed) % 2;
	bytes = sprintf(text, "%" PRId64, rand_r(&seed) % 3 == 0 ? -value : value);
	memmove(data + start + bytes, data + end, size - end);
	memcpy(data + start, text, bytes);
	return size - (end - start) + bytes;
}
