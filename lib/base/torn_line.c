/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/torn_line.h"

#include <string.h>
#include <unistd.h>

#include "base/errors.h"

#define BLOCK_BYTES 4096

off_t
torn_line_cut(int fd)
{
	off_t end = lseek(fd, 0, SEEK_END);
	const char *newline = NULL;
	char block[BLOCK_BYTES];

	while (end > 0 && newline == NULL) {
		off_t begin = MAX(end - BLOCK_BYTES, 0);
		ssize_t got = pread(fd, block, end - begin, begin);

		if (got < 0)
			return error_code(errno);
		newline = memrchr(block, '\n', got);
		end = newline != NULL ? begin + (newline - block) + 1 : begin;
	}
	return end < 0 || ftruncate(fd, end) < 0 ? error_code(errno) : end;
}
