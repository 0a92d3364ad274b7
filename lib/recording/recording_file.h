/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <zstd.h>

#include "base/errors.h"

/* The file of --record. A packed one is a row of zstd frames. Private to recorder.c. */

#define RECORDING_BLOCK_BYTES (256 << 10)

struct recording_file {
	char *path;
	int fd;
	int64_t bytes, limit_bytes;
	ZSTD_CCtx *packer; /* NULL for plain text */
	bool ended;
};

/* Continues a recording, less what a crash tore. Close the file even if this fails. */
int recording_file_open(struct recording_file *file, const char *path, int64_t limit_bytes,
			struct error *err);
void recording_file_close(struct recording_file *file);

/*
 * Adds whole rows, up to a block of them. A recording with a hole in it would mislead, so the first
 * failure ends it, as its limit does, with a warning.
 */
void recording_file_append(struct recording_file *file, const char *rows, size_t bytes);
