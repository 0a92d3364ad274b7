/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "daemon.h"

/* Reads the configuration, the member list and the key. It touches nothing. */
int setup_read(struct daemon *daemon, struct error *err);

/* Makes and locks the two folders. */
int setup_folders(struct daemon *daemon, struct error *err);

/* Reads the member list and the graph anew. If they are wrong it says so and keeps the old. */
void setup_reload(struct daemon *daemon);
