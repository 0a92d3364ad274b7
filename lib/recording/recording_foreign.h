/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>

#include "recording/csv_reader.h"
#include "recording/edge_session.h"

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
};

int foreign_recording_read(struct foreign_reader *reader, struct csv_reader *csv,
			   struct error *err);

/* Ends all sessions and frees the reader's memory. */
void foreign_reader_finish(struct foreign_reader *reader, bool whole);
