/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/draft_file.h"
#include "base/map.h"

/*
 * The files that one command writes, one after another. They are drafts under hidden names until
 * all are committed, and none may replace a file that the command reads. A name that ends in .gz
 * is gzipped. A failed write is reported later, by output_check() or output_end().
 */

#define OUTPUT_BUFFER_BYTES (128 << 10)

struct output_set {
	struct byte_map inputs;    /* a set, by device and inode */
	struct draft_file *drafts; /* the last is being written */
	size_t draft_count;
	struct packer *packer; /* while that one is gzipped */
	int error;
	size_t filled;
	char buffer[OUTPUT_BUFFER_BYTES];
};

/* Destroying removes the drafts that were not committed. */
struct output_set *output_set_create(void);
void output_set_destroy(struct output_set *set);

/* Marks a file as an input, which is then recognised under any name. */
void output_protect(struct output_set *set, const char *input);
bool output_is_input(const struct output_set *set, const char *path);
int output_refuse_input(const struct output_set *set, const char *path, struct error *err);

/* Protects the files of --journal, and lists its paths for journal_read(). Free the list. */
int output_take_journals(struct output_set *set, const json_t *option, const char ***paths,
			 struct error *err);

/* Makes the folder if it is missing. */
int output_folder(const char *path, struct error *err);

int output_begin(struct output_set *set, const char *path, struct error *err);
int output_check(const struct output_set *set, struct error *err);
int output_end(struct output_set *set, struct error *err);
int output_commit(struct output_set *set, struct error *err);

void output_spill(struct output_set *set, const char *bytes, size_t count);
void output_json(struct output_set *set, const json_t *json);

static inline void
output_bytes(struct output_set *set, const char *bytes, size_t count)
{
	if (count > OUTPUT_BUFFER_BYTES - set->filled) {
		output_spill(set, bytes, count);
		return;
	}
	memcpy(set->buffer + set->filled, bytes, count);
	set->filled += count;
}

static inline void
output_text(struct output_set *set, const char *text)
{
	output_bytes(set, text, strlen(text));
}
