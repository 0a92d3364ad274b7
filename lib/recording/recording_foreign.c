/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/recording_foreign.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/map.h"
#include "base/nanotime.h"
#include "base/vector.h"
#include "recording/packet_joiner.h"
#include "recording/recording_format.h"

/* A spreadsheet keeps 15 digits. Shown in full, a Unix time in nanoseconds then ends in 0000. */
#define UNIX_TIME_LEAST_NS INT64_C(1000000000000000000)
#define SPREADSHEET_STEP_NS 10000
#define ROUND_STAMPS_MAX 16

struct pair {
	struct edge_session edge;
	void *session; /* NULL between two */
	struct packet_joiner joiner;
	bool timed, seen[DIRECTIONS];
	int64_t first_ns;
};

/* The lengths come first, so that cells with any bytes in them match no other pair's key. */
static const char *
make_key(const struct csv_cell *from, const struct csv_cell *to, struct pair_key *key)
{
	char *end = mempcpy(key->text + 2, from->text, from->bytes);

	*(char *)mempcpy(end, to->text, to->bytes) = '\0';
	key->text[0] = (char)from->bytes;
	key->text[1] = (char)to->bytes;
	return key->text;
}

/* Returns twice the pair's index, plus the row's direction. A new pair is added. */
static int
find_pair(struct foreign_reader *reader, const struct csv_row *row, struct error *err)
{
	const struct csv_cell *src = &row->cells[COLUMN_SRC], *dst = &row->cells[COLUMN_DST];
	int place = 2 * (int)reader->count;
	struct edge_session edge;
	struct pair_key key;
	void *known;

	reader->places = reader->places ?: name_map_create(NULL);
	if (src->bytes > 0 && src->bytes < NODE_NAME_SIZE && dst->bytes > 0 &&
	    dst->bytes < NODE_NAME_SIZE) {
		if (strcmp(make_key(src, dst, &key), reader->last_key.text) == 0)
			return reader->last_place;
		if (g_hash_table_lookup_extended(reader->places, key.text, NULL, &known)) {
			reader->last_key = key;
			return reader->last_place = GPOINTER_TO_INT(known);
		}
	}
	edge = (struct edge_session){0};
	if (packet_row_read_nodes(row, &edge, err) < 0)
		return -EINVAL;
	if (strcmp(edge.src, edge.dst) == 0)
		return csv_error(row, err, "src and dst are both %s; give each clock its own name",
				 edge.src);
	if (reader->count == RECORDING_EDGES_MAX)
		return refuse_too_many_edges(row, err);
	APPEND(reader->pairs, reader->count)->edge = edge;
	g_hash_table_insert(reader->places, g_strdup(make_key(src, dst, &key)),
			    GINT_TO_POINTER(place + FORWARD));
	g_hash_table_insert(reader->places, g_strdup(make_key(dst, src, &key)),
			    GINT_TO_POINTER(place + BACKWARD));
	return place;
}

static void
hand_over(const struct foreign_reader *reader, struct pair *pair, bool all)
{
	for (const struct exchange *exchange; (exchange = packet_joiner_take(&pair->joiner, all));)
		reader->sink->add(pair->session, exchange);
}

static void
end_session(const struct foreign_reader *reader, struct pair *pair, bool whole)
{
	if (whole)
		hand_over(reader, pair, true);
	if (pair->session != NULL)
		reader->sink->end(pair->session, whole);
	packet_joiner_clear(&pair->joiner);
	*pair = (struct pair){.edge = pair->edge};
}

static int
add_packet(struct foreign_reader *reader, struct pair *pair, const struct csv_row *row,
	   const struct packet_row *packet, enum direction direction, struct error *err)
{
	const struct stamp *at_src = packet_stamp_at_src(packet, direction);
	int rc = 0;

	/* The clock of src stepped back or restarted, unless the rows are simply out of order. */
	if (pair->timed && stamp_taken(at_src) &&
	    pair->joiner.newest_ns - at_src->ns > JOIN_WAIT_NS) {
		double back_s = (double)(pair->joiner.newest_ns - at_src->ns) / NS_PER_S;

		if (!pair->seen[FORWARD] || !pair->seen[BACKWARD] ||
		    pair->joiner.newest_ns - pair->first_ns < JOIN_WAIT_NS / 2)
			return csv_error(
				row, err,
				"the rows of %s and %s go back by %.1f s; put both directions "
				"in one file, oldest first and within a second of each other",
				pair->edge.src, pair->edge.dst, back_s);
		log_warning("%s:%" PRIu64
			    ": the clock of %s goes back by %.1f s; its edge to %s starts anew",
			    row->path, row->line, pair->edge.src, back_s, pair->edge.dst);
		end_session(reader, pair, true);
	}

	if (pair->session == NULL) {
		struct recorded_session recorded = {
			.edge = pair->edge,
			.sources_known = row->cells[COLUMN_TX_SOURCE].text != NULL,
			.path = row->path,
		};

		rc = reader->sink->begin(reader->sink->context, &recorded, &pair->session, err);
	}
	if (rc < 0 || (!pair->timed && !stamp_taken(at_src)))
		return rc;
	if (!pair->timed)
		pair->first_ns = pair->joiner.newest_ns = at_src->ns;
	pair->timed = pair->seen[direction] = true;
	if (packet_joiner_add(&pair->joiner, packet, direction) < 0)
		return error_no_memory(err);
	hand_over(reader, pair, false);
	return 0;
}

int
foreign_reader_add(struct foreign_reader *reader, const struct csv_row *row,
		   const struct packet_row *packet, bool from_dst, struct error *err)
{
	int place;

	/* Packets may leave on a round schedule, but they do not arrive on one. */
	if (packet->passage.rx.ns >= UNIX_TIME_LEAST_NS) {
		bool is_round = packet->passage.rx.ns % SPREADSHEET_STEP_NS == 0;

		reader->round_stamps_in_a_row = is_round ? reader->round_stamps_in_a_row + 1 : 0;
	}
	if (reader->round_stamps_in_a_row == ROUND_STAMPS_MAX)
		return csv_error(
			row, err,
			"every time of arrival ends in 0000 ns, so a spreadsheet has rounded "
			"the stamps to 15 digits; use the original file, or import the "
			"column as text");

	if ((place = find_pair(reader, row, err)) < 0)
		return place;
	return add_packet(reader, &reader->pairs[place / 2], row, packet, (place % 2) ^ from_dst,
			  err);
}

int
foreign_recording_read(struct foreign_reader *reader, struct csv_reader *csv, struct error *err)
{
	const struct csv_row *row;
	int rc;

	while ((rc = csv_next(csv, &row, err)) > 0) {
		struct packet_row packet;

		if ((rc = packet_row_read(row, &packet, err)) < 0 ||
		    (rc = foreign_reader_add(reader, row, &packet, false, err)) < 0)
			return rc;
	}
	return rc;
}

void
foreign_reader_finish(struct foreign_reader *reader, bool whole)
{
	for (size_t i = 0; i < reader->count; i++)
		end_session(reader, &reader->pairs[i], whole);
	g_free(reader->pairs);
	g_clear_pointer(&reader->places, g_hash_table_destroy);
}
