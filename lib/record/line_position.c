/* SPDX-License-Identifier: BSD-3-Clause */
#include "line_position.h"

#include <string.h>
#include <unistd.h>

#include "errors.h"

#define BLOCK_BYTES 4096

off_t
line_start_before(int fd, off_t end)
{
	char block[BLOCK_BYTES];

	while (end > 0) {
		off_t begin = MAX(end - BLOCK_BYTES, 0);
		ssize_t got = pread(fd, block, end - begin, begin);
		const char *newline;

		if (got < 0)
			return error_code(errno);
		newline = memrchr(block, '\n', got);
		if (newline != NULL)
			return begin + (newline - block) + 1;
		end = begin;
	}
	return 0;
}

off_t
line_end_after(int fd, off_t begin, off_t end)
{
	char block[BLOCK_BYTES];
	ssize_t got;

	for (; begin < end && (got = pread(fd, block, sizeof(block), begin)) > 0; begin += got) {
		const char *newline = memchr(block, '\n', got);

		if (newline != NULL)
			return begin + (newline - block) + 1;
	}
	return end;
}
