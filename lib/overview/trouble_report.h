/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "overview/snapshot.h"
#include "sched/alloc/host_summary.h"

/*
 * What the reference tells a node that has subscribers: every host's health, and the faults. It is
 * the whole state and not a list of changes, so that a new reference needs nothing of the old.
 */

/* The first four are those of enum port_state. */
enum host_health {
	HEALTH_UNREACHABLE = PORT_DOWN + 1,
	HEALTH_NO_NEWS,
};

extern const char *const host_health_names[];

struct ailing_port {
	const char *name, *reason;
	enum port_state health;
};

/* Hosts that have left or never joined are not listed. */
struct listed_host {
	const char *name, *reason;
	int health;            /* enum host_health */
	uint64_t ports_digest; /* of the names and health of all that are not healthy; 0: none */
	struct ailing_port *ports; /* those, unless the report has grown too long */
	size_t port_count;
};

struct host_list {
	struct listed_host *hosts;
	size_t count;
};

extern const struct field ailing_port_fields[], host_list_fields[];

/*
 * From a settled snapshot with STATUS_HOST, and its diagnosis. The report has `faults`, `partial`,
 * a packed struct host_list as its payload, and a `digest` that changes if a subscriber has news.
 */
json_t *trouble_report(const struct snapshot *snapshot, const json_t *diagnosis);

/* The same for as long as a fault lasts, however its evidence grows. Free it with g_free(). */
char *fault_identity(const json_t *fault);
