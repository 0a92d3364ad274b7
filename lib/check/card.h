/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

#include "record/record_types.h"

/*
 * Judges an edge between two ports of one host. Its two ends have the same clock, so the true
 * offset and the true drift are 0.
 */

#define CARD_ENDS 2

/* Start from all zeroes. */
struct card_tally {
	unsigned int windows; /* from the first that has an estimate */
	unsigned int estimates, misses;
	char gap_status[RECORD_STATUS_SIZE]; /* of the latest window without an estimate */
	int64_t offset_min_ns, offset_max_ns;
	int64_t bound_max_ns; /* like the stamps and the loss, without the first window */
	bool has_rtt;
	int64_t rtt_min_ns;
	uint64_t packets, lost;
	uint8_t tx_source[CARD_ENDS], rx_source[CARD_ENDS]; /* the worst of each end */
};

void card_tally_add(struct card_tally *tally, const struct edge_record *window);

/* What is known of one end beside its windows. */
struct card_end {
	const char *port;
	const json_t *counters_first, *counters_last; /* the port's, from the telemetry */
	int64_t mtu_bytes[3];                         /* before, during and after; 0: unknown */
};

/*
 * Appends to `checks` an object for each, with `check`, `ok` and `found`. The first end is the
 * edge's source.
 */
void card_judge(const struct card_tally *tally, const struct card_end ends[CARD_ENDS],
		enum stamp_source least, json_t *checks);

/* Takes over `found`. */
void card_add_check(json_t *checks, const char *name, bool ok, json_t *found);
