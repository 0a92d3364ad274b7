/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Bytes that are added at the end and taken from the front. All zeroes is empty. */
struct buffer {
	char *bytes;
	size_t used, capacity;
};

/* A buffer that has grown beyond this gives its memory back when it runs empty. */
#define BUFFER_SMALL_BYTES ((size_t)16384)

/* Both are false if memory is short. */
bool buffer_reserve(struct buffer *buffer, size_t more_bytes);
bool buffer_append(struct buffer *buffer, const char *text, size_t bytes);

void buffer_consume(struct buffer *buffer, size_t bytes);
void buffer_free(struct buffer *buffer);
