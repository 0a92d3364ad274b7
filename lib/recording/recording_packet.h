/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "recording/csv_reader.h"
#include "recording/edge_session.h"

/* The columns that every kind of recording has. Private to its readers. */

#define STAMP_MAX_NS ((INT64_C(1) << 62) - 1)
#define NO_PART (-1)

struct packet_row {
	struct passage passage;
	bool has_seq;
	int64_t seq;
	int part; /* 0, 1 or NO_PART */
	uint16_t path;
};

int packet_row_read(const struct csv_row *row, struct packet_row *packet, struct error *err);

/* Sets edge->src and edge->dst. */
int packet_row_read_nodes(const struct csv_row *row, struct edge_session *edge, struct error *err);

int refuse_too_many_edges(const struct csv_row *row, struct error *err);
