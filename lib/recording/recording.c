/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/recording.h"

#include <assert.h>

#include "recording/recording_foreign.h"
#include "recording/recording_format.h"
#include "recording/recording_own.h"

#define REQUIRED_COLUMNS                                                                           \
	(1U << COLUMN_SRC | 1U << COLUMN_DST | 1U << COLUMN_TX_NS | 1U << COLUMN_RX_NS)

static_assert(COLUMN_COUNT <= CSV_NAMES_MAX, "a row has a cell for every column");

int
recording_read(const char *const *paths, const struct recording_sink *sink, struct error *err)
{
	struct foreign_reader foreign = {.sink = sink};
	int rc = 0;

	for (; *paths != NULL && rc == 0; paths++) {
		struct csv_reader *csv;

		if ((rc = csv_open(*paths, recording_column_names, REQUIRED_COLUMNS, &csv, err)) <
		    0)
			break;
		if (csv_has_column(csv, COLUMN_EDGE_SESSION) && csv_has_column(csv, COLUMN_SENT_NS))
			rc = own_recording_read(csv, sink, err);
		else
			rc = foreign_recording_read(&foreign, csv, err);
		csv_close(csv);
	}
	foreign_reader_finish(&foreign, rc == 0);
	return rc;
}
