/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "recording/recorder.h"

/* Reads stamps from CSV, Sonde's own or another tool's, and hands them on as exchanges. */

/* Open at one time. Each costs its reader a reducer and a tracker. */
#define RECORDING_EDGES_MAX 16384

struct recorded_session {
	struct edge_session edge; /* ports and boot ids are empty if the file does not say */
	json_t *settings;         /* the fit's, when it was recorded; NULL if unknown */
	bool sources_known;       /* else all stamps claim to be STAMP_USER */
	const char *path;
};

struct recording_sink {
	void *context;
	/* Sets *session, which the other calls get. Sessions begin in the order of their rows. */
	int (*begin)(void *context, const struct recorded_session *recorded, void **session,
		     struct error *err);
	void (*add)(void *session, const struct exchange *exchange);
	/* Once for each begin that succeeded. `whole` is false if the reading failed. */
	void (*end)(void *session, bool whole);
};

/*
 * Reads the files in turn; `paths` ends with NULL. Memory depends on the number of edges, not of
 * rows. Warns of exchanges that the recorder dropped. -EINVAL names the file and line.
 */
int recording_read(const char *const *paths, const struct recording_sink *sink, struct error *err);
