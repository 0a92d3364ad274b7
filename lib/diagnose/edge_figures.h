/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "record/record.h"

#define DELAY_UNKNOWN (-1)
#define PACKETS_PER_TRIPLET 3

/* The part of an edge record that bears on health. Delays are medians, or DELAY_UNKNOWN. */
struct edge_figures {
	uint64_t sent, completed; /* of the exchanges whose outcome is known */
	uint64_t unconfirmed;     /* the others */
	uint64_t lost[DIRECTIONS], dropped[DIRECTIONS];
	int64_t rtt_ns, least_rtt_ns, one_way_ns[DIRECTIONS];
	int64_t usual_rtt_ns;     /* the best median that this edge has had before */
	int64_t outage_ns;        /* how long it has been out, where a journal tells; else 0 */
	enum stamp_source stamps; /* the worst; its delays include the hosts' own unless a NIC's */
	unsigned int path_count;
	struct path_figures {
		uint32_t sent, completed; /* but for failures that are known not to be losses */
		int64_t rtt_ns;
	} paths[PATHS_MAX];
};

struct edge_figures edge_figures_of(const struct edge_record *record, int64_t usual_rtt_ns);

/* Whether whole triplets went missing this way, as when a link is out for part of the time. */
bool edge_figures_show_outage(const struct edge_figures *figures, enum direction way);

/* Between daemons, as one array of integers. */
extern const struct field_codec edge_figures_codec;
