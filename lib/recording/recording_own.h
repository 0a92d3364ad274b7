/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "recording/csv_reader.h"
#include "recording/edge_session.h"

/* Reads one of Sonde's own recordings to its end. Private to recording.c. */
int own_recording_read(struct csv_reader *csv, const struct recording_sink *sink,
		       struct error *err);
