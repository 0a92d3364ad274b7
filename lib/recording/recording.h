/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "recording/edge_session.h"

/*
 * Reads stamps from CSV files in turn, Sonde's own or another tool's, and hands them on as
 * exchanges. `paths` ends with NULL. Memory depends on the number of edges, not of rows. Warns of
 * exchanges that the recorder dropped. -EINVAL names the file and line.
 */
int recording_read(const char *const *paths, const struct recording_sink *sink, struct error *err);
