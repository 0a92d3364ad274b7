/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/pack.h"
#include "fabric/map.h"

/* What is known of the hosts that a job may run on. */

struct host_news {
	const char *name;
	struct blob summary; /* a packed struct host_summary; empty if the host is not heard */
	const char *silence; /* why it is not */
	bool is_late;        /* it may well be heard in a moment */
	struct blob links;   /* a packed struct link_status; may be empty */
};

struct fleet_facts {
	const struct host_news *hosts;
	size_t host_count;
	/* These may take in other hosts too, and may be NULL. */
	const json_t *faults; /* as in the reply to `diagnose` */
	const struct fabric_map *map;
};
