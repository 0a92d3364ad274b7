/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/recording.h"

#include <assert.h>

#include "recording/recording_foreign.h"
#include "recording/recording_format.h"
#include "recording/recording_four_stamps.h"
#include "recording/recording_own.h"

#define PACKET_COLUMNS                                                                             \
	(1U << COLUMN_SRC | 1U << COLUMN_DST | 1U << COLUMN_TX_NS | 1U << COLUMN_RX_NS)
#define FOUR_STAMP_COLUMNS (0xfU << COLUMN_T1)

static_assert(COLUMN_NAMES <= CSV_NAMES_MAX, "a row has a cell for every column");

static const struct csv_layouts layouts = {
	recording_column_names, {PACKET_COLUMNS, FOUR_STAMP_COLUMNS}, FOUR_STAMP_COLUMNS};

int
recording_read(const char *const *paths, const struct recording_sink *sink, struct error *err)
{
	struct foreign_reader foreign = {.sink = sink};
	int rc = 0;

	for (; *paths != NULL && rc == 0; paths++) {
		struct csv_reader *csv;

		if ((rc = csv_open(*paths, &layouts, &csv, err)) < 0)
			break;
		if (!csv_has_column(csv, COLUMN_TX_NS) || !csv_has_column(csv, COLUMN_RX_NS) ||
		    !csv_has_column(csv, COLUMN_SRC) || !csv_has_column(csv, COLUMN_DST))
			rc = four_stamps_read(&foreign, csv, err);
		else if (csv_has_column(csv, COLUMN_EDGE_SESSION) &&
			 csv_has_column(csv, COLUMN_SENT_NS))
			rc = own_recording_read(csv, sink, err);
		else
			rc = foreign_recording_read(&foreign, csv, err);
		csv_close(csv);
	}
	foreign_reader_finish(&foreign, rc == 0);
	return rc;
}
