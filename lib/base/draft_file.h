/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdio.h>

#include "errors.h"

/* An output that appears whole or not at all. "-", a pipe or a device is written straight. */
struct draft_file {
	FILE *stream;
	const char *path;
	char *draft_path; /* NULL if it is written straight */
};

/* `path` must outlive the draft. */
int draft_file_open(const char *path, struct draft_file *draft, struct error *err);

/* Each closes the stream. The first puts the file in place, unless any write has failed. */
int draft_file_commit(struct draft_file *draft, struct error *err);
void draft_file_discard(struct draft_file *draft);
