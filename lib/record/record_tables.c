/* SPDX-License-Identifier: BSD-3-Clause */
#include "record/record_tables.h"

#include "record/record_field.h"
#include "record/record_types.h"

#define EDGE(key, kind, member) FIELD_OF(key, kind, struct edge_record, member)
#define CLOCK(key, kind, member) FIELD_OF(key, kind, struct clock_record, member)
#define WALL(key, kind, member) FIELD_OF(key, kind, struct wall_record, member)
#define TIMESCALE(key, kind, member) FIELD_OF(key, kind, struct timescale_record, member)
#define VERDICT(key, kind, member) FIELD_OF(key, kind, struct verdict_record, member)
#define BOTH_WAYS(key, member)                                                                     \
	FIELD_OF(key, CUSTOM, struct path_summary, member), .codec = &both_ways_codec

const struct field edge_fields[] = {
	{EDGE("src", TEXT, src), .required = true},
	{EDGE("dst", TEXT, dst), .required = true},
	{EDGE("src_port", TEXT, src_port)},
	{EDGE("dst_port", TEXT, dst_port)},
	{EDGE("boot_id", ID, boot_id)},
	{EDGE("dst_boot_id", ID, dst_boot_id)},
	{EDGE("simulated_clock", FLAG, simulated), .unset = UNSET_OMITTED},
	{EDGE("start_ns", ROUNDED, start_ns), .required = true},
	{EDGE("end_ns", ROUNDED, end_ns), .required = true},
	{EDGE("t_ns", ROUNDED, offset.t_ns), .required = true},
	{EDGE("status", TEXT, status)},
	{0},
};

const struct field traffic_fields[] = {
	{EDGE("sent", COUNT, sent)},
	{EDGE("completed", COUNT, completed)},
	{EDGE("unconfirmed", COUNT, unconfirmed), .unset = UNSET_OMITTED},
	{EDGE("pure", COUNT, pure)},
	{EDGE("lost_forward", COUNT, lost[FORWARD])},
	{EDGE("lost_backward", COUNT, lost[BACKWARD])},
	{EDGE("dropped_forward", COUNT, dropped[FORWARD])},
	{EDGE("dropped_backward", COUNT, dropped[BACKWARD])},
	{EDGE("rtt_ns", OBJECT, rtt), .table = delay_fields,
	 KNOWN_IF(struct edge_record, rtt.known)},
	{EDGE("one_way_forward_ns", OBJECT, one_way[FORWARD]), .table = delay_fields,
	 KNOWN_IF(struct edge_record, one_way[FORWARD].known)},
	{EDGE("one_way_backward_ns", OBJECT, one_way[BACKWARD]), .table = delay_fields,
	 KNOWN_IF(struct edge_record, one_way[BACKWARD].known)},
	{0},
};

const struct field nic_fields[] = {
	{EDGE("t_ns", ROUNDED, nic.t_ns)},
	{0},
};

const struct field stamp_fields[] = {
	{EDGE("src_tx", CUSTOM, tx_source[FORWARD]), .codec = &stamp_source_codec},
	{EDGE("src_rx", CUSTOM, rx_source[BACKWARD]), .codec = &stamp_source_codec},
	{EDGE("dst_tx", CUSTOM, tx_source[BACKWARD]), .codec = &stamp_source_codec},
	{EDGE("dst_rx", CUSTOM, rx_source[FORWARD]), .codec = &stamp_source_codec},
	{0},
};

const struct field path_fields[] = {
	{FIELD_OF("sent", COUNT, struct path_summary, sent)},
	{FIELD_OF("completed", COUNT, struct path_summary, completed)},
	{FIELD_OF("lost_forward", COUNT, struct path_summary, lost[FORWARD]),
	 .unset = UNSET_OMITTED},
	{FIELD_OF("lost_backward", COUNT, struct path_summary, lost[BACKWARD]),
	 .unset = UNSET_OMITTED},
	{FIELD_OF("rtt_ns", OBJECT, struct path_summary, rtt), .table = delay_fields,
	 KNOWN_IF(struct path_summary, rtt.known)},
	{BOTH_WAYS("one_way_ns", one_way_ns)},
	{BOTH_WAYS("uncounted", uncounted)},
	{BOTH_WAYS("large_sent", large_sent)},
	{BOTH_WAYS("large_lost", large_lost)},
	{0},
};

