/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <systemd/sd-event.h>

#include "probe/cluster_key.h"
#include "sonded/control/config.h"

/* What is settled at the start, and every part may read. A reload changes the plan and keys. */
struct setup {
	json_t *flags;
	struct config config;
	struct plan plan;
	struct keyring keys;
	struct cluster_key client_key; /* from --zmq-key-file */
	struct fabric_file *fabric;    /* from --fabric, as it was at the start; or NULL */
	int lldp_fd; /* opened while the daemon still may; -1 without CAP_NET_RAW */
	uint64_t boot_id;
	int run_dir_fd, state_dir_fd, run_lock_fd, state_lock_fd;
	sd_event *loop; /* of the control core, which never blocks */
};

static inline int64_t
local_now(const struct setup *setup)
{
	return local_clock_now(&setup->config.clock);
}

/* Reads the configuration, the member list and the keys. It touches nothing. */
int setup_read(json_t *flags, struct setup *setup, struct error *err);

/* Makes the two folders for the daemon's user; and, as that user, locks them. */
int setup_folders(struct setup *setup, struct error *err);
int setup_lock(struct setup *setup, struct error *err);

/* Undoes those three. At least setup_read() must have been tried. */
void setup_release(struct setup *setup);

/* The member list and the graph alone. Any thread may call it. */
int setup_read_plan(const struct config *config, bool has_key, struct plan *plan,
		    struct error *err);
