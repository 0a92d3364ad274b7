/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/map.h"
#include "sched/alloc/host_summary.h"
#include "sched/place/fleet_facts.h"
#include "sched/place/search.h"

/* Which hosts have which rails, and what is wrong with them, by their own word and the faults. */

struct table_host {
	const struct host_news *news;
	bool is_heard;
	struct host_summary summary;
	uint64_t rails;
	uint64_t ailing[PORT_DOWN + 1]; /* its rails by their state; one may be in several */
};

/* Why a host's rail is not healthy, or is exposed to a faulty link. */
struct rail_remark {
	uint32_t host;
	unsigned int rail;
	enum port_state state;
	const char *text;
};

/* A fault between switches, or in one that is no leaf. */
struct upper_fault {
	const char *ends[2], *text;
	bool is_dead;
};

struct rail_table {
	const char *rails[RAILS_MAX], *nics[RAILS_MAX]; /* names; a NIC's is one host's, or NULL */
	unsigned int rail_count;
	struct table_host *hosts; /* in the order of the facts */
	size_t host_count;

	/* Vectors. A cut has the remark of the same index, which names no host. */
	struct cut *cuts;
	struct rail_remark *cut_remarks, *ailments, *exposures;
	struct upper_fault *upper_faults;
	size_t cut_count, cut_remark_count, ailment_count, exposure_count, upper_fault_count;

	struct byte_map by_name;
	GStringChunk *texts;
};

enum rails_of {
	RAILS_OF_PORTS, /* those that are probed */
	RAILS_OF_NICS,  /* those that jobs are given, probed or not */
};

/* The table borrows from the facts. */
void rail_table_make(struct rail_table *table, const struct fleet_facts *facts, enum rails_of kind);
void rail_table_free(struct rail_table *table);

/*
 * A pair is probed on only some rails. If it is dead on all of those, this parts it on the others
 * too, since the cause may be the same there, and nothing would show it.
 */
void rail_table_widen_cuts(struct rail_table *table);

/* Parts some ports from the rest of their rails. `inside` has a set of rails for each host. */
void rail_table_cut_off(struct rail_table *table, const uint64_t *inside, enum port_state state,
			const char *text);

/* NULL if there is none. */
struct table_host *rail_table_host(const struct rail_table *table, const char *name);

/* The number of the rail of a host's port, or -1. The host may be NULL. */
int rail_table_rail(const struct rail_table *table, const struct table_host *host,
		    const char *port);

/* As "gpu[01-04]", cut short if it is long. Takes a flag for each host; g_free() the text. */
char *rail_table_list(const struct rail_table *table, const bool *listed);
