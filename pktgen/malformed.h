/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port.h"
#include "probe/wire.h"

/* Frames with one thing wrong, each named after the counter that a node should raise for it. */
enum defect {
	DEFECT_NOT_OURS,
	DEFECT_TRUNCATED,
	DEFECT_BAD_HEADER,
	DEFECT_BAD_CHECKSUM,
	DEFECT_FRAGMENT,
	DEFECT_TOO_SHORT,
	DEFECT_NOT_A_PROBE,
	DEFECT_OTHER_VERSION,
	DEFECT_UNKNOWN_SESSION,
	DEFECT_BAD_MAC, /* from here on, they need a session with the node */
	DEFECT_BAD_FIELD,
	DEFECT_DUPLICATE,
	DEFECT_LATE,
	DEFECTS,
};

extern const char *const defect_names[DEFECTS + 1]; /* ends with NULL */

/* Reads a list of names into a mask. NULL means all that can be made. */
int defects_parse(const char *list, bool in_session, unsigned int *defects, struct error *err);

/* `shape` gives the route and the length. Both fail if the port cannot take a frame just now. */
struct rte_mbuf *malformed_frame(struct port *port, struct packet_out shape,
				 const struct session_key *session, enum defect defect);

/* Sends the one sound probe that makes others duplicate or late, if any of those are wanted. */
bool malformed_prime(struct port *port, struct packet_out shape, const struct session_key *session,
		     unsigned int defects);
