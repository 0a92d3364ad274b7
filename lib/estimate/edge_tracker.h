/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/fit_settings.h"
#include "estimate/fit_status.h"
#include "estimate/slice.h"
#include "record/record.h"

/*
 * Turns one edge's slices into a record for each window and a live offset, on the control core.
 * Records depend on the slices alone, whatever is asked in between. When either end's clock is a
 * new one (another boot_id), start again with a new reducer and tracker.
 */
struct edge_tracker;

/* Gets each window once its exchanges have their outcomes. The record lasts until it returns. */
typedef void edge_record_sink(void *context, const struct edge_record *record);

/*
 * Every record starts as a copy of `identity`, which holds the names, boot ids and `simulated`.
 * The settings must be those of the reducer. NULL if memory is short.
 */
struct edge_tracker *edge_tracker_create(const struct fit_settings *settings,
					 const struct edge_record *identity, edge_record_sink *sink,
					 void *context);
void edge_tracker_destroy(struct edge_tracker *tracker);

/* A window in which nothing was sent has no record. */
void edge_tracker_add(struct edge_tracker *tracker, const struct slice *slice);

/* At the end, after the reducer's last slice: closes the open window where that slice ends. */
void edge_tracker_flush(struct edge_tracker *tracker);

/*
 * The offset at the end of the newest slice with samples, from the seconds before it. On a dead
 * edge, offset->t_ns stays behind; offset_carry() widens the bounds by the age.
 */
enum fit_status edge_tracker_live(const struct edge_tracker *tracker, struct offset *offset);

/*
 * The counts and delays of the last one to two seconds of slices, whatever the window, as a record
 * without offset or status. False before the first slice.
 */
bool edge_tracker_recent(const struct edge_tracker *tracker, struct edge_record *record);

/* The end of the oldest window that the sink has yet to get, open or not; or TIME_NEVER. */
int64_t edge_tracker_pending_ns(const struct edge_tracker *tracker);

/* Of all slices so far. */
const struct edge_counts *edge_tracker_totals(const struct edge_tracker *tracker);
