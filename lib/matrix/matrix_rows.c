/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_rows.h"

#include <math.h>

#define HOST(member, kind) FIELD_OF(#member, kind, struct host_row, member)

const struct field host_row_fields[] = {
	{HOST(node, TEXT)},
	{HOST(state, CHOICE),
	 .choices = (const char *const[]){"RUNNING", "COMPLETED", "STOPPED", "ERROR", NULL}},
	{HOST(pairs, INTEGER)},
	{HOST(pairs_done, INTEGER)},
	{HOST(error, TEXT), .unset = UNSET_OMITTED},
	{HOST(cause_known, FLAG), .unset = UNSET_OMITTED},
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

const struct field cell_row_fields[] = {
	{NAME(src), .required = true},
	{NAME(dst), .required = true},
	{NAME(src_port)},
	{NAME(dst_port)},
	{ROW("state", CHOICE, state),
	 .choices = (const char *const[]){"ok", "slow", "mtu", "lossy", "dead", "unrouted",
					  "unmeasured", NULL}},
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
	{ARRAY_OF("paths", path_fields, struct cell_row, cell.paths, cell.path_count),
	 .unset = UNSET_OMITTED},
	{0},
};
