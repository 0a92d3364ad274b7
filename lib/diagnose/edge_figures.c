/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/edge_figures.h"

#include "base/util.h"

#define PACKED_EDGE_FIGURES 13
#define PACKED_PATH_FIGURES 3

static int64_t
median(const struct delay_summary *delays)
{
	return delays->known ? CLAMPED(delays->p50_ns, 0, (int64_t)UINT32_MAX) : DELAY_UNKNOWN;
}

static uint64_t
lost_on(const struct path_summary *path)
{
	return path->lost[FORWARD] + path->lost[BACKWARD];
}

static void
read_paths(const struct edge_record *record, struct edge_figures *figures)
{
	uint64_t unplaced = record->lost[FORWARD] + record->lost[BACKWARD];

	for (unsigned int i = 0; i < record->path_count; i++)
		unplaced -= lost_on(&record->paths[i]);
	for (unsigned int i = 0; i < record->path_count; i++) {
		const struct path_summary *path = &record->paths[i];
		uint32_t sent = MIN(path->sent, UINT32_MAX), completed = MIN(path->completed, sent);

		if (unplaced == 0)
			sent = completed + MIN(sent - completed, lost_on(path));
		figures->paths[i] = (struct path_figures){sent, completed, median(&path->rtt)};
	}
	figures->path_count = record->path_count;
}

struct edge_figures
edge_figures_of(const struct edge_record *record, int64_t usual_rtt_ns)
{
	uint64_t completed = MIN(record->completed, record->sent);
	uint64_t unconfirmed = MIN(record->unconfirmed, record->sent - completed);
	struct edge_figures figures = {
		.sent = record->sent - unconfirmed,
		.completed = completed,
		.unconfirmed = unconfirmed,
		.rtt_ns = median(&record->rtt),
		.least_rtt_ns = CLAMPED(record->rtt.min_ns, 0, (int64_t)UINT32_MAX),
		.usual_rtt_ns = CLAMPED(usual_rtt_ns, DELAY_UNKNOWN, (int64_t)UINT32_MAX),
		.stamps = STAMP_NIC,
	};

	for (int way = 0; way < DIRECTIONS; way++) {
		/* Records of release 0.1.0 can hold the losses of earlier windows. */
		figures.lost[way] = MIN(record->lost[way], PACKETS_PER_TRIPLET * figures.sent);
		figures.dropped[way] =
			MIN(record->dropped[way], PACKETS_PER_TRIPLET * figures.sent);
		figures.one_way_ns[way] = median(&record->one_way[way]);
		figures.stamps = MIN(figures.stamps, record->tx_source[way] ?: STAMP_NIC);
		figures.stamps = MIN(figures.stamps, record->rx_source[way] ?: STAMP_NIC);
	}
	read_paths(record, &figures);
	return figures;
}

bool
edge_figures_show_outage(const struct edge_figures *link, enum direction way)
{
	double failed = (double)(link->sent - link->completed);

	/* Packets lost one by one come to this only if nine in ten are. */
	return failed >= PACKETS_PER_TRIPLET && (double)link->lost[way] >= 2.5 * failed;
}

json_t *
edge_figures_pack(const struct edge_figures *figures)
{
	const int64_t values[PACKED_EDGE_FIGURES] = {figures->sent,
						     figures->completed,
						     figures->unconfirmed,
						     figures->lost[FORWARD],
						     figures->lost[BACKWARD],
						     figures->dropped[FORWARD],
						     figures->dropped[BACKWARD],
						     figures->rtt_ns,
						     figures->least_rtt_ns,
						     figures->one_way_ns[FORWARD],
						     figures->one_way_ns[BACKWARD],
						     figures->usual_rtt_ns,
						     figures->stamps};
	json_t *packed = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		json_array_append_new(packed, json_integer(values[i]));
	for (unsigned int i = 0; i < figures->path_count; i++) {
		json_array_append_new(packed, json_integer(figures->paths[i].sent));
		json_array_append_new(packed, json_integer(figures->paths[i].completed));
		json_array_append_new(packed, json_integer(figures->paths[i].rtt_ns));
	}
	return packed;
}

static int64_t
take_value(const json_t *packed, size_t *next, int64_t least, int64_t most)
{
	int64_t value = json_integer_value(json_array_get(packed, (*next)++));

	return CLAMPED(value, least, most);
}

bool
edge_figures_unpack(const json_t *packed, struct edge_figures *figures)
{
	size_t size = json_array_size(packed), next = 0;

	if (size < PACKED_EDGE_FIGURES ||
	    size > PACKED_EDGE_FIGURES + PACKED_PATH_FIGURES * PATHS_MAX)
		return false;
	*figures = (struct edge_figures){.sent = take_value(packed, &next, 0, UINT32_MAX)};
	figures->completed = take_value(packed, &next, 0, (int64_t)figures->sent);
	figures->unconfirmed = take_value(packed, &next, 0, UINT32_MAX);
	for (int way = 0; way < DIRECTIONS; way++)
		figures->lost[way] = take_value(packed, &next, 0, UINT32_MAX);
	for (int way = 0; way < DIRECTIONS; way++)
		figures->dropped[way] = take_value(packed, &next, 0, UINT32_MAX);
	figures->rtt_ns = take_value(packed, &next, DELAY_UNKNOWN, UINT32_MAX);
	figures->least_rtt_ns = take_value(packed, &next, 0, UINT32_MAX);
	for (int way = 0; way < DIRECTIONS; way++)
		figures->one_way_ns[way] = take_value(packed, &next, DELAY_UNKNOWN, UINT32_MAX);
	figures->usual_rtt_ns = take_value(packed, &next, DELAY_UNKNOWN, UINT32_MAX);
	figures->stamps = take_value(packed, &next, STAMP_USER, STAMP_NIC);
	while (next + PACKED_PATH_FIGURES <= size) {
		struct path_figures *path = &figures->paths[figures->path_count++];

		path->sent = take_value(packed, &next, 0, UINT32_MAX);
		path->completed = take_value(packed, &next, 0, path->sent);
		path->rtt_ns = take_value(packed, &next, DELAY_UNKNOWN, UINT32_MAX);
	}
	return true;
}
