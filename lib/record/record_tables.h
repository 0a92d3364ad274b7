/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"

/* The fields of each record, in the order that they are written. */

/* These are of a struct edge_record. */
extern const struct field edge_fields[], traffic_fields[], nic_fields[], stamp_fields[];
extern const struct field paths_fields[];
extern const struct field path_fields[], delay_fields[];
/* These are of a struct clock_record. */
extern const struct field clock_fields[], cluster_fields[];
extern const struct field wall_fields[], timescale_fields[], verdict_fields[];
