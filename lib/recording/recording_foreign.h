/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>

#include "recording/recording_packet.h"

struct pair_key {
	char text[2 * NODE_NAME_SIZE + 1];
};

/*
 * Reads other tools' stamps, which say nothing of sessions or exchanges. The first row of a pair
 * sets who probes, and the pair goes on from file to file. Private to recording.c.
 */
struct foreign_reader {
	const struct recording_sink *sink;
	GHashTable *places;       /* by a row's names: twice the pair's index, plus the direction */
	struct pair_key last_key; /* rows often repeat it, and then need no hashing */
	int last_place;
	struct pair *pairs;
	size_t count;
	unsigned round_stamps_in_a_row;
	int64_t exchanges; /* of rows of four stamps, which it numbers */
};

int foreign_recording_read(struct foreign_reader *reader, struct csv_reader *csv,
			   struct error *err);

/* One packet between the nodes that the row names: from src to dst, or the other way. */
int foreign_reader_add(struct foreign_reader *reader, const struct csv_row *row,
		       const struct packet_row *packet, bool from_dst, struct error *err);

/* Ends all sessions and frees the reader's memory. */
void foreign_reader_finish(struct foreign_reader *reader, bool whole);
