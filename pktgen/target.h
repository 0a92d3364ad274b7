/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "pktgen/pktgen.h"
#include "probe/engine.h"

/* Where the traffic goes: a node, greeted as one member greets another, or a bare address. */
struct target;

int target_open(const struct settings *settings, struct target **opened, struct error *err);

/* Tells a node that the edges have ended. */
void target_close(struct target *target);

/* The way to the target, as far as it is known. */
struct contact {
	const char *awaited; /* what is missing and what to check; NULL once the rest is set */
	struct port_address address;
	struct session_key sessions[ENGINE_SESSIONS_MAX]; /* all zeroes for a bare address */
};

/* Hears and sends greetings. Call it often until the target is ready, then a few times a second. */
const struct contact *target_tend(struct target *target, const char *port_name,
				  const struct port_status *port);
