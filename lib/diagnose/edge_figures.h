/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/pack.h"
#include "record/record.h"

#define DELAY_UNKNOWN (-1)

/*
 * Each span ends now, and holds the shorter ones. It reaches at least so far back, and up to an
 * eighth further, unless the edge is younger.
 */
enum span {
	SPAN_4S,
	SPAN_20S,
	SPAN_45S,
	SPAN_180S,
	SPANS,
};

extern const int64_t span_lengths_ns[SPANS];

/* A flow is one direction of one path. */
struct flow_counts {
	/* Small packets that are known to have entered the network, and that no host dropped. */
	uint32_t sent, lost;
	/* The same for large probes. One counts only if the exchange just before it completed. */
	uint16_t large_sent, large_lost;
};

struct flow_figures {
	struct flow_counts spans[SPANS];
	/*
	 * One way, by the offset that the edge's quickest packets give. So a queue shows in its own
	 * direction, unless it has stood on every path since the edge began.
	 */
	int32_t delay_ns;
	uint16_t loss_age_ds; /* tenths of a second since it lost a packet; 0 if no span has any */
};

/*
 * What is known of an edge's health. Delays are medians of the last seconds, or DELAY_UNKNOWN.
 * Counts that are not in a span cover up to ten seconds, and only the time since its loss changed.
 */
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
		int64_t earlier_rtt_ns; /* as the shortest span began; not above 0 if much the same
					 */
		struct flow_figures flows[DIRECTIONS];
	} paths[PATHS_MAX]; /* last, so that the unused ones need not be stored */
};

/* Its size without the unused paths. */
static inline size_t
edge_figures_bytes(const struct edge_figures *figures)
{
	return offsetof(struct edge_figures, paths) + figures->path_count * sizeof(*figures->paths);
}

/* The same counts go in every span. For a record of release 0.1.0, a flow's are estimates. */
struct edge_figures edge_figures_of(const struct edge_record *record, int64_t usual_rtt_ns);

/* Whether whole triplets went missing this way, as when a link is out for part of the time. */
bool edge_figures_show_outage(const struct edge_figures *figures, enum direction way);

/*
 * For other daemons: about 110 bytes for eight clean paths. Counts are exact, and a path's delays
 * are kept to within 1%. outage_ns is left out.
 */
GBytes *edge_figures_pack(const struct edge_figures *figures);

/* False if they are malformed. Paths beyond path_count are left as they were. */
bool edge_figures_unpack(struct blob packed, struct edge_figures *figures);

/* The same in JSON, as base64. */
extern const struct field_codec edge_figures_codec;
