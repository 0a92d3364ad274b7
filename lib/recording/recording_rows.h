/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "recording/edge_session.h"

/* Formats exchanges as the rows of a recording. Private to recorder.c. */

/* No header, and no exchange's rows, are longer than this and the session's `info` together. */
#define ROWS_MAX_BYTES (4096 + 8 * NODE_NAME_SIZE)

/* What a poll core hands over. */
struct recorded_exchange {
	uint32_t session;
	uint64_t unrecorded; /* exchanges that this poll core dropped just before */
	struct exchange exchange;
};

/* A session's texts, ready to be cells. */
struct session_cells {
	char *nodes[DIRECTIONS]; /* "src,dst" */
	char *info;              /* NULL once it has been written */
};

struct session_cells *session_cells_create(const struct edge_session *session, json_t *settings);
void session_cells_destroy(void *session_cells);

/* Both return the end of what they wrote. */
char *recording_put_header(char *out);
char *recording_put_rows(char *out, const struct recorded_exchange *item,
			 struct session_cells *cells);