const struct field paths_fields[] = {
	{ARRAY_OF("paths", path_fields, struct edge_record, paths, path_count)},
	{0},
};

const struct field clock_fields[] = {
	{CLOCK("node", TEXT, node), .required = true},
	{CLOCK("reference", TEXT, reference)},
	{CLOCK("boot_id", ID, boot_id)},
	{CLOCK("timescale_id", ID, timescale_id)},
	{CLOCK("simulated_clock", FLAG, simulated), .unset = UNSET_OMITTED},
	{CLOCK("t_ns", ROUNDED, offset.t_ns), .required = true},
	{CLOCK("status", TEXT, status)},
	{0},
};

const struct field cluster_fields[] = {
	{CLOCK("cluster_ns", ROUNDED, cluster_ns)},
	{0},
};

const struct field wall_fields[] = {
	{WALL("node", TEXT, node), .required = true},
	{WALL("boot_id", ID, boot_id)},
	{WALL("simulated_clock", FLAG, simulated), .unset = UNSET_OMITTED},
	{WALL("t_ns", ROUNDED, t_ns), .required = true},
	{WALL("wall_ns", ROUNDED, wall_ns), .required = true},
	{WALL("doubt_ns", COUNT, uncertainty_ns), .unset = UNSET_OMITTED},
	{WALL("stepped", FLAG, stepped), .unset = UNSET_OMITTED},
	{0},
};

const struct field timescale_fields[] = {
	{TIMESCALE("node", TEXT, node)},
	{TIMESCALE("boot_id", ID, boot_id)},
	{TIMESCALE("simulated_clock", FLAG, simulated), .unset = UNSET_OMITTED},
	{TIMESCALE("t_ns", ROUNDED, t_ns)},
	{TIMESCALE("timescale_id", ID, timescale_id), .required = true},
	{TIMESCALE("reference", TEXT, reference), .required = true},
	{TIMESCALE("reference_boot_id", ID, reference_boot_id)},
	{TIMESCALE("origin_local_ns", ROUNDED, origin_local_ns), .required = true},
	{TIMESCALE("origin_cluster_ns", ROUNDED, origin_cluster_ns), .required = true},
	{TIMESCALE("rate_ppb", REAL, rate_ppb)},
	{TIMESCALE("parent_id", ID, parent_id)},
	{TIMESCALE("join_doubt_ns", COUNT, join_doubt_ns), .unset = UNSET_OMITTED},
	{TIMESCALE("previous_id", ID, previous_id)},
	{TIMESCALE("step_ns", ROUNDED, step_ns), .unset = UNSET_OMITTED},
	{0},
};

const struct field verdict_fields[] = {
	{VERDICT("src", TEXT, src)},
	{VERDICT("dst", TEXT, dst)},
	{VERDICT("src_port", TEXT, src_port)},
	{VERDICT("dst_port", TEXT, dst_port)},
	{VERDICT("reference", TEXT, reference)},
	{VERDICT("t_ns", ROUNDED, t_ns)},
	{VERDICT("verdict", TEXT, verdict)},
	{VERDICT("residual_ns", COUNT, residual_ns), .unset = UNSET_OMITTED},
	{0},
};

const struct field delay_fields[] = {
	{FIELD_OF("min", ROUNDED, struct delay_summary, min_ns), .required = true},
	{FIELD_OF("p50", ROUNDED, struct delay_summary, p50_ns), .required = true},
	{FIELD_OF("p99", ROUNDED, struct delay_summary, p99_ns), .required = true},
	{FIELD_OF("max", ROUNDED, struct delay_summary, max_ns), .required = true},
	{0},
};
