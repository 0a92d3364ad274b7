/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/recording_rows.h"

#include <glib.h>
#include <string.h>

#include "recording/recording_format.h"

/* An apostrophe keeps a spreadsheet from taking a name for a formula. */
static char *
text_cell(const char *text)
{
	const char *quote = strpbrk(text, ",\"\r\n") != NULL ? "\"" : "";
	g_autoptr(GString) doubled = g_string_new(text);

	g_string_replace(doubled, "\"", "\"\"", 0);
	return g_strconcat(quote, strspn(text, "=+-@\t\r") > 0 ? "'" : "", doubled->str, quote,
			   NULL);
}

struct session_cells *
session_cells_create(const struct edge_session *session, json_t *settings)
{
	json_auto_t *info =
		fields_write(json_pack("{si}", "v", RECORDING_VERSION), session_info_fields,
			     &(struct recorded_session){*session, settings});
	g_autofree char *text = json_dumps(info, JSON_COMPACT);
	g_autofree char *src = text_cell(session->src), *dst = text_cell(session->dst);
	struct session_cells *cells = g_new(struct session_cells, 1);

	cells->nodes[FORWARD] = g_strconcat(src, ",", dst, NULL);
	cells->nodes[BACKWARD] = g_strconcat(dst, ",", src, NULL);
	cells->info = text_cell(text);
	return cells;
}

void
session_cells_destroy(void *session_cells)
{
	struct session_cells *cells = session_cells;

	g_free(cells->nodes[FORWARD]);
	g_free(cells->nodes[BACKWARD]);
	g_free(cells->info);
	g_free(cells);
}

char *
recording_put_header(char *out)
{
	for (int i = 0; i < COLUMN_COUNT; i++)
		out = stpcpy(stpcpy(out, recording_column_names[i]),
			     i + 1 < COLUMN_COUNT ? "," : "\n");
	return out;
}

/* A comma, then the number if it is `present`. snprintf() could not keep up with a poll core. */
static char *
put_number(char *out, int64_t value, bool present)
{
	char digits[20], *end = digits + sizeof(digits), *first = end;
	uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;

	*out++ = ',';
	if (!present)
		return out;
	if (value < 0)
		*out++ = '-';
	for (; rest >= 100; rest /= 100) {
		unsigned pair = rest % 100;

		*--first = (char)('0' + pair % 10);
		*--first = (char)('0' + pair / 10);
	}
	do
		*--first = (char)('0' + rest % 10);
	while ((rest /= 10) != 0);
	return mempcpy(out, first, end - first);
}

static char *
put_nonzero(char *out, int64_t value)
{
	return put_number(out, value, value != 0);
}

static char *
put_stamp_details(char *out, const struct stamp *stamp)
{
	bool taken = stamp_taken(stamp), nic = stamp->source == STAMP_NIC;

	*out++ = ',';
	if (taken)
		out = stpcpy(out, stamp_source_names[stamp->source]);
	out = put_nonzero(out, taken ? stamp->slack_ns : 0);
	out = put_number(out, stamp->nic_ns, nic);
	out = put_nonzero(out, nic ? stamp->nic_slack_ns : 0);
	return put_nonzero(out, nic ? stamp->nic_epoch : 0);
}

static char *
put_packet(char *out, const struct recorded_exchange *item, const struct session_cells *cells,
	   enum direction direction, int part)
{
	const struct passage *passage = &item->exchange.passages[direction][part];

	out = stpcpy(out, cells->nodes[direction]);
	out = put_number(out, item->exchange.seq, true);
	/* The first row of a later outcome stands for no packet. */
	out = put_number(out, part + 1, part > 0 || item->exchange.stage != EXCHANGE_SETTLED);
	out = put_number(out, passage->tx.ns, stamp_taken(&passage->tx));
	out = put_number(out, passage->rx.ns, stamp_taken(&passage->rx));
	out = put_number(out, item->exchange.path, true);
	out = put_stamp_details(out, &passage->tx);
	out = put_stamp_details(out, &passage->rx);
	out = put_number(out, item->session, true);
	return put_number(out, direction == FORWARD, true);
}

char *
recording_put_rows(char *out, const struct recorded_exchange *item, struct session_cells *cells)
{
	const struct exchange *exchange = &item->exchange;

	out = put_packet(out, item, cells, FORWARD, 0);
	out = put_number(out, exchange->sent_ns, true);
	out = put_number(out, exchange->completed,
			 exchange->stage != EXCHANGE_OVERDUE && !exchange->unconfirmed);
	out = put_nonzero(out, exchange->lost[FORWARD]);
	out = put_nonzero(out, exchange->lost[BACKWARD]);
	out = put_nonzero(out, exchange->dropped[FORWARD]);
	out = put_nonzero(out, exchange->dropped[BACKWARD]);
	out = put_nonzero(out, (int64_t)item->unrecorded);
	*out++ = ',';
	if (cells->info != NULL)
		out = stpcpy(out, cells->info);
	g_clear_pointer(&cells->info, g_free);
	*out++ = '\n';

	/* The other packets that left a stamp, with the exchange's own columns empty. */
	for (int packet = 1; packet < 2 * DIRECTIONS; packet++) {
		const struct passage *passage = &exchange->passages[packet / 2][packet % 2];

		if (!stamp_taken(&passage->tx) && !stamp_taken(&passage->rx))
			continue;
		out = put_packet(out, item, cells, packet / 2, packet % 2);
		memset(out, ',', COLUMN_COUNT - COLUMN_SENT_NS);
		out += COLUMN_COUNT - COLUMN_SENT_NS;
		*out++ = '\n';
	}
	return out;
}
