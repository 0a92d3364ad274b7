/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/edge_figures.h"

#include <string.h>

#include "base/util.h"

static int64_t
median(const struct delay_summary *delays)
{
	return delays->known ? CLAMPED(delays->p50_ns, 0, (int64_t)UINT32_MAX) : DELAY_UNKNOWN;
}

struct edge_figures
edge_figures_of(const struct edge_record *record, int64_t usual_rtt_ns)
{
	uint64_t completed = MIN(record->completed, record->sent);
	uint64_t unconfirmed = MIN(record->unconfirmed, record->sent - completed);
	uint64_t unplaced = record->lost[FORWARD] + record->lost[BACKWARD];
	struct edge_figures figures = {
		.sent = record->sent - unconfirmed,
		.completed = completed,
		.unconfirmed = unconfirmed,
		.rtt_ns = median(&record->rtt),
		.least_rtt_ns = CLAMPED(record->rtt.min_ns, 0, (int64_t)UINT32_MAX),
		.usual_rtt_ns = CLAMPED(usual_rtt_ns, DELAY_UNKNOWN, (int64_t)UINT32_MAX),
		.stamps = STAMP_NIC,
		.path_count = record->path_count,
	};

	for (int way = 0; way < DIRECTIONS; way++) {
		/* Records of release 0.1.0 can hold the losses of earlier windows. */
		figures.lost[way] = MIN(record->lost[way], PACKETS_PER_TRIPLET * figures.sent);
		figures.dropped[way] =
			MIN(record->dropped[way], PACKETS_PER_TRIPLET * figures.sent);
		figures.one_way_ns[way] = median(&record->one_way[way]);
		if (record->tx_source[way] != STAMP_NONE)
			figures.stamps = MIN(figures.stamps, record->tx_source[way]);
		if (record->rx_source[way] != STAMP_NONE)
			figures.stamps = MIN(figures.stamps, record->rx_source[way]);
	}

	/* If every loss is placed on a path, a path's other failures are known not to be losses. */
	for (unsigned int i = 0; i < record->path_count; i++)
		unplaced -= record->paths[i].lost[FORWARD] + record->paths[i].lost[BACKWARD];
	for (unsigned int i = 0; i < record->path_count; i++) {
		const struct path_summary *path = &record->paths[i];
		uint32_t sent = MIN(path->sent, UINT32_MAX), done = MIN(path->completed, sent);
		uint64_t lost = path->lost[FORWARD] + path->lost[BACKWARD];

		if (unplaced == 0)
			sent = done + MIN(sent - done, lost);
		figures.paths[i] = (struct path_figures){sent, done, median(&path->rtt)};
	}
	return figures;
}

bool
edge_figures_show_outage(const struct edge_figures *figures, enum direction way)
{
	double failed = (double)(figures->sent - figures->completed);

	/* Independent losses average 2.5 per failed exchange only at a loss ratio of over 80%. */
	return failed >= PACKETS_PER_TRIPLET && (double)figures->lost[way] >= 2.5 * failed;
}

#define COUNT(owner, member) FIELD_OF(#member, INTEGER, struct owner, member), .most = UINT32_MAX
#define DELAY(owner, member) COUNT(owner, member), .least = DELAY_UNKNOWN

/* The packed array has the edge's values in this order, and then those of each path. */
static const struct field packed_edge[] = {
	{COUNT(edge_figures, sent)},
	{COUNT(edge_figures, completed)},
	{COUNT(edge_figures, unconfirmed)},
	{COUNT(edge_figures, lost[FORWARD])},
	{COUNT(edge_figures, lost[BACKWARD])},
	{COUNT(edge_figures, dropped[FORWARD])},
	{COUNT(edge_figures, dropped[BACKWARD])},
	{DELAY(edge_figures, rtt_ns)},
	{COUNT(edge_figures, least_rtt_ns)},
	{DELAY(edge_figures, one_way_ns[FORWARD])},
	{DELAY(edge_figures, one_way_ns[BACKWARD])},
	{DELAY(edge_figures, usual_rtt_ns)},
	{COUNT(edge_figures, stamps)},
	{0},
};
static const struct field packed_path[] = {{COUNT(path_figures, sent)},
					   {COUNT(path_figures, completed)},
					   {DELAY(path_figures, rtt_ns)},
					   {0}};

static void
pack(json_t *packed, const struct field *field, const void *values)
{
	for (; !field_ends_table(field); field++)
		json_array_append_new(packed,
				      field_write(field, (const char *)values + field->offset));
}

static json_t *
write_figures(const void *member)
{
	const struct edge_figures *figures = member;
	json_t *packed = json_array();

	pack(packed, packed_edge, figures);
	for (unsigned int i = 0; i < figures->path_count; i++)
		pack(packed, packed_path, &figures->paths[i]);
	return packed;
}

static bool
unpack(const json_t *packed, size_t *next, const struct field *field, void *values)
{
	struct error err;

	for (; !field_ends_table(field); field++)
		if (field_read(field, json_array_get(packed, (*next)++),
			       (char *)values + field->offset, &err) < 0)
			return false;
	return true;
}

static int
read_figures(const struct field *field, const json_t *packed, void *member, struct error *err)
{
	struct edge_figures *figures = memset(member, 0, sizeof(*figures));
	size_t next = 0;
	bool valid = unpack(packed, &next, packed_edge, figures);

	figures->completed = MIN(figures->completed, figures->sent);
	figures->stamps = CLAMPED(figures->stamps, STAMP_USER, STAMP_NIC);
	while (valid && next < json_array_size(packed) && figures->path_count < PATHS_MAX) {
		struct path_figures *path = &figures->paths[figures->path_count++];

		valid = unpack(packed, &next, packed_path, path);
		path->completed = MIN(path->completed, path->sent);
	}
	return valid && next == json_array_size(packed)
		       ? 0
		       : error_set(err, EINVAL, "\"%s\" is malformed", field->name);
}

const struct field_codec edge_figures_codec = {read_figures, write_figures};
