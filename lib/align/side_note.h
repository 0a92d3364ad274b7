/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/output_set.h"
#include "align/trace.h"

/*
 * The notes that say on which node a trace was taken: TRACE.sonde.json, and a folder's
 * NAME.sonde-note or NAME.sonde.json.
 */

struct side_notes {
	struct output_set *outputs;
	struct byte_map by_path; /* each folder or note is read once */
};

/* Either may be empty. They live until the notes are cleared. */
struct noted_node {
	const char *certain; /* the note is the trace's own, or has its rank or host name */
	const char *only;    /* the one node that the folder's notes name, if they may fit */
};

int side_notes_find(struct side_notes *notes, const struct trace *trace, struct noted_node *found,
		    struct error *err);
void side_notes_clear(struct side_notes *notes);

/*
 * A file's name may start with a host's, as profilers write it: gpu01_4711.pt.trace.json. Returns
 * the next length above `bytes` that the host's name may have, or 0.
 */
size_t next_host_bytes(const char *file_name, size_t bytes);
