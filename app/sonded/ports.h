/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "daemon.h"

/* The node's ports: finding them, opening them, and opening them again after a failure. */

int ports_find(struct daemon *daemon, struct error *err);

/* Fails if none can be opened. The others are named, and retried by ports_tend(). */
int ports_open(struct daemon *daemon, struct error *err);

/*
 * Call a few times a second. Fails once every port has proved unable to give the stamps demanded.
 */
int ports_tend(struct daemon *daemon, int64_t now_ns, struct error *err);

/* Once the pollers have stopped and the circuits are gone. */
void ports_close(struct daemon *daemon);

json_t *ports_describe(const struct daemon *daemon);
