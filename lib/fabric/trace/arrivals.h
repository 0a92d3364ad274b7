/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/trace/tracer.h"

/* What one end of an edge tells the other of the probes that reach it, for that one's tracer. */

#define ARRIVALS_MESSAGE_TYPE "arrivals"

struct arrivals {
	uint8_t hop_limits[PATHS_MAX]; /* of each path's last probe; 0 if none has come */
	uint32_t lossy_paths;          /* a bit for each that has lost a packet */
};

/* One for each session. It starts as zeroes. */
struct arrivals_teller {
	struct arrivals latest;
	bool has_news, has_told;
	int64_t told_ns;
};

/* Takes in what has been seen since the last call, and returns whether to send a message now. */
bool arrivals_are_due(struct arrivals_teller *teller, const struct arrivals *seen, int64_t now_ns);
json_t *arrivals_message(const struct arrivals_teller *teller, const char *port,
			 const char *sender_port);
void arrivals_note_told(struct arrivals_teller *teller, int64_t now_ns);

struct arrivals_message {
	const char *port, *sender_port; /* where the probes arrived and left; the JSON's */
	struct arrivals arrivals;
	unsigned int path_count;
};

bool arrivals_message_read(const json_t *json, struct arrivals_message *message);
void arrivals_apply(const struct arrivals *arrivals, struct trace_peer *peer, int64_t now_ns);
