/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

#include "base/errors.h"
#include "base/exchange.h"

/* The exchanges of one edge that go through one reducer and tracker, from its first to its last. */
struct edge_session {
	char src[NODE_NAME_SIZE], dst[NODE_NAME_SIZE];
	char src_port[PORT_NAME_SIZE], dst_port[PORT_NAME_SIZE];
	uint64_t boot_id, dst_boot_id;
	bool simulated;
};

struct recorded_session {
	struct edge_session edge; /* ports and boot ids are empty if the file does not say */
	json_t *settings;         /* the fit's, when it was recorded; NULL if unknown */
	bool sources_known;       /* else all stamps claim to be STAMP_USER */
	const char *path;
};

/* Sessions open at one time. Each costs its reader a reducer and a tracker. */
#define RECORDING_EDGES_MAX 16384

/* Takes the sessions that a recording holds. */
struct recording_sink {
	void *context;
	/* Sets *session, which the other calls get. Sessions begin in the order of their rows. */
	int (*begin)(void *context, const struct recorded_session *recorded, void **session,
		     struct error *err);
	void (*add)(void *session, const struct exchange *exchange);
	/* Once for each begin that succeeded. `whole` is false if the reading failed. */
	void (*end)(void *session, bool whole);
};
