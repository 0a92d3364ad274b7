/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <systemd/sd-event.h>

#include "host/sysfs.h"
#include "probe/cluster_key.h"
#include "sonded/control/config.h"

/* What the source of --discover said at the start. */
struct first_look {
	char *answer; /* NULL if there is no good one, and then `trouble` may say why */
	uint32_t count;
	struct error trouble;
	bool is_wrong; /* it answered, but not with a list */
};

/* What is settled at the start, and every part may read. The plan, own_host and keys may change. */
struct setup {
	json_t *flags;
	struct config config;
	struct first_look first_look;
	struct plan plan;
	char *own_host; /* this node's, for control traffic; NULL while that is unknown */
	struct keyring keys;
	struct cluster_key client_key; /* from --zmq-key-file */
	struct fabric_file *fabric;    /* from --fabric, as it was at the start; or NULL */
	int lldp_fd;              /* opened while the daemon still may; -1 without CAP_NET_RAW */
	struct sysfs_text serial; /* the host's, which only root may read */
	uint64_t boot_id;
	int run_dir_fd, state_dir_fd, run_lock_fd, state_lock_fd;
	sd_event *loop; /* of the control core, which never blocks */
};

static inline int64_t
local_now(const struct setup *setup)
{
	return local_clock_now(&setup->config.clock);
}

/*
 * Reads the configuration, the member list and the keys. It changes no file. If the list spells
 * this node's name in its own way, that is added to `flags`.
 */
int setup_read(json_t *flags, struct setup *setup, struct error *err);

/* The same, but it asks no server for members. */
int setup_read_offline(json_t *flags, struct setup *setup, struct error *err);

/* Makes the two folders for the daemon's user; and, as that user, locks them. */
int setup_folders(struct setup *setup, struct error *err);
int setup_lock(struct setup *setup, struct error *err);

/* Undoes those three. At least setup_read() must have been tried. */
void setup_release(struct setup *setup);
