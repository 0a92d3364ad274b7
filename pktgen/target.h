/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "pktgen.h"

/* Where the traffic goes: a node, greeted as one member greets another, or a bare address. */
struct target;

int target_open(const struct settings *settings, struct target **target, struct error *err);

/* Tells a node that the edge has ended. */
void target_close(struct target *target);

/* Hears and sends greetings. Call it often until the target is ready, then a few times a second. */
void target_tend(struct target *target, const char *port_name, const struct port_status *port);

/* NULL once the target is ready; until then, what is awaited and what to check. */
const char *target_awaited(const struct target *target);

struct port_address target_address(const struct target *target);

/* All zeroes for a bare address. */
struct session_key target_session(const struct target *target);
