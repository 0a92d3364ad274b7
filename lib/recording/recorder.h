/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/option.h"
#include "recording/edge_session.h"

/* Writes exchanges as CSV from a thread of its own. Poll cores hand them over and never wait. */
struct recorder;

/* One poll core's way in. It belongs to the recorder. */
struct recorder_lane;

struct recorder_settings {
	const char *path;
	int64_t size_bytes; /* 0: no limit */
};

/* --record and --record-size */
extern const struct field recorder_options[];

struct recorder_counts {
	uint64_t written; /* exchanges */
	uint64_t dropped; /* a lane was full, or the disk refused them */
};

/*
 * Creates the file, or adds to an earlier recording; any other content is left alone and fails the
 * call. `fit_settings` is from options_to_json(), and is stored so that a replay can use the same.
 */
int recorder_open(const struct recorder_settings *settings, unsigned lane_count,
		  const json_t *fit_settings, struct recorder **opened, struct error *err);

/* Once the poll cores have stopped. Writes what is queued and logs any drops. NULL is allowed. */
void recorder_close(struct recorder *recorder);

struct recorder_lane *recorder_lane(struct recorder *recorder, unsigned index);

/*
 * Control thread: call it whenever an edge gets a new reducer, before its first exchange. Returns
 * the session's number, from 1.
 */
uint32_t recorder_begin(struct recorder *recorder, const struct edge_session *session);

/* Control thread: call it after the session's last push. What is queued is still written. */
void recorder_end(struct recorder *recorder, uint32_t session);

/* Poll core: every exchange that the reducer gets, in the same order. */
void recorder_push(struct recorder_lane *lane, uint32_t session, const struct exchange *exchange);

struct recorder_counts recorder_counts(const struct recorder *recorder);
