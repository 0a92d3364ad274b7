/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon.h"

/* Reads the configuration, the member list and the keys. It touches nothing. */
int setup_read(struct daemon *daemon, struct error *err);

/* Makes the two folders for the daemon's user; and, as that user, locks them. */
int setup_folders(struct daemon *daemon, struct error *err);
int setup_lock(struct daemon *daemon, struct error *err);

/* Undoes those three. At least setup_read() must have been tried. */
void setup_release(struct daemon *daemon);

/* The member list and the graph alone. Any thread may call it. */
int setup_read_plan(const struct config *config, bool has_key, struct plan *plan,
		    struct error *err);
