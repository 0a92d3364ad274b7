/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/errors.h"

/* The text of a file or a pipe (plain, gzip or zstd), without a leading byte-order mark. */
struct input;

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* "-" is standard input. `path` must outlive the input. Binary data and UTF-16 are refused. */
int input_open(const char *path, struct input **opened, struct error *err);
void input_close(struct input *input);

const char *input_path(const struct input *input);

/* The first few kilobytes and a NUL, to tell what it holds. They are still there to be read. */
const char *input_head(const struct input *input);

/* Returns `bytes`, fewer only at the end, or a negative errno. */
ssize_t input_read(struct input *input, char *buffer, size_t bytes, struct error *err);

/* How far it has been read: in the text, and in the file as it is stored. */
uint64_t input_offset(const struct input *input);
uint64_t input_stored_offset(const struct input *input);

/* Reads it all as one JSON value, which becomes the caller's. */
int input_read_json(struct input *input, unsigned int limit_mib, json_t **json, struct error *err);
