/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"
#include "base/offset.h"
#include "base/util.h"

/*
 * What the journal and `sonde replay` hold, as plain data. Start from all zeroes: an id of 0, an
 * empty text and a false `has_` flag all mean "unknown", and are written as null or left out.
 */

#define RECORD_VERSION 1
#define RECORD_STATUS_SIZE 32
#define RECORD_STATUS_OK "ok"

struct delay_summary {
	bool known;
	int64_t min_ns, p50_ns, p99_ns, max_ns;
};

/* One ECMP path of an edge. Its number is its index. */
struct path_summary {
	uint64_t sent, completed;
	struct delay_summary rtt;
	uint64_t lost[DIRECTIONS]; /* unknown unless they add up to the edge's */
	/* As in struct exchange. Release 0.1.0 wrote none of these. */
	uint32_t uncounted[DIRECTIONS], large_sent[DIRECTIONS], large_lost[DIRECTIONS];
	uint32_t one_way_ns[DIRECTIONS]; /* medians; both are 0 if unknown */
};

/* One window of one edge. Times are on the local clock of src; offsets are dst minus src. */
struct edge_record {
	char src[NODE_NAME_SIZE], dst[NODE_NAME_SIZE];
	char src_port[PORT_NAME_SIZE], dst_port[PORT_NAME_SIZE];
	uint64_t boot_id, dst_boot_id;
	bool simulated; /* the clock of src is falsified */
	int64_t start_ns, end_ns;
	char status[RECORD_STATUS_SIZE]; /* "ok", or one word for why there is no offset */
	bool has_offset, has_nic;
	struct offset offset;           /* offset.t_ns is the window's middle, and is always set */
	struct offset nic;              /* between the NICs' clocks; nic.t_ns is on that of src */
	uint64_t sent, completed, pure; /* exchanges */
	uint64_t unconfirmed;           /* exchanges that failed, and dst never told why */
	uint64_t lost[DIRECTIONS];      /* packets, in the network */
	uint64_t dropped[DIRECTIONS];   /* packets, by the receiving host */
	struct delay_summary rtt;       /* without the reflector's turnaround */
	struct delay_summary one_way[DIRECTIONS]; /* by the estimated offset, so as sure as it is */
	/* enum stamp_source: src_tx is tx_source[FORWARD], and dst_rx is rx_source[FORWARD]. */
	uint8_t tx_source[DIRECTIONS], rx_source[DIRECTIONS];
	unsigned path_count;
	struct path_summary paths[PATHS_MAX];
};

/*
 * A node's local clock minus the reference's. Unlike the usual struct offset, offset.t_ns is on
 * the node's own clock and drift is per unit of that clock. offset.t_ns is always set.
 */
struct clock_record {
	char node[NODE_NAME_SIZE], reference[NODE_NAME_SIZE];
	uint64_t boot_id, timescale_id;
	bool simulated;
	char status[RECORD_STATUS_SIZE];
	bool has_offset, has_cluster;
	bool unbounded; /* another tool's record without bounds: lo_ns and hi_ns then equal ns */
	struct offset offset; /* a drift or drift bound that the record lacks is NAN */
	int64_t cluster_ns;   /* at offset.t_ns */
};

/* The wall clock runs straight from one of these to the next, unless the next says `stepped`. */
struct wall_record {
	char node[NODE_NAME_SIZE];
	uint64_t boot_id;
	bool simulated;
	bool stepped;
	int64_t t_ns, wall_ns;
	int64_t uncertainty_ns; /* how far it may have strayed from that line; 0 if not stated */
};

/* cluster = origin_cluster_ns + (reference's local - origin_local_ns) * (1 + rate_ppb / 1e9) */
struct timescale_record {
	char node[NODE_NAME_SIZE]; /* who adopted it, */
	uint64_t boot_id;
	bool simulated;
	int64_t t_ns; /* and when, on its local clock */
	uint64_t timescale_id;
	char reference[NODE_NAME_SIZE];
	uint64_t reference_boot_id;
	int64_t origin_local_ns, origin_cluster_ns;
	double rate_ppb;
	uint64_t parent_id;    /* the timescale that this one continues, or 0 */
	int64_t join_doubt_ns; /* how far the two may differ at the origin */
	uint64_t previous_id;  /* the other timescale that the node had before, or 0 */
	int64_t step_ns; /* how far its time jumped, if that was beyond its intervals; else 0 */
};

/* An edge that the network solve did not follow. */
struct verdict_record {
	char src[NODE_NAME_SIZE], dst[NODE_NAME_SIZE];
	char src_port[PORT_NAME_SIZE], dst_port[PORT_NAME_SIZE];
	char reference[NODE_NAME_SIZE];
	int64_t t_ns; /* of the solve, on the reference's local clock */
	char verdict[RECORD_STATUS_SIZE];
	int64_t residual_ns; /* the edge's offset minus the network's; 0 if unknown */
};
