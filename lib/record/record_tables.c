/* SPDX-License-Identifier: BSD-3-Clause */
#include "record/record_tables.h"

#define EDGE(key, kind, member) FIELD(key, kind, struct edge_record, member)
#define CLOCK(key, kind, member) FIELD(key, kind, struct clock_record, member)
#define WALL(key, kind, member) FIELD(key, kind, struct wall_record, member)
#define TIMESCALE(key, kind, member) FIELD(key, kind, struct timescale_record, member)
#define VERDICT(key, kind, member) FIELD(key, kind, struct verdict_record, member)

const struct field edge_fields[] = {
	{EDGE("src", TEXT, src), .required = true},
	{EDGE("dst", TEXT, dst), .required = true},
	{EDGE("src_port", TEXT, src_port)},
	{EDGE("dst_port", TEXT, dst_port)},
	{EDGE("boot_id", ID, boot_id)},
	{EDGE("dst_boot_id", ID, dst_boot_id)},
	{EDGE("simulated_clock", FLAG, simulated)},
	{EDGE("start_ns", INTEGER, start_ns), .required = true},
	{EDGE("end_ns", INTEGER, end_ns), .required = true},
	{EDGE("t_ns", INTEGER, offset.t_ns), .required = true},
	{EDGE("status", TEXT, status)},
	{0},
};

const struct field traffic_fields[] = {
	{EDGE("sent", COUNT, sent)},
	{EDGE("completed", COUNT, completed)},
	{EDGE("unconfirmed", NONZERO, unconfirmed)},
	{EDGE("pure", COUNT, pure)},
	{EDGE("lost_forward", COUNT, lost[FORWARD])},
	{EDGE("lost_backward", COUNT, lost[BACKWARD])},
	{EDGE("dropped_forward", COUNT, dropped[FORWARD])},
	{EDGE("dropped_backward", COUNT, dropped[BACKWARD])},
	{EDGE("rtt_ns", DELAYS, rtt)},
	{EDGE("one_way_forward_ns", DELAYS, one_way[FORWARD])},
	{EDGE("one_way_backward_ns", DELAYS, one_way[BACKWARD])},
	{0},
};

const struct field nic_fields[] = {
	{EDGE("t_ns", INTEGER, nic.t_ns)},
	{0},
};

const struct field stamp_fields[] = {
	{EDGE("src_tx", SOURCE, tx_source[FORWARD])},
	{EDGE("src_rx", SOURCE, rx_source[BACKWARD])},
	{EDGE("dst_tx", SOURCE, tx_source[BACKWARD])},
	{EDGE("dst_rx", SOURCE, rx_source[FORWARD])},
	{0},
};

const struct field path_fields[] = {
	{FIELD("sent", COUNT, struct path_summary, sent)},
	{FIELD("completed", COUNT, struct path_summary, completed)},
	{FIELD("lost_forward", NONZERO, struct path_summary, lost[FORWARD])},
	{FIELD("lost_backward", NONZERO, struct path_summary, lost[BACKWARD])},
	{FIELD("rtt_ns", DELAYS, struct path_summary, rtt)},
	{0},
};

const struct field clock_fields[] = {
	{CLOCK("node", TEXT, node), .required = true},
	{CLOCK("reference", TEXT, reference)},
	{CLOCK("boot_id", ID, boot_id)},
	{CLOCK("timescale_id", ID, timescale_id)},
	{CLOCK("simulated_clock", FLAG, simulated)},
	{CLOCK("t_ns", INTEGER, offset.t_ns), .required = true},
	{CLOCK("status", TEXT, status)},
	{0},
};

const struct field cluster_fields[] = {
	{CLOCK("cluster_ns", INTEGER, cluster_ns)},
	{0},
};

const struct field wall_fields[] = {
	{WALL("node", TEXT, node), .required = true},
	{WALL("boot_id", ID, boot_id)},
	{WALL("simulated_clock", FLAG, simulated)},
	{WALL("t_ns", INTEGER, t_ns), .required = true},
	{WALL("wall_ns", INTEGER, wall_ns), .required = true},
	{WALL("doubt_ns", NONZERO, uncertainty_ns)},
	{WALL("stepped", FLAG, stepped)},
	{0},
};

const struct field timescale_fields[] = {
	{TIMESCALE("node", TEXT, node)},
	{TIMESCALE("boot_id", ID, boot_id)},
	{TIMESCALE("simulated_clock", FLAG, simulated)},
	{TIMESCALE("t_ns", INTEGER, t_ns)},
	{TIMESCALE("timescale_id", ID, timescale_id), .required = true},
	{TIMESCALE("reference", TEXT, reference), .required = true},
	{TIMESCALE("reference_boot_id", ID, reference_boot_id)},
	{TIMESCALE("origin_local_ns", INTEGER, origin_local_ns), .required = true},
	{TIMESCALE("origin_cluster_ns", INTEGER, origin_cluster_ns), .required = true},
	{TIMESCALE("rate_ppb", REAL, rate_ppb)},
	{TIMESCALE("parent_id", ID, parent_id)},
	{TIMESCALE("join_doubt_ns", NONZERO, join_doubt_ns)},
	{0},
};

const struct field verdict_fields[] = {
	{VERDICT("src", TEXT, src)},
	{VERDICT("dst", TEXT, dst)},
	{VERDICT("src_port", TEXT, src_port)},
	{VERDICT("dst_port", TEXT, dst_port)},
	{VERDICT("reference", TEXT, reference)},
	{VERDICT("t_ns", INTEGER, t_ns)},
	{VERDICT("verdict", TEXT, verdict)},
	{VERDICT("residual_ns", NONZERO, residual_ns)},
	{0},
};

const struct field delay_fields[] = {
	{FIELD("min", INTEGER, struct delay_summary, min_ns), .required = true},
	{FIELD("p50", INTEGER, struct delay_summary, p50_ns), .required = true},
	{FIELD("p99", INTEGER, struct delay_summary, p99_ns), .required = true},
	{FIELD("max", INTEGER, struct delay_summary, max_ns), .required = true},
	{0},
};
