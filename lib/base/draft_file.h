/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdio.h>

#include "base/errors.h"

/*
 * An output that appears whole or not at all: until then it has a hidden name in the same folder.
 */
struct draft_file {
	FILE *stream;
	char *path;
	struct draft_name *name; /* NULL if it is written straight */
};

/*
 * For a command's one thread. Through a link, it is the file that is replaced. "-", a pipe or a
 * device is written straight. A signal that ends the program removes the draft.
 */
int draft_file_open(const char *path, struct draft_file *draft, struct error *err);

/*
 * For the daemon, which must not be led astray: a link is replaced, and a pipe or device refused.
 */
int draft_file_open_literal(const char *path, struct draft_file *draft, struct error *err);

/* Closes the stream ahead of the commit, and does not wait for the disk. */
int draft_file_close(struct draft_file *draft, struct error *err);

/* Each releases the draft. The first puts the file in place, unless any write has failed. */
int draft_file_commit(struct draft_file *draft, struct error *err);
void draft_file_discard(struct draft_file *draft);
