/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/recording_packet.h"

#include <glib.h>

#include "recording/csv_integer.h"
#include "recording/recording_format.h"

static int
read_source(const struct csv_row *row, int column, uint8_t *source, struct error *err)
{
	const struct csv_cell *cell = &row->cells[column];

	*source = STAMP_USER;
	if (cell->bytes == 0)
		return 0;
	/* The names differ in length, which finds the right one at once. */
	*source = cell->bytes == 3 ? STAMP_NIC : cell->bytes == 6 ? STAMP_KERNEL : STAMP_USER;
	for (size_t i = 0; i <= cell->bytes; i++)
		if ((i < cell->bytes ? cell->text[i] | ('a' - 'A') : '\0') !=
		    stamp_source_names[*source][i])
			return csv_error(row, err, "%s must be user, kernel or nic",
					 row->names[column]);
	return 0;
}

static int
read_stamp(const struct csv_row *row, int column, int details, struct stamp *stamp,
	   struct error *err)
{
	int64_t slack_ns = 0, nic_slack_ns = 0, epoch = 0;
	int rc = csv_integer(row, column, -STAMP_MAX_NS, STAMP_MAX_NS, &stamp->ns, err);

	if (rc <= 0)
		return rc;
	rc = read_source(row, details + STAMP_COLUMN_SOURCE, &stamp->source, err);
	if (rc >= 0)
		rc = csv_integer(row, details + STAMP_COLUMN_SLACK_NS, 0, UINT32_MAX, &slack_ns,
				 err);
	stamp->slack_ns = slack_ns;
	if (rc < 0 || stamp->source != STAMP_NIC)
		return rc;

	rc = csv_integer(row, details + STAMP_COLUMN_NIC_NS, INT64_MIN, INT64_MAX, &stamp->nic_ns,
			 err);
	/* Another tool's NIC stamps, with no host clock beside them. */
	if (rc == 0) {
		stamp->nic_ns = stamp->ns;
		stamp->nic_slack_ns = stamp->slack_ns;
	}
	if (rc <= 0)
		return rc;
	rc = csv_integer(row, details + STAMP_COLUMN_NIC_SLACK_NS, 0, UINT32_MAX, &nic_slack_ns,
			 err);
	if (rc >= 0)
		rc = csv_integer(row, details + STAMP_COLUMN_NIC_EPOCH, 0, UINT8_MAX, &epoch, err);
	stamp->nic_slack_ns = nic_slack_ns;
	stamp->nic_epoch = epoch;
	return rc;
}

int
packet_row_read(const struct csv_row *row, struct packet_row *packet, struct error *err)
{
	int64_t part = 0, path = 0;
	int rc;

	*packet = (struct packet_row){0};
	if (row->cells[COLUMN_TX_NS].text == NULL)
		return csv_error(row, err, "the row ends before its tx_ns; mend or remove it");
	rc = read_stamp(row, COLUMN_TX_NS, COLUMN_TX_SOURCE, &packet->passage.tx, err);
	if (rc >= 0)
		rc = read_stamp(row, COLUMN_RX_NS, COLUMN_RX_SOURCE, &packet->passage.rx, err);
	if (rc >= 0)
		rc = csv_integer(row, COLUMN_SEQ, 0, INT64_MAX, &packet->seq, err);
	packet->has_seq = rc > 0;
	if (rc >= 0)
		rc = csv_integer(row, COLUMN_PART, 1, 2, &part, err);
	if (rc >= 0)
		rc = csv_integer(row, COLUMN_PATH, 0, PATHS_MAX - 1, &path, err);
	packet->part = (int)part - 1;
	packet->path = path;
	return MIN(rc, 0);
}

static int
read_node(const struct csv_row *row, int column, char *name, struct error *err)
{
	const struct csv_cell *cell = &row->cells[column];

	if (cell->bytes == 0 || cell->bytes >= NODE_NAME_SIZE)
		return csv_error(row, err, "%s must be a node's name of 1 to %d bytes",
				 row->names[column], NODE_NAME_SIZE - 1);
	if (!g_utf8_validate_len(cell->text, cell->bytes, NULL))
		return csv_error(row, err, "%s is not UTF-8; save the file as UTF-8 text",
				 row->names[column]);
	csv_unquote(cell, name);
	return 0;
}

int
packet_row_read_nodes(const struct csv_row *row, struct edge_session *edge, struct error *err)
{
	int rc = read_node(row, COLUMN_SRC, edge->src, err);

	return rc < 0 ? rc : read_node(row, COLUMN_DST, edge->dst, err);
}

int
refuse_too_many_edges(const struct csv_row *row, struct error *err)
{
	return csv_error(row, err, "more than the limit of %d edges; replay a part of the fleet",
			 RECORDING_EDGES_MAX);
}
