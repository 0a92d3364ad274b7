/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_rows.h"

#include <math.h>

#define GBPS_MAX 1e9

#define HOST(member, kind) FIELD_OF(#member, kind, struct host_row, member)

const struct field host_row_fields[] = {
	{HOST(node, TEXT)},
	{HOST(state, CHOICE),
	 .choices = (const char *const[]){"RUNNING", "COMPLETED", "STOPPED", "ERROR", NULL}},
	{HOST(pairs, INTEGER)},
	{HOST(pairs_done, INTEGER)},
	{HOST(error, TEXT), .unset = UNSET_OMITTED},
	{HOST(cause_known, FLAG), .unset = UNSET_OMITTED},
	{HOST(serial, TEXT), .unset = UNSET_OMITTED},
	{0},
};

#define PORT(key, kind, member) FIELD_OF(key, kind, struct port_row, member), .unset = UNSET_OMITTED
#define PORT_RATE(key, member) PORT(key, REAL, member), .most = GBPS_MAX

const struct field port_row_fields[] = {
	{PORT("nic", TEXT, nic.name)},
	{PORT("model", TEXT, nic.model)},
	{PORT("board", TEXT, nic.board)},
	{PORT("driver", TEXT, nic.driver)},
	{PORT("firmware", TEXT, nic.firmware)},
	{PORT_RATE("link_gbps", nic.link_gbps)},
	{PORT_RATE("sent_gbps", best_gbps[SENDER]), KNOWN_IF(struct port_row, has_best[SENDER])},
	{PORT_RATE("received_gbps", best_gbps[RECEIVER]),
	 KNOWN_IF(struct port_row, has_best[RECEIVER])},
	{PORT_RATE("incast_gbps", incast_gbps), KNOWN_IF(struct port_row, has_incast)},
	{PORT_RATE("incast_min_gbps", incast_min_gbps)},
	{PORT("untested", TEXT, untested)},
	{0},
};

#define DELAY(key, owner, member) FIELD_OF(key, INTEGER, owner, member), .most = INFINITY

static const struct field rtt_fields[] = {
	{DELAY("min", struct matrix_cell, rtt_min_ns)},
	{DELAY("p50", struct matrix_cell, rtt_p50_ns)},
	{FIELD_OF("p99", ROUNDED, struct matrix_cell, rtt_p99_ns)},
	{FIELD_OF("max", ROUNDED, struct matrix_cell, rtt_max_ns)},
	{0},
};

static const struct field loaded_rtt_fields[] = {
	{DELAY("p50", struct loaded_delay, p50_ns)},
	{DELAY("p99", struct loaded_delay, p99_ns)},
	{0},
};

#define PATH(key, member) FIELD_OF(key, INTEGER, struct matrix_path, member), .most = UINT32_MAX

static const struct field path_fields[] = {
	{PATH("sent", sent)},
	{PATH("completed", completed)},
	{DELAY("rtt_p50_ns", struct matrix_path, rtt_p50_ns), .unset = UNSET_NEGATIVE},
	{PATH("lost_forward", lost[FORWARD]), .unset = UNSET_OMITTED},
	{PATH("lost_backward", lost[BACKWARD]), .unset = UNSET_OMITTED},
	{PATH("uncounted_forward", uncounted[FORWARD]), .unset = UNSET_OMITTED},
	{PATH("uncounted_backward", uncounted[BACKWARD]), .unset = UNSET_OMITTED},
	{PATH("large_sent_forward", large_sent[FORWARD]), .unset = UNSET_OMITTED},
	{PATH("large_sent_backward", large_sent[BACKWARD]), .unset = UNSET_OMITTED},
	{PATH("large_lost_forward", large_lost[FORWARD]), .unset = UNSET_OMITTED},
	{PATH("large_lost_backward", large_lost[BACKWARD]), .unset = UNSET_OMITTED},
	{0},
};

#define ROW(key, kind, member) FIELD_OF(key, kind, struct cell_row, member)
#define NAME(member) ROW(#member, TEXT, member), .least = 1, .most = NODE_NAME_SIZE - 1
#define COUNT(key, member) ROW(key, INTEGER, cell.member), .most = UINT32_MAX
#define IF_TIMED KNOWN_IF(struct cell_row, timed)
#define ONLY_IF(flag) KNOWN_IF(struct cell_row, flag), .unset = UNSET_OMITTED
#define RATE(member) ROW(#member, REAL, member), .most = GBPS_MAX, ONLY_IF(has_##member)

const struct field cell_row_fields[] = {
	{NAME(src), .required = true},
	{NAME(dst), .required = true},
	{NAME(src_port)},
	{NAME(dst_port)},
	{ROW("state", CHOICE, state),
	 .choices = (const char *const[]){"ok", "slow", "mtu", "lossy", "dead", "unrouted",
					  "unmeasured", "low_bandwidth", "untested", NULL}},
	{ROW("reason", TEXT, reason), .unset = UNSET_OMITTED},
	{ROW("rtt_ns", OBJECT, cell), .table = rtt_fields, IF_TIMED},
	{ROW("loss_ratio", REAL, loss_ratio), KNOWN_IF(struct cell_row, probed)},
	{DELAY("one_way_ns", struct cell_row, cell.one_way_ns), IF_TIMED},
	{ROW("one_way_doubt_ns", ROUNDED, one_way_uncertainty_ns), IF_TIMED},
	{ROW("stamps", CHOICE, cell.stamps), .choices = stamp_source_names, IF_TIMED},
	{COUNT("sent", sent), .required = true},
	{COUNT("completed", completed)},
	{COUNT("lost_forward", lost[FORWARD])},
	{COUNT("lost_backward", lost[BACKWARD])},
	{COUNT("dropped_forward", dropped[FORWARD])},
	{COUNT("dropped_backward", dropped[BACKWARD])},
	{COUNT("unconfirmed", unconfirmed), .unset = UNSET_OMITTED},
	{COUNT("large_sent_forward", large_sent[FORWARD]), .unset = UNSET_OMITTED},
	{COUNT("large_sent_backward", large_sent[BACKWARD]), .unset = UNSET_OMITTED},
	{COUNT("large_lost_forward", large_lost[FORWARD]), .unset = UNSET_OMITTED},
	{COUNT("large_lost_backward", large_lost[BACKWARD]), .unset = UNSET_OMITTED},
	{ROW("bandwidth", CHOICE, bandwidth),
	 .choices = (const char *const[]){"ok", "low", "untested", NULL}, ONLY_IF(has_bandwidth)},
	{RATE(gbps)},
	{RATE(alone_gbps)},
	{RATE(min_gbps)},
	{ROW("cpu_bound", FLAG, cpu_bound), .unset = UNSET_OMITTED},
	{ROW("loaded_rtt_ns", OBJECT, loaded), .table = loaded_rtt_fields, ONLY_IF(loaded.timed)},
	{ROW("loaded_loss_ratio", REAL, loaded.loss_ratio), ONLY_IF(loaded.probed)},
	{ARRAY_OF("paths", path_fields, struct cell_row, cell.paths, cell.path_count),
	 .unset = UNSET_OMITTED},
	{0},
};
