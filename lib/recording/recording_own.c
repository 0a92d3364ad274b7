/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/recording_own.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/vector.h"
#include "recording/csv_integer.h"
#include "recording/recording_format.h"
#include "recording/recording_packet.h"

struct open_session {
	int64_t number;
	struct edge_session edge;
	void *handle;
};

struct own_reader {
	const struct recording_sink *sink;
	struct open_session *sessions; /* by rising number */
	size_t count;
	const struct open_session *current; /* whose exchange is being put together, or NULL */
	struct exchange exchange;
	uint64_t unrecorded;
	bool begun;
};

static void
hand_over(struct own_reader *reader)
{
	if (reader->current != NULL)
		reader->sink->add(reader->current->handle, &reader->exchange);
	reader->current = NULL;
}

/* The index of the first session with this number or a higher one. */
static size_t
position_of(const struct own_reader *reader, int64_t number)
{
	size_t low = 0, high = reader->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (reader->sessions[middle].number < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const struct open_session *
find_session(const struct own_reader *reader, int64_t number)
{
	size_t at = position_of(reader, number);

	return at < reader->count && reader->sessions[at].number == number ? &reader->sessions[at]
									   : NULL;
}

static bool
same_ports(const struct edge_session *a, const struct edge_session *b)
{
	return a->src_port[0] != '\0' && strcmp(a->dst, b->dst) == 0 &&
	       strcmp(a->src, b->src) == 0 && strcmp(a->src_port, b->src_port) == 0 &&
	       strcmp(a->dst_port, b->dst_port) == 0;
}

static int
begin_session(struct own_reader *reader, const struct csv_row *row, int64_t number,
	      struct error *err)
{
	const struct csv_cell *cell = &row->cells[COLUMN_SESSION_INFO];
	struct recorded_session recorded = {.sources_known = true, .path = row->path};
	json_auto_t *info = NULL;
	size_t kept = 0, at;
	void *handle = NULL;
	int rc = packet_row_read_nodes(row, &recorded.edge, err);

	if (rc < 0)
		return rc;
	if (cell->bytes > 0) {
		g_autofree char *text = g_malloc(cell->bytes + 1);
		double version;

		info = json_loadb(text, csv_unquote(cell, text), 0, NULL);
		version = json_number_value(json_object_get(info, "v"));
		if (version > RECORDING_VERSION)
			return csv_error(
				row, err,
				"a recording of version %g, which only a later Sonde can read",
				version);
		if (!json_is_object(info) ||
		    fields_read(info, session_info_fields, &recorded, err) < 0)
			return csv_error(row, err,
					 "session_info is damaged; use the file as recorded");
	}

	/* An edge has one session at a time, and a restarted daemon gives out the numbers again. */
	for (size_t i = 0; i < reader->count; i++) {
		const struct open_session *old = &reader->sessions[i];

		if (old->number == number || same_ports(&old->edge, &recorded.edge))
			reader->sink->end(old->handle, true);
		else if (kept++ != i)
			reader->sessions[kept - 1] = *old;
	}
	reader->count = kept;

	if (reader->count == RECORDING_EDGES_MAX)
		return refuse_too_many_edges(row, err);
	if ((rc = reader->sink->begin(reader->sink->context, &recorded, &handle, err)) < 0)
		return rc;
	at = position_of(reader, number);
	APPEND(reader->sessions, reader->count);
	memmove(&reader->sessions[at + 1], &reader->sessions[at],
		(reader->count - 1 - at) * sizeof(*reader->sessions));
	reader->sessions[at] = (struct open_session){number, recorded.edge, handle};
	return 0;
}

static int
read_counts(struct own_reader *reader, const struct csv_row *row, struct error *err)
{
	struct exchange *exchange = &reader->exchange;
	int64_t value = 0;
	int rc = csv_integer(row, COLUMN_COMPLETED, 0, 1, &value, err);
	bool left_open = rc == 0 && row->cells[COLUMN_COMPLETED].text != NULL;

	exchange->completed = value;
	if (exchange->stage == EXCHANGE_SETTLED)
		exchange->unconfirmed = left_open;
	else if (left_open)
		exchange->stage = EXCHANGE_OVERDUE;
	for (int direction = 0; direction < DIRECTIONS && rc >= 0; direction++) {
		rc = csv_integer(row, COLUMN_LOST_FORWARD + direction, 0, UINT32_MAX, &value, err);
		exchange->lost[direction] = value;
		if (rc >= 0)
			rc = csv_integer(row, COLUMN_DROPPED_FORWARD + direction, 0, UINT32_MAX,
					 &value, err);
		exchange->dropped[direction] = value;
	}
	if (rc >= 0)
		rc = csv_integer(row, COLUMN_UNRECORDED, 0, STAMP_MAX_NS, &value, err);
	reader->unrecorded += value;
	return MIN(rc, 0);
}

/* The first row of an exchange. */
static int
read_leading_row(struct own_reader *reader, const struct csv_row *row, int64_t number,
		 const struct packet_row *packet, struct error *err)
{
	const struct open_session *session;
	int rc = 0;

	hand_over(reader);
	reader->begun = true;
	if (row->cells[COLUMN_SESSION_INFO].bytes > 0 || find_session(reader, number) == NULL)
		rc = begin_session(reader, row, number, err);
	session = find_session(reader, number);
	if (rc < 0 || session == NULL)
		return rc;
	reader->exchange = (struct exchange){
		.seq = packet->seq, .path = packet->path, .passages[FORWARD][0] = packet->passage};
	if (packet->part == NO_PART && row->cells[COLUMN_PART].text != NULL)
		reader->exchange.stage = EXCHANGE_SETTLED;
	rc = csv_integer(row, COLUMN_SENT_NS, -STAMP_MAX_NS, STAMP_MAX_NS,
			 &reader->exchange.sent_ns, err);
	if (rc == 0)
		return csv_error(
			row, err,
			"sent_ns is empty in an exchange's first row; remove the exchange");
	if (rc < 0)
		return rc;
	reader->current = session;
	return read_counts(reader, row, err);
}

static int
read_row(struct own_reader *reader, const struct csv_row *row, struct error *err)
{
	struct packet_row packet;
	int64_t number = 0, from_prober = 0;
	int rc = packet_row_read(row, &packet, err);

	if (rc >= 0)
		rc = csv_integer(row, COLUMN_EDGE_SESSION, 1, UINT32_MAX, &number, err);
	if (rc > 0)
		rc = csv_integer(row, COLUMN_FROM_PROBER, 0, 1, &from_prober, err);
	if (rc == 0)
		return csv_error(row, err, "edge_session or from_prober is empty; remove the row");
	if (rc < 0)
		return rc;
	if (from_prober && packet.part != 1)
		return read_leading_row(reader, row, number, &packet, err);
	if (!reader->begun)
		return 0; /* the file was cut from a longer one */
	if (reader->current == NULL || reader->current->number != number ||
	    reader->exchange.seq != packet.seq || packet.part == NO_PART)
		return csv_error(
			row, err,
			"the row is not beside the others of its exchange; use the file in "
			"its recorded order, or remove the column edge_session");
	reader->exchange.passages[from_prober ? FORWARD : BACKWARD][packet.part] = packet.passage;
	return 0;
}

int
own_recording_read(struct csv_reader *csv, const struct recording_sink *sink, struct error *err)
{
	struct own_reader reader = {.sink = sink};
	const struct csv_row *row;
	int rc;

	while ((rc = csv_next(csv, &row, err)) > 0) {
		if (!row->ended && row->cells[COLUMN_SESSION_INFO].text == NULL)
			log_warning("%s:%" PRIu64 ": skipping a last row that was cut short",
				    row->path, row->line);
		else if ((rc = read_row(&reader, row, err)) < 0)
			break;
	}
	if (rc == 0)
		hand_over(&reader);
	if (rc == 0 && reader.unrecorded > 0)
		log_warning("%s lacks %" PRIu64 " exchanges that the recorder dropped, so its "
			    "figures will differ from the journal's",
			    row->path, reader.unrecorded);
	for (size_t i = 0; i < reader.count; i++)
		sink->end(reader.sessions[i].handle, rc == 0);
	g_free(reader.sessions);
	return rc;
}
