/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

bool
buffer_reserve(struct buffer *buffer, size_t more_bytes)
{
	if (buffer->bytes != NULL && buffer->used + more_bytes <= buffer->capacity)
		return true;

	size_t capacity = MAX(buffer->used + more_bytes + 1, 2 * buffer->capacity);
	char *bytes = realloc(buffer->bytes, capacity);

	if (bytes != NULL)
		*buffer = (struct buffer){bytes, buffer->used, capacity};
	return bytes != NULL;
}

bool
buffer_append(struct buffer *buffer, const char *text, size_t bytes)
{
	if (!buffer_reserve(buffer, bytes))
		return false;
	memcpy(buffer->bytes + buffer->used, text, bytes);
	buffer->used += bytes;
	return true;
}

void
buffer_consume(struct buffer *buffer, size_t bytes)
{
	buffer->used -= bytes;
	memmove(buffer->bytes, buffer->bytes + bytes, buffer->used);
	if (buffer->used == 0 && buffer->capacity > BUFFER_SMALL_BYTES)
		buffer_free(buffer);
}

void
buffer_free(struct buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct buffer){0};
}
