/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon_parts.h"

/* Between the event loop and the node: what wakes the control core, and what the node orders. */

extern const struct node_actions daemon_actions;

/* The last step of a start: it also starts the wall sampler. */
int events_add(struct daemon *daemon, struct error *err);
