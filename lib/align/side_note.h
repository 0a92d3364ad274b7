/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "trace.h"

/*
 * The notes that say on which node a trace was taken: TRACE.sonde.json and FOLDER/NAME.sonde.json.
 */

struct side_notes {
	json_t *by_folder; /* each folder is read once */
	struct output_set *outputs;
};

/* Either may be empty. They live as long as `by_folder`. */
struct noted_node {
	const char *certain; /* the note is the trace's own, or has its rank or host name */
	const char
		*only; /* all notes in the folder name this node, and not all rule the trace out */
};

int side_notes_find(struct side_notes *notes, const struct trace *trace, struct noted_node *found,
		    struct error *err);

/* Whether a file's name starts with a host's, as profilers write it: gpu01_4711.pt.trace.json */
bool name_starts_with_host(const char *path, const char *host, size_t host_bytes);
